/* What the kernels of this folder compute, as plain loops. Built once, not for each path. */
#include "nn/cpu/convolution.h"

#include <string.h>

typedef struct {
    int64_t height, width, pitch;
} output_size;

static output_size size_of_output(const fl_convolution *c) {
    return (output_size){fl_convolution_side(c->window, c->input.height),
                         fl_convolution_side(c->window, c->input.width), fl_round_up(c->outputs, FL_LINE)};
}

static int64_t weight_index(const fl_convolution *c, int64_t output, int64_t tap, int64_t channel) {
    return fl_convolution_weight_index(c->input.channels, c->window.kernel, output, tap, channel);
}

/* The input pixel that an output pixel sees through a tap, or -1 for the padding. */
static int64_t seen_pixel(const fl_convolution *c, output_size out, int64_t pixel, int64_t tap) {
    const fl_window window = c->window;
    const int64_t y = pixel / out.width % out.height * window.stride + tap / window.kernel - window.padding;
    const int64_t x = pixel % out.width * window.stride + tap % window.kernel - window.padding;
    if (y < 0 || y >= c->input.height || x < 0 || x >= c->input.width)
        return -1;
    return (pixel / (out.width * out.height) * c->input.height + y) * c->input.width + x;
}

/* The output pixel that sees an input pixel through a tap, or -1 if none does. */
static int64_t seeing_pixel(const fl_convolution *c, output_size out, int64_t pixel, int64_t tap) {
    const fl_window window = c->window;
    const int64_t y = pixel / c->input.width % c->input.height + window.padding - tap / window.kernel;
    const int64_t x = pixel % c->input.width + window.padding - tap % window.kernel;
    if (y < 0 || x < 0 || y % window.stride || x % window.stride || y / window.stride >= out.height ||
        x / window.stride >= out.width)
        return -1;
    const int64_t picture = pixel / (c->input.width * c->input.height);
    return (picture * out.height + y / window.stride) * out.width + x / window.stride;
}

static float finish(const fl_epilogue *epilogue, double sum, int64_t channel, int64_t at) {
    sum *= epilogue->scale ? epilogue->scale[channel] : 1;
    sum += epilogue->shift ? epilogue->shift[channel] : 0;
    sum += epilogue->residual ? epilogue->residual[at] : 0;
    return epilogue->relu && sum < 0 ? 0 : (float)sum;
}

static int64_t scratch_size(const fl_convolution *convolution) {
    (void)convolution;
    return 0;
}

static void forward(const fl_convolution *c, const float *input, const float *weights,
                    const fl_epilogue *epilogue, float *output) {
    const output_size out = size_of_output(c);
    for (int64_t pixel = 0; pixel < c->rows * out.height * out.width; pixel++) {
        for (int64_t slab = 0; slab < out.pitch; slab += FL_LINE) {
            double sums[FL_LINE] = {0};
            for (int64_t tap = 0; tap < c->window.kernel * c->window.kernel; tap++) {
                const int64_t seen = seen_pixel(c, out, pixel, tap);
                for (int64_t channel = 0; seen >= 0 && channel < c->input.channels; channel++) {
                    const float *line = weights + weight_index(c, slab, tap, channel);
                    for (int i = 0; i < FL_LINE; i++)
                        sums[i] += (double)input[seen * c->input_pitch + channel] * line[i];
                }
            }
            for (int64_t i = 0, at = pixel * out.pitch + slab; i < FL_LINE; i++, at++)
                output[at] = finish(epilogue, sums[i], slab + i, at);
        }
    }
}

static void input_gradient(const fl_convolution *c, const float *gradient, const float *weights,
                           const fl_epilogue *epilogue, float *result) {
    const output_size out = size_of_output(c);
    for (int64_t pixel = 0; pixel < c->rows * c->input.height * c->input.width; pixel++) {
        for (int64_t first = 0; first < c->input_pitch; first += FL_LINE) {
            double sums[FL_LINE] = {0};
            for (int64_t tap = 0; tap < c->window.kernel * c->window.kernel; tap++) {
                const int64_t seeing = seeing_pixel(c, out, pixel, tap);
                for (int64_t output = 0; seeing >= 0 && output < c->outputs; output++) {
                    const float *column = weights + weight_index(c, output, tap, first);
                    for (int64_t i = 0; i < FL_MIN(FL_LINE, c->input.channels - first); i++)
                        sums[i] += (double)gradient[seeing * out.pitch + output] * column[i * FL_LINE];
                }
            }
            for (int64_t i = 0, at = pixel * c->input_pitch + first; i < FL_LINE; i++, at++)
                result[at] = finish(epilogue, sums[i], first + i, at);
        }
    }
}

/* A slab's gradient for one tap and up to FL_LINE channels. */
static void weight_block(const fl_convolution *c, const float *input, const float *gradient, int64_t slab,
                         int64_t tap, int64_t first, float *result) {
    const output_size out = size_of_output(c);
    const int64_t channels = FL_MIN(FL_LINE, c->input.channels - first);
    double sums[FL_LINE][FL_LINE] = {{0}};
    for (int64_t pixel = 0; pixel < c->rows * out.height * out.width; pixel++) {
        const int64_t seen = seen_pixel(c, out, pixel, tap);
        for (int64_t j = 0; seen >= 0 && j < channels; j++)
            for (int i = 0; i < FL_LINE; i++)
                sums[j][i] +=
                    (double)input[seen * c->input_pitch + first + j] * gradient[pixel * out.pitch + slab + i];
    }
    for (int64_t j = 0; j < channels; j++)
        for (int i = 0; i < FL_LINE; i++)
            result[weight_index(c, slab + i, tap, first + j)] += (float)sums[j][i];
}

static void weight_gradient(const fl_convolution *c, const float *input, const float *gradient, bool adds,
                            float *result, float *bias_gradient) {
    const output_size out = size_of_output(c);
    if (!adds)
        memset(result, 0, fl_float_bytes(fl_convolution_weight_count(c)));
    for (int64_t slab = 0; slab < out.pitch; slab += FL_LINE)
        for (int64_t tap = 0; tap < c->window.kernel * c->window.kernel; tap++)
            for (int64_t first = 0; first < c->input.channels; first += FL_LINE)
                weight_block(c, input, gradient, slab, tap, first, result);
    for (int64_t output = 0; bias_gradient && output < out.pitch; output++) {
        double sum = adds ? bias_gradient[output] : 0;
        for (int64_t pixel = 0; pixel < c->rows * out.height * out.width; pixel++)
            sum += gradient[pixel * out.pitch + output];
        bias_gradient[output] = (float)sum;
    }
}

const fl_convolution_kernels fl_convolutions_reference = {scratch_size, forward, input_gradient,
                                                          weight_gradient};
