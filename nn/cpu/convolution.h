/* Convolutions on channels-last pictures. They keep nothing between calls and allocate nothing, so the size
 * of the pictures and the weights may change at any time. For a given team the results are deterministic.
 *
 * Pictures are rows x height x width x pitch. A pitch is the channels rounded up to whole cache lines, and
 * the padding holds zeros, in gradients too. So does that of anything that is by channel. Only an input that
 * needs no gradient may have another pitch, and is fastest with no padding at all. */
#ifndef FL_NN_CPU_CONVOLUTION_H
#define FL_NN_CPU_CONVOLUTION_H

#include "nn/cpu/memory.h"
#include "nn/cpu/team.h"
#include "nn/graph.h"

typedef struct {
    int64_t rows;   /* pictures: at least one */
    fl_shape input; /* of one */
    int64_t input_pitch;
    int64_t outputs; /* channels */
    fl_window window;
    fl_team *team;
    float *scratch; /* starts on a cache line, and holds anything */
} fl_convolution;

static inline int64_t fl_convolution_side(fl_window window, int64_t input_side) {
    return (input_side + 2 * window.padding - window.kernel) / window.stride + 1;
}

/* Weights and their gradients are kept in slabs of FL_LINE output channels, the last one padded with zeros:
 * slabs x kernel x kernel x channels x FL_LINE. `tap` is y * kernel + x. So the same weights serve a 1x1
 * convolution over gathered patches, and a linear layer is a 1x1 convolution of a picture of its rows. */
static inline int64_t fl_convolution_weight_index(int64_t channels, int64_t kernel, int64_t output,
                                                  int64_t tap, int64_t channel) {
    return ((output / FL_LINE * kernel * kernel + tap) * channels + channel) * FL_LINE + output % FL_LINE;
}

static inline int64_t fl_convolution_weight_count(const fl_convolution *convolution) {
    const int64_t kernel = convolution->window.kernel;
    return fl_round_up(convolution->outputs, FL_LINE) * kernel * kernel * convolution->input.channels;
}

/* What becomes of each sum before it is stored, in this order. Any of the pointers may be NULL. */
typedef struct {
    const float *scale, *shift; /* by channel */
    const float *residual;      /* shaped like the result, and added to it. May be the result's own buffer */
    bool relu;                  /* keeps NaN */
} fl_epilogue;

typedef struct {
    /* The floats of scratch that the other three need, with any number and size of pictures. */
    int64_t (*scratch_size)(const fl_convolution *convolution);

    void (*forward)(const fl_convolution *convolution, const float *input, const float *weights,
                    const fl_epilogue *epilogue, float *output);

    /* `gradient` is that of the sums, before the forward epilogue. Writes every pixel; to add instead, name
     * `input_gradient` as the residual. */
    void (*input_gradient)(const fl_convolution *convolution, const float *gradient, const float *weights,
                           const fl_epilogue *epilogue, float *input_gradient);

    /* Overwrites both gradients, padding too, or adds to them. `bias_gradient` may be NULL. */
    void (*weight_gradient)(const fl_convolution *convolution, const float *input, const float *gradient,
                            bool adds, float *weight_gradient, float *bias_gradient);
} fl_convolution_kernels;

/* Plain loops that sum in double, on one thread; and the builds of vector/convolution/, of which the last two
 * exist only on x86-64. */
extern const fl_convolution_kernels fl_convolutions_reference, fl_convolutions_portable, fl_convolutions_avx2,
    fl_convolutions_avx512;

#endif
