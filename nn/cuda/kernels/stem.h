/* A small image's first convolution with its ReLU and max-pool. It has too few channels for cuDNN's tiles,
 * and only the winner of each window has a gradient. A block takes a band of one image's pooled rows. */
#ifndef FL_NN_CUDA_KERNELS_STEM_H
#define FL_NN_CUDA_KERNELS_STEM_H

#include "nn/cuda/kernels/pooling.h"

/* The most that a block holds of each: its padded input, the weights, and its pooled values. */
enum { FL_STEM_ROOM = 2048 };

typedef struct {
    int32_t channels, height, width; /* of the input */
    int32_t kernel, padding, outputs, side;
    int32_t down, across; /* pooled */
    int32_t band, bands;
} fl_stem;

typedef struct {
    const float *input, *weights, *bias; /* the bias may be NULL */
    float *output;
    uint8_t *winners;
    fl_stem stem;
} fl_cuda_stem_arguments;
FL_DECLARE_KERNEL(fl_cuda_stem);

/* Each block writes `pitch` sums: the weights' gradient, the bias's from `bias_offset` on, and zeros between.
 */
typedef struct {
    const float *input, *gradient;
    const uint8_t *winners;
    float *sums;
    fl_stem stem;
    int32_t bias_offset, pitch;
} fl_cuda_stem_back_arguments;
FL_DECLARE_KERNEL(fl_cuda_stem_back);

#endif
