/* Every operation as plain loops on one thread, in PyTorch's layouts, summing in double where that is simple.
 * They are the reference for the fast kernels, and compute whatever no fast kernel matches. Those that have
 * no fast kernel at all also work with channels last. */
#ifndef FL_NN_CPU_PLAIN_PLAIN_H
#define FL_NN_CPU_PLAIN_PLAIN_H

#include "nn/cpu/engine.h"
#include "nn/cpu/view.h"

extern const fl_operation_type fl_plain_convolution, fl_plain_linear, fl_plain_pool, fl_plain_pointwise;
extern const fl_operation_type fl_plain_dropout, fl_plain_embedding, fl_plain_recurrence, fl_plain_sequences;
extern const fl_operation_type fl_plain_scores, fl_plain_normalisation, fl_plain_lrn, fl_plain_elementwise;
extern const fl_operation_type fl_plain_upsample_add, fl_plain_arrangement, fl_plain_reduction,
    fl_plain_roi_align;
extern const fl_operation_type fl_plain_anchor_scores, fl_plain_region_scores;

/* All of those, then NULL. */
extern const fl_operation_type *const fl_plain_operations[];

/* The path that uses nothing else. */
extern const fl_cpu_path fl_path_reference;

/* For a backward pass that adds to all its gradients: zeroes those that it is the first to reach. */
void fl_plain_begin_gradients(fl_operation *operation);

#endif
