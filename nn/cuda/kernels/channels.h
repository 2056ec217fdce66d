/* Kernels that treat each channel of a matrix of positions x channels alike: biases, normalisation, sums and
 * ReLU. Any pointer that is not the first may be NULL, which leaves its part out, unless it is said to be
 * needed. */
#ifndef FL_NN_CUDA_KERNELS_CHANNELS_H
#define FL_NN_CUDA_KERNELS_CHANNELS_H

#include "nn/cuda/kernels/kernel.h"

/* How the matrix is cut into blocks. Its positions come in segments, each cut into strips. A block takes one
 * tile of a strip's channels, and each of its threads keeps to one pack of `width` channels. */
typedef struct {
    int32_t segments, length, channels; /* `length` positions in a segment */
    int32_t width, columns, tiles;      /* `columns` packs in a tile: a power of two */
    int32_t strips, strip_length;
} fl_tiling;

/* to = relu((from + bias - mean) / sqrt(variance + epsilon) * weight + shift + other) */
typedef struct {
    const float *from, *bias, *mean, *variance, *weight, *shift, *other;
    float *to; /* needed; it may be `from` */
    fl_tiling tiling;
    int32_t statistics_step;           /* between segments, in `mean` and `variance` */
    int32_t height, width;             /* of a picture */
    int32_t other_height, other_width; /* if `other` is to be enlarged, or else 0 */
    float epsilon;
    bool rectifies;
} fl_cuda_finish_arguments;
FL_DECLARE_KERNEL(fl_cuda_finish);

/* Its backward pass. The gradient is stopped where `output` is not positive, and given to `other`. It is then
 * scaled, given to `to`, and summed over each strip. */
typedef struct {
    const float *from, *output, *variance, *weight;
    float *other, *to;
    float *sums; /* strips x channels */
    fl_tiling tiling;
    float epsilon;
    bool adds_to_other, adds, adds_to_sums;
} fl_cuda_gate_arguments;
FL_DECLARE_KERNEL(fl_cuda_gate);

/* With d = input - centre, and g the gradient or else d: the sums of g and of g * d over each strip. */
typedef struct {
    const float *input, *gradient, *centres;
    float *sums; /* segments x strips x 2 x channels */
    fl_tiling tiling;
    int64_t centres_step; /* between segments */
} fl_cuda_moments_arguments;
FL_DECLARE_KERNEL(fl_cuda_moments);

/* A block for each group of each segment. Takes moments that are centred on the segment's first position. */
typedef struct {
    const float *input, *sums;
    float *mean, *variance;                 /* needed: segments x channels */
    float *running_mean, *running_variance; /* only with one segment */
    fl_tiling tiling;
    int32_t groups;
    double momentum;
} fl_cuda_group_statistics_arguments;
FL_DECLARE_KERNEL(fl_cuda_group_statistics);

/* Likewise, from the gradient's moments: what the statistics pass back is offset + slope * (input - mean). */
typedef struct {
    const float *sums, *variance, *weight;
    float *offsets, *slopes; /* segments x channels */
    fl_tiling tiling;
    int32_t groups;
    float epsilon;
} fl_cuda_group_slopes_arguments;
FL_DECLARE_KERNEL(fl_cuda_group_slopes);

/* A block for each channel. All are needed. */
typedef struct {
    const float *sums, *variance;
    float *weight_gradient, *bias_gradient;
    fl_tiling tiling;
    int32_t statistics_step;
    float epsilon;
} fl_cuda_norm_to_weights_arguments;
FL_DECLARE_KERNEL(fl_cuda_norm_to_weights);

/* All but `offsets` and `slopes` are needed. */
typedef struct {
    const float *from, *input, *mean, *variance, *weight, *offsets, *slopes;
    float *to;
    fl_tiling tiling;
    int32_t statistics_step;
    float epsilon;
    bool adds;
} fl_cuda_norm_to_input_arguments;
FL_DECLARE_KERNEL(fl_cuda_norm_to_input);

#endif
