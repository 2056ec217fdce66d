/* Kernels that work on whole planes of weights. */
#ifndef FL_NN_CUDA_KERNELS_WEIGHTS_H
#define FL_NN_CUDA_KERNELS_WEIGHTS_H

#include "nn/cuda/kernels/kernel.h"
#include "nn/optimizer.h"

/* Where a tensor lies. On the device each run of `channels` x `area` values is transposed: channels come
 * last. */
typedef struct {
    int64_t offset, device_offset;
    int32_t channels, area;
} fl_placement;

/* Copies `count` values of the graph's layout, from `first` on, between `flat` and a plane. */
typedef struct {
    const fl_placement *placements;
    float *flat, *plane;
    int64_t first;
    uint32_t count, tensors;
    bool to_plane;
} fl_cuda_arrange_arguments;
FL_DECLARE_KERNEL(fl_cuda_arrange);

enum { FL_PIECE_SIZE = 4 * FL_THREADS, FL_ROWS_IN_BLOCK = 8 };

typedef struct {
    int64_t offset;
    int32_t count;
    float multiplier; /* of the learning rate */
    float l1, l2;     /* as in fl_penalty */
    bool transformed; /* by whichever of the anchor and the offsets there are */
} fl_piece;

/* The rows of a table that a step updates. A negative one is none. Those after the first `used` have a
 * gradient of zero, whatever is stored. */
typedef struct {
    const int32_t *rows;
    fl_piece first_row;
    int32_t count, used;
} fl_row_list;

/* The values that have a gradient: pieces of dense tensors, a block for each, and then the listed rows of
 * each table, FL_ROWS_IN_BLOCK to a block. */
typedef struct {
    const fl_piece *pieces;
    const fl_row_list *tables;
    int64_t piece_count, table_count;
} fl_sweep;

typedef struct {
    const float *gradient;
    double *sums; /* by block */
    fl_sweep sweep;
} fl_cuda_sum_squares_arguments;
FL_DECLARE_KERNEL(fl_cuda_sum_squares);

/* One block finds what clipping multiplies the gradient by. */
typedef struct {
    const double *sums;
    float *scale;
    int64_t count;
    double max_norm;
} fl_cuda_find_clip_arguments;
FL_DECLARE_KERNEL(fl_cuda_find_clip);

typedef struct {
    const fl_update *update;
    const float *gradient, *scale; /* the scale may be NULL */
    const float *anchor, *offsets; /* so may these */
    float *weights, *first, *second;
    fl_sweep sweep;
} fl_cuda_update_arguments;
FL_DECLARE_KERNEL(fl_cuda_update);

#endif
