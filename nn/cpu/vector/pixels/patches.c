#include "nn/cpu/vector/pixels/convolution.h"

fl_convolution fl_describe_sampled_patches(const fl_operation *operation, int64_t count) {
    const int64_t kernel = operation->nodes->layer.window.kernel;
    const int64_t size = kernel * kernel * operation->input->shape.channels;
    return (fl_convolution){.rows = 1,
                            .input = {size, 1, count},
                            .input_pitch = fl_round_up(size, FL_LINE),
                            .outputs = operation->output->shape.channels,
                            .window = {1, 1, 0},
                            .team = operation->engine->team,
                            .scratch = operation->engine->scratch};
}

/* The pixel of the input that a pixel of the output reads with this tap, or -1 in the padding. */
static int64_t find_source(const fl_operation *operation, int64_t pixel, int64_t tap) {
    const fl_window window = operation->nodes->layer.window;
    const fl_shape input = operation->input->shape, output = operation->output->shape;
    const int64_t row = pixel / (output.height * output.width);
    const int64_t y =
        pixel / output.width % output.height * window.stride - window.padding + tap / window.kernel;
    const int64_t x = pixel % output.width * window.stride - window.padding + tap % window.kernel;
    return y < 0 || y >= input.height || x < 0 || x >= input.width
               ? -1
               : (row * input.height + y) * input.width + x;
}

void fl_gather_sampled_patches(const fl_operation *operation, float *patches) {
    const fl_activation *input = operation->input;
    const fl_pixel_set *support = operation->output->support;
    const fl_convolution shape = fl_describe_sampled_patches(operation, support->count);
    const int64_t channels = input->shape.channels, size = shape.input.channels;
    for (int64_t i = 0; i < support->count; i++, patches += shape.input_pitch) {
        for (int64_t tap = 0; tap < size / channels; tap++) {
            const int64_t source = find_source(operation, support->pixels[i], tap);
            if (source < 0)
                memset(patches + tap * channels, 0, fl_float_bytes(channels));
            else
                memcpy(patches + tap * channels, input->values + source * input->pitch,
                       fl_float_bytes(channels));
        }
        memset(patches + size, 0, fl_float_bytes(shape.input_pitch - size));
    }
}

void fl_scatter_sampled_patches(const fl_operation *operation, const float *patches) {
    const fl_activation *input = operation->input;
    const fl_pixel_set *support = operation->output->support;
    const fl_convolution shape = fl_describe_sampled_patches(operation, support->count);
    const int64_t channels = input->shape.channels, whole = channels / FL_LANES * FL_LANES;
    for (int64_t i = 0; i < support->count; i++, patches += shape.input_pitch) {
        for (int64_t tap = 0; tap < shape.input.channels / channels; tap++) {
            const int64_t source = input->support ? i : find_source(operation, support->pixels[i], tap);
            if (source < 0)
                continue;
            float *gradient = input->gradient + source * input->pitch;
            fl_add_floats(gradient, patches + tap * channels, whole);
            for (int64_t channel = whole; channel < channels; channel++)
                gradient[channel] += patches[tap * channels + channel];
        }
    }
}
