/* Convolution, pooling and batch norm by cuDNN's classic calls, which are deprecated and so are all made
 * here. Pictures are rows x height x width x channels. */
#ifndef FL_NN_CUDA_CLASSIC_H
#define FL_NN_CUDA_CLASSIC_H

#include "nn/cuda/memory.h"
#include "nn/graph.h"

/* Descriptors, and the algorithm chosen for each shape met so far. */
typedef struct fl_cudnn fl_cudnn;

/* NULL after a failure. */
fl_cudnn *fl_cudnn_new(fl_cuda_memory *memory, bool tf32, bool deterministic);
void fl_cudnn_free(fl_cudnn *cudnn);

/* A window's pass over a batch. */
typedef struct {
    fl_extent input, output;
    fl_window window;
} fl_cudnn_slide;

/* Which of a convolution's three arrays is found from the others. Going back, `output` is its gradient. */
typedef enum { FL_TO_OUTPUT, FL_TO_INPUT, FL_TO_WEIGHTS } fl_cudnn_direction;

/* The scratch to reserve for a convolution's largest shape. Other shapes take the best algorithm that fits in
 * it, and enlarge it only if there is none. */
size_t fl_cudnn_convolution_scratch(fl_cudnn *cudnn, fl_cuda_lane *lane, fl_cudnn_direction direction,
                                    const fl_cudnn_slide *slide);

/* `first` and `second` are the two that are given, in the order input, weights, output. */
void fl_cudnn_convolve(fl_cudnn *cudnn, fl_cuda_lane *lane, fl_cudnn_direction direction,
                       const fl_cudnn_slide *slide, const float *first, const float *second, fl_cuda_sink to);

void fl_cudnn_pool(fl_cudnn *cudnn, fl_cuda_lane *lane, const fl_cudnn_slide *slide, const float *input,
                   float *output);
void fl_cudnn_unpool(fl_cudnn *cudnn, fl_cuda_lane *lane, const fl_cudnn_slide *slide, const float *input,
                     const float *output, const float *gradient, fl_cuda_sink to);

/* Batch norm in training. A channel has at least two values. */
typedef struct {
    fl_extent extent;
    const float *input, *weight, *bias;
    float *running_mean, *running_variance;
    float *saved_mean, *saved_inverse; /* for the backward pass */
} fl_cudnn_batch_norm;

void fl_cudnn_normalise(fl_cudnn *cudnn, fl_cuda_lane *lane, const fl_cudnn_batch_norm *norm, float *output);
void fl_cudnn_normalise_back(fl_cudnn *cudnn, fl_cuda_lane *lane, const fl_cudnn_batch_norm *norm,
                             const float *gradient, fl_cuda_sink to_input, float *to_weight, float *to_bias);

#endif
