/* Activations, and combinations of inputs of one shape. There is a thread for each of `count` values. */
#ifndef FL_NN_CUDA_KERNELS_POINTWISE_H
#define FL_NN_CUDA_KERNELS_POINTWISE_H

#include "nn/cuda/kernels/kernel.h"
#include "nn/graph.h"

typedef struct {
    const float *input;
    const float *slopes; /* a PReLU's, which the values take in turn; otherwise NULL */
    float *gradient;     /* going back: the output's. A PReLU leaves in it each value's part of its slope's */
    float *to;           /* the output; going back, the input's gradient or NULL */
    uint32_t count, slope_count;
    fl_layer_kind kind;
    float slope;
    bool adds;
} fl_cuda_activate_arguments;
FL_DECLARE_KERNEL(fl_cuda_activate);

typedef fl_cuda_activate_arguments fl_cuda_activate_back_arguments;
FL_DECLARE_KERNEL(fl_cuda_activate_back);

/* An input may come more than once. */
typedef struct {
    const float *inputs[FL_MAX_NODE_INPUTS];
    float *gradients[FL_MAX_NODE_INPUTS]; /* going back; NULL where it is not wanted */
    float *output;                        /* going back, its gradient */
    uint32_t count;
    int32_t input_count;
    fl_combination how;
    bool adds[FL_MAX_NODE_INPUTS];
} fl_cuda_combine_arguments;
FL_DECLARE_KERNEL(fl_cuda_combine);

typedef fl_cuda_combine_arguments fl_cuda_combine_back_arguments;
FL_DECLARE_KERNEL(fl_cuda_combine_back);

#endif
