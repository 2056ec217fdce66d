/* A pass as a walk over the planned operations. The caller has entered the float mode. */
#ifndef FL_NN_CPU_PASSES_H
#define FL_NN_CPU_PASSES_H

#include "nn/cpu/engine.h"

/* Runs the operations before `end`, which is at most the engine's `first_stage`. After the last of them comes
 * the loss, or the logits. */
void fl_pass_forward(fl_engine *engine, const fl_batch_pass *pass, size_t end);

/* A detector's second stage. */
void fl_pass_forward_regions(fl_engine *engine, const fl_batch_pass *pass);

/* Runs the operations from `end` - 1 back to `first`. */
void fl_pass_backward(fl_engine *engine, size_t first, size_t end);

#endif
