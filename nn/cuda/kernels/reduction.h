/* Reduction along some of a row's axes. */
#ifndef FL_NN_CUDA_KERNELS_REDUCTION_H
#define FL_NN_CUDA_KERNELS_REDUCTION_H

#include "nn/cuda/kernels/kernel.h"
#include "nn/layer.h"

typedef struct {
    int32_t channels, height, width;
} fl_box_sides;

/* Each output combines a box of the input, and has a team of threads. Going back, each input has a thread. */
typedef struct {
    const float *input;
    const float *gradient; /* going back: the output's */
    float *to;             /* the output; going back, the input's gradient */
    int32_t *winners;      /* of a maximum, by output: where it is in its box, counted channel by channel */
    uint32_t count;        /* of `to` */
    int32_t team;          /* a power of two, at most FL_THREADS */
    fl_box_sides box, output; /* along each axis one of them is 1, and the other is the input's side */
    fl_combination how;
    bool adds;
} fl_cuda_reduce_arguments;
FL_DECLARE_KERNEL(fl_cuda_reduce);

typedef fl_cuda_reduce_arguments fl_cuda_reduce_back_arguments;
FL_DECLARE_KERNEL(fl_cuda_reduce_back);

#endif
