/* A window's way over a picture, as the host gives it to kernels. */
#ifndef FL_NN_CUDA_KERNELS_SIDES_H
#define FL_NN_CUDA_KERNELS_SIDES_H

#include "nn/cuda/kernels/kernel.h"

/* An fl_travel along a side of so many `cells`, where it takes so many `places`. */
typedef struct {
    int32_t cells, places, kernel, stride, before, after;
} fl_side;

typedef struct {
    fl_side down, across;
} fl_sides;

#endif
