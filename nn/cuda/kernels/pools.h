/* Max-pooling and average pooling with any window. There is a thread for each of `count` values written. */
#ifndef FL_NN_CUDA_KERNELS_POOLS_H
#define FL_NN_CUDA_KERNELS_POOLS_H

#include "nn/cuda/kernels/sides.h"

typedef struct {
    const float *from;
    float *to;
    int32_t
        *winners; /* by pooled value: the cell of its picture that gave the maximum. NULL for an average */
    fl_sides sides;
    uint32_t count;
    int32_t channels;
    bool counts_padding; /* as in fl_slide */
    bool adds;           /* going back */
} fl_cuda_slide_pool_arguments;
FL_DECLARE_KERNEL(fl_cuda_slide_pool);

typedef fl_cuda_slide_pool_arguments fl_cuda_slide_pool_back_arguments;
FL_DECLARE_KERNEL(fl_cuda_slide_pool_back);

#endif
