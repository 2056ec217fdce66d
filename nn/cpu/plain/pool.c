/* Max-pooling and average pooling. */
#include "nn/cpu/plain/plain.h"
#include "nn/cpu/window.h"

#include <math.h>

/* The part of a window that lies within one channel of the input. */
typedef struct {
    int64_t plane; /* the channel's first value */
    fl_range rows, columns;
} placement;

static size_t match(const fl_engine *engine, const fl_node *chain, size_t length) {
    (void)engine, (void)length;
    return chain->layer.kind == FL_LAYER_MAX_POOL || chain->layer.kind == FL_LAYER_AVERAGE_POOL;
}

/* The index of the largest value: the first of equals, or a NaN. */
static int64_t find_winner(const fl_activation *input, placement at) {
    int64_t winner = at.plane + at.rows.begin * input->shape.width + at.columns.begin;
    for (int64_t y = at.rows.begin; y < at.rows.end; y++) {
        for (int64_t x = at.columns.begin; x < at.columns.end; x++) {
            const int64_t index = at.plane + y * input->shape.width + x;
            if (input->values[index] > input->values[winner] || isnan(input->values[index]))
                winner = index;
        }
    }
    return winner;
}

static void take_largest(const fl_operation *operation, placement at, int64_t index, bool is_backward) {
    const fl_activation *input = operation->input, *output = operation->output;
    if (is_backward)
        input->gradient[find_winner(input, at)] += output->gradient[index];
    else
        output->values[index] = input->values[find_winner(input, at)];
}

static void take_average(const fl_operation *operation, placement at, int64_t index, double divisor,
                         bool is_backward) {
    const fl_activation *input = operation->input, *output = operation->output;
    double sum = 0;
    for (int64_t y = at.rows.begin; y < at.rows.end; y++) {
        for (int64_t x = at.columns.begin; x < at.columns.end; x++) {
            const int64_t cell = at.plane + y * input->shape.width + x;
            if (is_backward)
                input->gradient[cell] += (float)(output->gradient[index] / divisor);
            else
                sum += input->values[cell];
        }
    }
    if (!is_backward)
        output->values[index] = (float)(sum / divisor);
}

static void pool_sample(fl_operation *operation, int64_t sample, bool is_backward) {
    const fl_activation *input = operation->input, *output = operation->output;
    const fl_slide *slide = &operation->nodes->slide;
    int64_t index = sample * output->stride;
    for (int64_t channel = 0; channel < output->shape.channels; channel++) {
        for (int64_t y = 0; y < output->shape.height; y++) {
            for (int64_t x = 0; x < output->shape.width; x++, index++) {
                const placement at = {sample * input->stride + channel * fl_activation_pixels(input),
                                      fl_travel_cells(slide->down, y, input->shape.height),
                                      fl_travel_cells(slide->across, x, input->shape.width)};
                if (operation->nodes->layer.kind == FL_LAYER_MAX_POOL)
                    take_largest(operation, at, index, is_backward);
                else
                    take_average(operation, at, index, (double)fl_slide_divisor(slide, input->shape, y, x),
                                 is_backward);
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

const fl_operation_type fl_plain_pool = {match, fl_operation_plan_plain, forward, backward, NULL};
