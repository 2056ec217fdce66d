/* Convolution, pooling and batch norm by cuDNN's classic calls, which are deprecated and so are all made
 * here. Pictures are rows x height x width x channels. */
#ifndef FL_NN_CUDA_CLASSIC_H
#define FL_NN_CUDA_CLASSIC_H

#include "nn/cuda/kernels/sides.h"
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
    fl_window window; /* all that cuDNN and Winograd's method read, so they cannot take an irregular node */
    fl_slide way;
    int64_t groups; /* of a convolution */
} fl_cudnn_slide;

static inline fl_side fl_side_of(fl_travel travel, int64_t cells, int64_t places) {
    return (fl_side){(int32_t)cells,         (int32_t)places,        (int32_t)travel.kernel,
                     (int32_t)travel.stride, (int32_t)travel.before, (int32_t)travel.after};
}

/* As our kernels take it. */
static inline fl_sides fl_sides_of(const fl_cudnn_slide *slide) {
    const fl_shape input = slide->input.shape, output = slide->output.shape;
    return (fl_sides){fl_side_of(slide->way.down, input.height, output.height),
                      fl_side_of(slide->way.across, input.width, output.width)};
}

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
    double epsilon, momentum;
} fl_cudnn_batch_norm;

void fl_cudnn_normalise(fl_cudnn *cudnn, fl_cuda_lane *lane, const fl_cudnn_batch_norm *norm, float *output);
void fl_cudnn_normalise_back(fl_cudnn *cudnn, fl_cuda_lane *lane, const fl_cudnn_batch_norm *norm,
                             const float *gradient, fl_cuda_sink to_input, float *to_weight, float *to_bias);

#endif
