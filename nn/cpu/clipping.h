/* Gradients clipped one example at a time, and their sum. No batch's worth of them is ever stored.
 *
 * The operations are cut in two. In the "head", which ends the graph, only linear layers train. Such a
 * layer's gradient for one example is the outer product of its input and its output's gradient, so its norm
 * is the product of theirs (Goodfellow, 2015). The head therefore takes the whole batch at once, and finds
 * its weights' gradients afterwards, from output gradients that have been scaled.
 *
 * The "trunk" before it takes one example at a time, and its one gradient is measured and added to the sum
 * while it is in the cache. That suits any operation, and tensors with several users. Either part may be
 * empty. */
#ifndef FL_NN_CPU_CLIPPING_H
#define FL_NN_CPU_CLIPPING_H

#include "nn/cpu/engine.h"

/* For an engine that `clips_examples`, once its operations have planned. */
void fl_clipping_plan(fl_engine *engine);

/* As fl_backend's `add_clipped` and `release_sum`. The caller has entered the float mode. */
void fl_clipping_add(fl_engine *engine, const fl_batch_pass *pass, double clip);
void fl_clipping_release(fl_engine *engine, const float *noise, double divisor);

/* Forgets the sum. Any engine accepts it. */
void fl_clipping_clear(fl_engine *engine);

#endif
