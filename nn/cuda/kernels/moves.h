/* Kernels that move values about. Each has a thread for each of `count` values. */
#ifndef FL_NN_CUDA_KERNELS_MOVES_H
#define FL_NN_CUDA_KERNELS_MOVES_H

#include "nn/cuda/kernels/kernel.h"
#include "nn/layers/dropout.h"

/* Turns each matrix of `height` x `width` into one of `width` x `height`. The matrices are `from`, or else
 * those of `pixels` that `indices` name, divided by 255. */
typedef struct {
    const float *from;
    const uint8_t *pixels;
    const uint32_t *indices;
    float *to;
    uint32_t count, height, width;
} fl_cuda_transpose_arguments;
FL_DECLARE_KERNEL(fl_cuda_transpose);

/* Row i of `to` becomes row rows[i] of `from`, less offsets[i]; or zero, if rows[i] is negative. Without
 * `rows` it is row i. `offsets` may be NULL too. */
typedef struct {
    const float *from, *offsets;
    const int32_t *rows;
    float *to;
    uint32_t count, width;
    bool adds;
} fl_cuda_gather_arguments;
FL_DECLARE_KERNEL(fl_cuda_gather);

/* What a row does in a scatter. Rows with one destination form a chain, whose first row writes their sum. */
typedef struct {
    int32_t next; /* or -1 */
    bool is_first, adds;
} fl_link;

/* Row i of `from` goes to row rows[i] of `to`. Without `links`, no two rows go to the same one. */
typedef struct {
    const float *from;
    const int32_t *rows;
    const fl_link *links;
    float *to;
    uint32_t count, width;
} fl_cuda_scatter_arguments;
FL_DECLARE_KERNEL(fl_cuda_scatter);

/* Copies runs of `length` values, which lie a pitch apart on each side. */
typedef struct {
    const float *from;
    float *to;
    uint32_t count, length, from_pitch, to_pitch;
    bool adds;
} fl_cuda_splice_arguments;
FL_DECLARE_KERNEL(fl_cuda_splice);

/* Gives rows of `size` values another number of channels. Counted channel by channel, they keep their order.
 */
typedef struct {
    const float *from;
    float *to;
    uint32_t count, size, channels, from_channels;
    bool adds;
} fl_cuda_reshape_arguments;
FL_DECLARE_KERNEL(fl_cuda_reshape);

typedef struct {
    const float *from;
    const fl_mask *masks; /* by row */
    float *to;
    uint32_t count, area, channels;
    bool adds;
} fl_cuda_drop_arguments;
FL_DECLARE_KERNEL(fl_cuda_drop);

/* The backward pass of an enlargement: sums the values of `from` that were read from each one of `to`. */
typedef struct {
    const float *from;
    float *to;
    uint32_t count, channels, height, width, from_height, from_width;
    bool adds;
} fl_cuda_shrink_arguments;
FL_DECLARE_KERNEL(fl_cuda_shrink);

#endif
