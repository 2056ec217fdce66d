#include "nn/cpu/plain/plain.h"

#include <math.h>

static size_t match(const fl_engine *engine, const fl_node *chain, size_t length) {
    (void)engine, (void)length;
    return chain->layer.kind == FL_LAYER_MAX_POOL;
}

/* The index of the largest value in a window of the channel at `plane`: the first of equals, or a NaN. */
static int64_t find_winner(const fl_activation *input, int64_t plane, fl_window window, int64_t top,
                           int64_t left) {
    const fl_shape shape = input->shape;
    int64_t winner = plane + FL_MAX(top, 0) * shape.width + FL_MAX(left, 0);
    for (int64_t y = FL_MAX(top, 0); y < FL_MIN(top + window.kernel, shape.height); y++) {
        for (int64_t x = FL_MAX(left, 0); x < FL_MIN(left + window.kernel, shape.width); x++) {
            const int64_t index = plane + y * shape.width + x;
            if (input->values[index] > input->values[winner] || isnan(input->values[index]))
                winner = index;
        }
    }
    return winner;
}

static void pool_sample(fl_operation *operation, int64_t sample, bool is_backward) {
    const fl_activation *input = operation->input, *output = operation->output;
    const fl_window window = operation->nodes->layer.window;
    int64_t index = sample * output->stride;
    for (int64_t channel = 0; channel < output->shape.channels; channel++) {
        const int64_t plane = sample * input->stride + channel * fl_activation_pixels(input);
        for (int64_t y = 0; y < output->shape.height; y++) {
            for (int64_t x = 0; x < output->shape.width; x++, index++) {
                const int64_t winner = find_winner(input, plane, window, y * window.stride - window.padding,
                                                   x * window.stride - window.padding);
                if (is_backward)
                    input->gradient[winner] += output->gradient[index];
                else
                    output->values[index] = input->values[winner];
            }
        }
    }
}

static void forward(fl_operation *operation) {
    for (int64_t sample = 0; sample < operation->output->rows; sample++)
        pool_sample(operation, sample, false);
}

static void backward(fl_operation *operation) {
    fl_plain_begin_gradients(operation);
    for (int64_t sample = 0; sample < operation->output->rows; sample++)
        pool_sample(operation, sample, true);
}

const fl_operation_type fl_plain_max_pool = {match, fl_operation_plan_plain, forward, backward, NULL};
