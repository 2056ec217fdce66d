/* A convolution's bias, a ReLU and a max-pool whose windows lie side by side, in one kernel each way. Each
 * has a thread for each of `count` pooled values. */
#ifndef FL_NN_CUDA_KERNELS_POOLING_H
#define FL_NN_CUDA_KERNELS_POOLING_H

#include "nn/cuda/kernels/kernel.h"

/* A winner is a place in its window, counted row by row, or this where the ReLU stopped them all. */
enum { FL_NO_WINNER = UINT8_MAX, FL_MAX_FUSED_POOL = 15 };

typedef struct {
    uint32_t count, channels, side;
    uint32_t height, width; /* before pooling */
} fl_pooling;

typedef struct {
    const float *from, *bias; /* the bias may be NULL */
    float *to;
    uint8_t *winners;
    fl_pooling pooling;
} fl_cuda_pool_arguments;
FL_DECLARE_KERNEL(fl_cuda_pool);

/* Writes every window, but not the rows and columns that fill none. */
typedef struct {
    const float *from;
    const uint8_t *winners;
    float *to;
    fl_pooling pooling;
} fl_cuda_unpool_arguments;
FL_DECLARE_KERNEL(fl_cuda_unpool);

#endif
