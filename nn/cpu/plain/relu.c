#include "nn/cpu/plain/plain.h"

static size_t match(const fl_engine *engine, const fl_node *chain, size_t length) {
    (void)engine, (void)length;
    return chain->layer.kind == FL_LAYER_RELU;
}

/* The comparison is this way round so that NaN passes. */
static void forward(fl_operation *operation) {
    const float *input = operation->input->values;
    float *output = operation->output->values;
    const int64_t count = operation->output->rows * operation->input->stride;
    for (int64_t i = 0; i < count; i++)
        output[i] = input[i] <= 0 ? 0 : input[i];
}

static void backward(fl_operation *operation) {
    const fl_activation *input = operation->input, *output = operation->output;
    fl_plain_begin_gradients(operation);
    const int64_t count = operation->output->rows * input->stride;
    for (int64_t i = 0; i < count; i++) {
        const float gradient = output->gradient[i];
        input->gradient[i] += output->values[i] <= 0 ? 0 : gradient;
    }
}

const fl_operation_type fl_plain_relu = {match, fl_operation_plan_plain, forward, backward, NULL};
