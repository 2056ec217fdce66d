/* The patches that a convolution reads, as a matrix with a row for each output position. There is a thread
 * for each pack of `pack` values that is written. */
#ifndef FL_NN_CUDA_KERNELS_PATCHES_H
#define FL_NN_CUDA_KERNELS_PATCHES_H

#include "nn/cuda/kernels/sides.h"

/* A row of the matrix is groups x kernel height x kernel width x channels. */
typedef struct {
    fl_sides sides;
    int32_t groups, channels, pack; /* `channels` in each group */
    int32_t first, count;           /* the positions that the matrix holds */
} fl_patches;

typedef struct {
    const float *pictures;
    float *matrix;
    fl_patches patches;
    uint32_t count;
} fl_cuda_unfold_arguments;
FL_DECLARE_KERNEL(fl_cuda_unfold);

/* Its transpose: each value of the pictures sums its copies in the matrix. */
typedef struct {
    const float *matrix;
    float *pictures;
    fl_patches patches;
    uint32_t count;
    bool adds;
} fl_cuda_fold_arguments;
FL_DECLARE_KERNEL(fl_cuda_fold);

#endif
