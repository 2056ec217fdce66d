/* A node's output in a pass, and its gradient, as the CPU keeps them. */
#ifndef FL_NN_CPU_ACTIVATION_H
#define FL_NN_CPU_ACTIVATION_H

#include "nn/cpu/memory.h"
#include "nn/graph.h"

/* Some pixels of a batch, each as (row * height + y) * width + x, in rising order. */
typedef struct {
    int64_t *pixels;
    int64_t count;
} fl_pixel_set;

/* The place in the set of a pixel that it holds. */
int64_t fl_pixel_set_find(const fl_pixel_set *set, int64_t pixel);

/* A row is in one of two orders, which for a vector are the same:
 *   planar         channels x height x width, then padding up to `stride`. The padding is zero if the shape
 *                  never varies, and the gradient's holds anything
 *   channels last  height x width x `pitch`. The channels that pad a pixel are zero, in the gradient too.
 *                  The buffers are shared with other nodes, so whoever fills one writes its padding */
typedef struct {
    fl_shape shape; /* while planning, the largest */
    int64_t rows;
    int64_t size, stride; /* values in a row, without and with its padding */
    int64_t pitch;        /* 0 if planar */
    float *values;        /* scores of any kind have none */
    float *gradient;      /* NULL unless `needs_gradient` */
    bool needs_gradient;  /* the network trains, and a parameter lies in or before the node */
    bool gradient_begun;  /* one of its readers has written it in this backward pass */

    /* If not NULL, only these pixels have a gradient, and the buffer holds them alone: count x pitch. */
    fl_pixel_set *support;
} fl_activation;

static inline int64_t fl_activation_pixels(const fl_activation *activation) {
    return activation->shape.height * activation->shape.width;
}

static inline void fl_activation_resize(fl_activation *activation, fl_extent extent) {
    activation->shape = extent.shape;
    activation->rows = extent.rows;
    activation->size = fl_shape_size(extent.shape);
    activation->stride = activation->pitch ? fl_activation_pixels(activation) * activation->pitch
                                           : fl_round_up(activation->size, FL_LINE);
}

/* Where a value lies in its row. */
static inline int64_t fl_activation_at(const fl_activation *activation, int64_t channel, int64_t pixel) {
    return activation->pitch ? pixel * activation->pitch + channel
                             : channel * fl_activation_pixels(activation) + pixel;
}

/* The same for an index in PyTorch's order. */
static inline int64_t fl_activation_place(const fl_activation *activation, int64_t index) {
    const int64_t pixels = fl_activation_pixels(activation);
    return activation->pitch ? fl_activation_at(activation, index / pixels, index % pixels) : index;
}

/* Whether a reader must add to the gradient, as another came before it. The first must write all of it. */
static inline bool fl_activation_join_gradient(fl_activation *activation) {
    const bool begun = activation->gradient_begun;
    activation->gradient_begun = true;
    return begun;
}

/* For a reader that always adds: zeroes the gradient, if there is one and it is the first. */
void fl_activation_begin_gradient(fl_activation *activation);

/* For a writer that fills in only the values: zeroes the padding, if the buffer may be shared. */
void fl_activation_clear_padding(const fl_activation *activation);

/* Copy all rows from and to PyTorch's layout. */
void fl_activation_write(fl_activation *activation, const float *values);
void fl_activation_read(const fl_activation *activation, float *values);

#endif
