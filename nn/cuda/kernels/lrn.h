/* Local response normalisation, with a thread for each of `count` values. */
#ifndef FL_NN_CUDA_KERNELS_LRN_H
#define FL_NN_CUDA_KERNELS_LRN_H

#include "nn/cuda/kernels/kernel.h"

/* output = input / base ^ beta, where base = bias + share * the sum of the neighbours' squares. */
typedef struct {
    const float *input;
    float *bases, *output;
    const float *gradient; /* going back: the output's */
    float *to;             /* and the input's */
    uint32_t count;
    int32_t channels, height, width;
    int32_t channel_reach, pixel_reach; /* how far the neighbours go each way */
    float share, beta, bias;
    bool adds;
} fl_cuda_lrn_arguments;
FL_DECLARE_KERNEL(fl_cuda_lrn);

typedef fl_cuda_lrn_arguments fl_cuda_lrn_back_arguments;
FL_DECLARE_KERNEL(fl_cuda_lrn_back);

#endif
