/* Local response normalisation. */
#include "nn/cpu/plain/plain.h"

#include <math.h>

/* The values of a row whose squares go into the divisor of one. */
typedef struct {
    fl_range channels, rows, columns;
} neighbours;

static size_t match(const fl_engine *engine, const fl_node *chain, size_t length) {
    (void)engine, (void)length;
    return chain->layer.kind == FL_LAYER_LRN;
}

static fl_range around(int64_t centre, int64_t reach, int64_t side) {
    return (fl_range){FL_MAX(centre - reach, 0), FL_MIN(centre + reach + 1, side)};
}

static neighbours neighbours_of(fl_lrn lrn, fl_shape shape, int64_t index) {
    const int64_t within = lrn.within_channel ? lrn.size / 2 : 0;
    return (neighbours){around(index / (shape.height * shape.width), lrn.size / 2 - within, shape.channels),
                        around(index / shape.width % shape.height, within, shape.height),
                        around(index % shape.width, within, shape.width)};
}

/* Sums their squares. If there is a `gradient`, adds to each one's `factor` times its value. */
static double visit(neighbours near, fl_shape shape, const float *values, float *gradient, double factor) {
    double squares = 0;
    for (int64_t channel = near.channels.begin; channel < near.channels.end; channel++) {
        for (int64_t y = near.rows.begin; y < near.rows.end; y++) {
            for (int64_t x = near.columns.begin; x < near.columns.end; x++) {
                const int64_t at = (channel * shape.height + y) * shape.width + x;
                squares += (double)values[at] * values[at];
                if (gradient)
                    gradient[at] += (float)(factor * values[at]);
            }
        }
    }
    return squares;
}

static void run(const fl_operation *operation, bool is_backward) {
    const fl_activation *input = operation->input, *output = operation->output;
    const fl_lrn lrn = operation->nodes->layer.lrn;
    const double share = lrn.alpha / (double)(lrn.size * (lrn.within_channel ? lrn.size : 1));
    for (int64_t first = 0; first < input->rows * input->stride; first += input->stride) {
        const float *values = input->values + first;
        for (int64_t i = 0; i < input->size; i++) {
            const neighbours near = neighbours_of(lrn, input->shape, i);
            const double base = lrn.bias + share * visit(near, input->shape, values, NULL, 0);
            if (!is_backward) {
                output->values[first + i] = (float)(values[i] * pow(base, -lrn.beta));
                continue;
            }
            const double direct = output->gradient[first + i] * pow(base, -lrn.beta);
            input->gradient[first + i] += (float)direct;
            visit(near, input->shape, values, input->gradient + first,
                  -2 * share * lrn.beta * direct * values[i] / base);
        }
    }
}

static void forward(fl_operation *operation) {
    run(operation, false);
}

static void backward(fl_operation *operation) {
    fl_plain_begin_gradients(operation);
    run(operation, true);
}

const fl_operation_type fl_plain_lrn = {match, fl_operation_plan_plain, forward, backward, NULL};
