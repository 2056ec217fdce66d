/* Passes over the gradients of parameters. Of a sparse one they visit only the touched rows. */
#ifndef FL_NN_CPU_GRADIENT_H
#define FL_NN_CPU_GRADIENT_H

#include "nn/cpu/engine.h"

/* These cover every stored gradient. The update takes them times the engine's `gradient_scale`. */
double fl_gradient_norm(fl_engine *engine);
void fl_gradient_apply(fl_engine *engine, const fl_update *update);

/* Applies the engine's `fused_update` to a parameter whose gradient is not stored. */
void fl_gradient_apply_now(fl_engine *engine, const fl_parameter *parameter, float *gradient);

/* Adds so much of its gradient to the `sum` of a parameter, if it trains. */
void fl_gradient_add_to_sum(fl_engine *engine, fl_parameter *parameter, float scale);

#endif
