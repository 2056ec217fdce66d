/* Passes over the stored gradients of all that trains. Of a sparse parameter they visit only the touched
 * rows. */
#ifndef FL_NN_CPU_GRADIENT_H
#define FL_NN_CPU_GRADIENT_H

#include "nn/cpu/engine.h"

double fl_gradient_norm(const fl_engine *engine);
void fl_gradient_scale(fl_engine *engine, float scale);
void fl_gradient_apply(fl_engine *engine, const fl_update *update);

#endif
