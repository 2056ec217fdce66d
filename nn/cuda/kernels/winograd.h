/* Winograd's transforms over tiles of 6 x 6 points: F(4 x 4, 3 x 3) and F(2 x 2, 5 x 5). A tile's rows and
 * columns are read as polynomials, and taken at 0, 1, -1, 2, -2 and infinity. Points are stored as 36
 * matrices of tiles x channels. There is a thread for each channel of each tile. */
#ifndef FL_NN_CUDA_KERNELS_WINOGRAD_H
#define FL_NN_CUDA_KERNELS_WINOGRAD_H

#include "nn/cuda/kernels/kernel.h"

enum { FL_POINTS = 6 };

/* Square tiles of pictures. A weight is a picture for each output, of one tile. */
typedef struct {
    int32_t pictures, height, width, channels; /* tiles past the last picture are empty */
    int32_t side; /* from 2 to FL_POINTS; the latter are the overlapping tiles that a convolution reads */
    int32_t step, padding, down, across;
    int32_t first, count; /* the tiles of this launch */
    bool is_weight;       /* its points carry the interpolation's factors */
} fl_tiles;

typedef struct {
    const float *pictures;
    float *points;
    fl_tiles tiles;
    bool flips; /* each tile is turned half way round */
} fl_cuda_to_points_arguments;
FL_DECLARE_KERNEL(fl_cuda_to_points);

/* The transpose of that, for tiles that do not overlap. */
typedef struct {
    const float *points;
    float *pictures;
    fl_tiles tiles;
    int32_t parts; /* each point is the sum of so many matrices in a row */
    bool adds;
} fl_cuda_from_points_arguments;
FL_DECLARE_KERNEL(fl_cuda_from_points);

#endif
