#include "nn/cpu/plain/plain.h"

#include <math.h>

static size_t match(const fl_node *chain, size_t length) {
    (void)length;
    return chain->layer.kind == FL_LAYER_MAX_POOL;
}

/* The index of the largest value in the window at `corner`: the first of equals, or a NaN. */
static int64_t find_winner(const fl_activation *input, int64_t corner, int64_t kernel) {
    int64_t winner = corner;
    for (int64_t y = 0; y < kernel; y++) {
        for (int64_t x = 0; x < kernel; x++) {
            const int64_t index = corner + y * input->shape.width + x;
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
        for (int64_t y = 0; y < output->shape.height; y++) {
            const int64_t row = channel * input->shape.height + y * window.stride;
            for (int64_t x = 0; x < output->shape.width; x++, index++) {
                const int64_t corner = sample * input->stride + row * input->shape.width + x * window.stride;
                const int64_t winner = find_winner(input, corner, window.kernel);
                if (is_backward)
                    input->gradient[winner] += output->gradient[index];
                else
                    output->values[index] = input->values[winner];
            }
        }
    }
}

static void forward(fl_operation *operation) {
    for (int64_t sample = 0; sample < operation->engine->batch; sample++)
        pool_sample(operation, sample, false);
}

static void backward(fl_operation *operation) {
    fl_plain_clear_gradients(operation);
    for (int64_t sample = 0; sample < operation->engine->batch; sample++)
        pool_sample(operation, sample, true);
}

const fl_operation_type fl_plain_max_pool = {match, fl_operation_plan_plain, forward, backward, NULL};
