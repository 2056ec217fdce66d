/* The kinds of layer, their settings, and what each computes. A setting left at zero is its default, unless
 * its comment says otherwise. Indices within a row are always in PyTorch's order: channel, height, width. */
#ifndef FL_NN_LAYER_H
#define FL_NN_LAYER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Of one row. A vector is channels x 1 x 1. */
typedef struct {
    int64_t channels, height, width;
} fl_shape;

static inline int64_t fl_shape_size(fl_shape shape) {
    return shape.channels * shape.height * shape.width;
}

typedef enum { FL_AXIS_CHANNELS, FL_AXIS_HEIGHT, FL_AXIS_WIDTH, FL_AXES } fl_axis;

static inline int64_t fl_shape_side(fl_shape shape, fl_axis axis) {
    return axis == FL_AXIS_CHANNELS ? shape.channels : axis == FL_AXIS_HEIGHT ? shape.height : shape.width;
}

typedef enum {
    FL_LAYER_INPUT,
    FL_LAYER_CONVOLUTION, /* torch.nn.Conv2d, padded with zeros */
    FL_LAYER_LINEAR,      /* torch.nn.Linear, of the flattened row */
    FL_LAYER_MAX_POOL,    /* padding never wins; the first of equals does, and so does NaN */
    FL_LAYER_RELU,
    FL_LAYER_DROPOUT, /* nn/layers/dropout.h */

    /* torch.nn.Embedding of the batch's `items`, whose values it reads in place of its input's: it must name
     * "input". A table's row gives a vector of all its ids' embeddings, one after another. */
    FL_LAYER_EMBEDDING,
    FL_LAYER_GRU,        /* nn/layers/recurrent.h */
    FL_LAYER_SCORES,     /* sessions: a linear layer with an output for each item, and its loss */
    FL_LAYER_BATCH_NORM, /* nn/layers/normalisation.h */
    FL_LAYER_GROUP_NORM,
    FL_LAYER_ADD,          /* of two inputs of one shape */
    FL_LAYER_UPSAMPLE_ADD, /* this and the next three: nn/detection/targets.h */
    FL_LAYER_ANCHOR_SCORES,
    FL_LAYER_ROI_ALIGN,
    FL_LAYER_REGION_SCORES,
    FL_LAYER_AVERAGE_POOL, /* fl_slide gives its divisor */
    FL_LAYER_LEAKY_RELU,   /* x > 0 ? x : slope * x */
    FL_LAYER_ELU,          /* x > 0 ? x : slope * (exp(x) - 1) */
    FL_LAYER_PRELU,        /* x > 0 ? x : weight[channel] * x. The weights start at 0.25 */
    FL_LAYER_SIGMOID,
    FL_LAYER_TANH,
    FL_LAYER_LRN,  /* fl_lrn */
    FL_LAYER_LSTM, /* nn/layers/recurrent.h */
    FL_LAYER_RNN,
    FL_LAYER_CONCAT, /* two or more inputs, one after another along `axis` */

    /* Two or more inputs of one shape: their sum, product or maximum. The first of equal maxima gets the
     * gradient. The graph makes the sum of two an FL_LAYER_ADD. */
    FL_LAYER_ELEMENTWISE,
    FL_LAYER_RESHAPE, /* the same values in the same order, as `shape` */
    FL_LAYER_SLICE,   /* `outputs` places along `axis`, from `first` on */

    /* Combines the values along `axes`, each of which is left with a side of 1: by any fl_combination but the
     * product. The first of equal maxima gets the gradient. */
    FL_LAYER_REDUCTION,
    FL_LAYER_SCALE, /* slope * x */
    FL_LAYER_COUNT
} fl_layer_kind;

typedef enum {
    FL_COMBINE_SUM,
    FL_COMBINE_PRODUCT,
    FL_COMBINE_MAX,
    FL_COMBINE_MEAN,
    FL_COMBINE_ABSOLUTE_SUM,
    FL_COMBINE_SQUARE_SUM
} fl_combination;

/* A window that slides over an image. The kernel and the stride have no default. */
typedef struct {
    int64_t kernel, stride, padding;
} fl_window;

/* How many places a window takes along a side of n, with m = (n + 2 * padding - kernel) / stride. */
typedef enum {
    FL_FIT_FLOOR, /* floor(m) + 1 */
    FL_FIT_CEIL,  /* pooling, as Caffe's and PyTorch's ceil_mode: ceil(m) + 1, less one that would start past
                     the input */
    FL_FIT_SAME,  /* as TensorFlow's: ceil(n / stride). The padding is worked out, and an odd one goes last */
    FL_FIT_GLOBAL /* pooling: one window, of the whole image. `window` is not read */
} fl_fit;

/* Local response normalisation, as Caffe's: y = x / (bias + alpha * m) ^ beta. m is the mean of x * x over
 * `size` channels, or size x size pixels of one channel, centred on x; those past an edge count as zeros.
 * There are no defaults. */
typedef struct {
    int64_t size; /* odd */
    double alpha, beta, bias;
    bool within_channel;
} fl_lrn;

/* How a layer's tensors start, unless they have initialisers. With all but the first, the bias is zero. */
typedef enum {
    FL_START_STANDARD, /* as PyTorch's layer does */
    FL_START_FAN_OUT,  /* convolution, linear: normal, with a variance of 2 / fan-out */
    FL_START_FAN_IN,   /* convolution, linear: uniform, with a variance of 1 / fan-in */
    FL_START_SMALL,    /* convolution, linear: normal, with a deviation of 0.01 */
    FL_START_ZERO      /* convolution, linear, batch and group norm */
} fl_layer_start;

typedef enum {
    FL_FILL_DEFAULT,          /* as the layer's `start` says */
    FL_FILL_CONSTANT,         /* `value` */
    FL_FILL_UNIFORM,          /* from `low` to `high` */
    FL_FILL_NORMAL,           /* `mean`, `deviation` */
    FL_FILL_TRUNCATED_NORMAL, /* the same, drawn again if over two deviations away */
    FL_FILL_XAVIER,           /* uniform, with a variance of 1 / fan */
    FL_FILL_MSRA              /* normal, with a variance of 2 / fan */
} fl_fill;

/* A weight's size over its first side, over its second, or the mean of those. A recurrent layer's two weights
 * count as one matrix, side by side, as in TensorFlow. Any fan of a vector is its size. */
typedef enum { FL_FAN_IN, FL_FAN_OUT, FL_FAN_AVERAGE } fl_fan;

typedef struct {
    fl_fill fill;
    fl_fan fan;
    double value, low, high, mean, deviation;
} fl_initialiser;

/* Adds l1 * sign(w) + l2 * w to a gradient, after any clipping, as Caffe does. No reported loss holds it. */
typedef struct {
    double l1, l2;
} fl_penalty;

/* For all of a layer's weights, or all its biases. */
typedef struct {
    fl_initialiser initialiser;
    fl_penalty penalty;
    double rate; /* multiplies the learning rate; 0 is 1. fl_graph_freeze stops a tensor */
} fl_tensor_settings;

typedef struct {
    fl_layer_kind kind;
    int64_t outputs; /* convolution: channels; linear, embedding, recurrent: features; scores: items; slice */

    fl_window window; /* convolution, pooling; RoIAlign: `kernel` is the side of its output */
    fl_window across; /* along the width, if its kernel is not 0; `window` is then for the height alone */
    fl_fit fit;
    int64_t groups; /* group norm; convolution, where 0 is 1 */
    size_t borrows; /* convolution: an earlier node whose tensors it uses too, or 0 */
    bool unbiased;  /* convolution, linear: it has only a weight */

    double fraction; /* dropout: how much is dropped */
    double slope;    /* leaky ReLU, ELU, scale. It has no default */
    bool shared;     /* PReLU: one weight serves all channels */
    fl_lrn lrn;
    double epsilon, momentum; /* norms, as PyTorch's; the graph puts its defaults in place of 0 */

    int64_t items;     /* embedding. A table's graph knows them */
    int64_t negatives; /* scores: items drawn for a sampled softmax, or 0 for the full one */
    bool tied;         /* scores: its weight is the embedding's, so it has only a bias of its own */

    int64_t level;      /* recurrent: its place in a stack, from 0 */
    bool last_step;     /* recurrent: it gives only its row's last state. Always set over sessions */
    bool one_bias;      /* recurrent: it has no bias_hh, so one bias for each gate */
    double forget_bias; /* LSTM: a constant added to the forget gate's sum */

    fl_axis axis;               /* concat, slice */
    int64_t first;              /* slice */
    fl_shape shape;             /* reshape. One side may be -1, for the rest; so {-1, 1, 1} flattens */
    fl_combination combination; /* element-wise, reduction */
    unsigned axes;              /* reduction: the sum of 1 << axis */

    fl_layer_start start;
    fl_tensor_settings weight, bias;
} fl_layer;

static inline bool fl_is_recurrent(fl_layer_kind kind) {
    return kind == FL_LAYER_GRU || kind == FL_LAYER_LSTM || kind == FL_LAYER_RNN;
}

#endif
