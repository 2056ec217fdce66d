/* ReLU and its kin, sigmoid, tanh and scaling. */
#include "nn/cpu/plain/plain.h"

#include <math.h>

typedef struct {
    double value, slope;
} point;

static size_t match(const fl_engine *engine, const fl_node *chain, size_t length) {
    (void)engine, (void)length;
    return fl_is_pointwise(chain->layer.kind);
}

/* The weight of a PReLU that serves this value of a row. */
static int64_t weight_of(const fl_operation *operation, int64_t index) {
    return operation->nodes->layer.shared ? 0 : index / fl_activation_pixels(operation->input);
}

/* The comparisons are this way round so that NaN passes. */
static point evaluate(const fl_operation *operation, int64_t index, double x) {
    const fl_layer *layer = &operation->nodes->layer;
    const double slope =
        operation->weight ? operation->weight->planes[FL_WEIGHTS][weight_of(operation, index)] : layer->slope;
    switch (layer->kind) {
    case FL_LAYER_RELU:
        return x <= 0 ? (point){0, 0} : (point){x, 1};
    case FL_LAYER_ELU:
        return x <= 0 ? (point){slope * expm1(x), slope * exp(x)} : (point){x, 1};
    case FL_LAYER_SIGMOID:
        return (point){1 / (1 + exp(-x)), 1 / (2 + 2 * cosh(x))};
    case FL_LAYER_TANH:
        return (point){tanh(x), 1 - tanh(x) * tanh(x)};
    case FL_LAYER_SCALE:
        return (point){slope * x, slope};
    default:
        return x <= 0 ? (point){slope * x, slope} : (point){x, 1};
    }
}

static void forward(fl_operation *operation) {
    const fl_activation *input = operation->input, *output = operation->output;
    for (int64_t row = 0; row < input->rows; row++)
        for (int64_t i = 0, at = row * input->stride; i < input->size; i++, at++)
            output->values[at] = (float)evaluate(operation, i, input->values[at]).value;
}

static void backward(fl_operation *operation) {
    const fl_activation *input = operation->input, *output = operation->output;
    fl_plain_begin_gradients(operation);
    for (int64_t row = 0; row < input->rows; row++) {
        for (int64_t i = 0, at = row * input->stride; i < input->size; i++, at++) {
            const float x = input->values[at], gradient = output->gradient[at];
            const double slope = evaluate(operation, i, x).slope;
            if (input->gradient && slope != 0)
                input->gradient[at] += (float)(gradient * slope);
            if (operation->weight && x <= 0)
                operation->weight->gradient[weight_of(operation, i)] += gradient * x;
        }
    }
}

const fl_operation_type fl_plain_pointwise = {match, fl_operation_plan_plain, forward, backward, NULL};
