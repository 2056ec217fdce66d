/* Every operation as plain loops on one thread, in PyTorch's layouts, summing in double where that is simple.
 * They are the reference for the fast kernels, and compute whatever no fast kernel matches. */
#ifndef FL_NN_CPU_PLAIN_PLAIN_H
#define FL_NN_CPU_PLAIN_PLAIN_H

#include "nn/cpu/engine.h"

extern const fl_operation_type fl_plain_convolution, fl_plain_linear, fl_plain_max_pool, fl_plain_relu;
extern const fl_operation_type fl_plain_dropout, fl_plain_embedding, fl_plain_gru, fl_plain_scores;

/* All of those, then NULL. */
extern const fl_operation_type *const fl_plain_operations[];

/* The path that uses nothing else. */
extern const fl_cpu_path fl_path_reference;

/* Zeroes the gradients that the operation's backward pass writes, for one that then adds to them. */
void fl_plain_clear_gradients(fl_operation *operation);

#endif
