/* A GRU's recurrence, for states so small that a multiprocessor's cache holds their weights. Sessions do not
 * depend on each other, so a block runs all the steps of one, and the layer takes one launch each way. */
#ifndef FL_NN_CUDA_KERNELS_RECURRENCE_H
#define FL_NN_CUDA_KERNELS_RECURRENCE_H

#include "nn/cuda/kernels/kernel.h"

enum { FL_MAX_SMALL_STATE = 128 };

/* Each array has a row for each click, in the order of fl_sessions. */
typedef struct {
    const int32_t *starts, *lengths;
    float *gates;        /* the input's products, then the gates, and at last the products' gradients */
    float *before;       /* the state */
    float *reset_factor; /* what the reset gate multiplies */
} fl_recurrence;

typedef struct {
    fl_recurrence rows;
    const float *weights; /* weight_hh, transposed */
    const float *input_bias, *state_bias;
    float *output;
    int32_t size;
} fl_cuda_recur_arguments;
FL_DECLARE_KERNEL(fl_cuda_recur);

typedef struct {
    fl_recurrence rows;
    const float *weights; /* weight_hh */
    const float *output_gradient;
    float *state_gradients; /* of the state's products */
    int32_t size;
} fl_cuda_recur_back_arguments;
FL_DECLARE_KERNEL(fl_cuda_recur_back);

#endif
