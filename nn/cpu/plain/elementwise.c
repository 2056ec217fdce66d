/* The sum, product or maximum of inputs of one shape, in either order of a row. Padding stays zero. */
#include "nn/cpu/plain/plain.h"

#include <math.h>
#include <string.h>

static size_t match(const fl_engine *engine, const fl_node *chain, size_t length) {
    (void)engine, (void)length;
    return chain->layer.kind == FL_LAYER_ELEMENTWISE || chain->layer.kind == FL_LAYER_ADD;
}

static fl_combination combination_of(const fl_operation *operation) {
    const fl_layer *layer = &operation->nodes->layer;
    return layer->kind == FL_LAYER_ADD ? FL_COMBINE_SUM : layer->combination;
}

static fl_status plan(fl_operation *operation, fl_error *error) {
    (void)error;
    if (combination_of(operation) == FL_COMBINE_SUM)
        fl_operation_keep_nothing(operation);
    fl_engine_need_scratch(operation->engine, operation->output->stride);
    return FL_OK;
}

static void combine(fl_combination how, float *restrict total, const float *restrict values, int64_t count) {
    for (int64_t i = 0; how == FL_COMBINE_SUM && i < count; i++)
        total[i] += values[i];
    for (int64_t i = 0; how == FL_COMBINE_PRODUCT && i < count; i++)
        total[i] *= values[i];
    for (int64_t i = 0; how == FL_COMBINE_MAX && i < count; i++)
        total[i] = values[i] > total[i] || isnan(values[i]) ? values[i] : total[i];
}

static void forward(fl_operation *operation) {
    const fl_activation *output = operation->output;
    for (int64_t at = 0; at < output->rows * output->stride; at += output->stride) {
        memcpy(output->values + at, operation->input->values + at, fl_float_bytes(output->stride));
        for (size_t k = 1; k < operation->input_count; k++)
            combine(combination_of(operation), output->values + at, operation->inputs[k]->values + at,
                    output->stride);
    }
}

/* Leaves in the scratch an input's share of the gradient of the row at `at`. A maximum takes what it gives
 * out of the output's gradient. */
static void find_share(const fl_operation *operation, size_t input, int64_t at) {
    const fl_activation *output = operation->output;
    const fl_combination how = combination_of(operation);
    float *share = operation->engine->scratch, *gradient = output->gradient + at;
    memcpy(share, gradient, fl_float_bytes(output->stride));
    for (size_t k = 0; how == FL_COMBINE_PRODUCT && k < operation->input_count; k++)
        if (k != input)
            combine(how, share, operation->inputs[k]->values + at, output->stride);
    for (int64_t i = 0; how == FL_COMBINE_MAX && i < output->stride; i++) {
        const bool loses = operation->inputs[input]->values[at + i] < output->values[at + i];
        share[i] = loses ? 0 : share[i];
        gradient[i] = loses ? gradient[i] : 0;
    }
}

static void backward(fl_operation *operation) {
    const fl_activation *output = operation->output;
    fl_plain_begin_gradients(operation);
    for (int64_t at = 0; at < output->rows * output->stride; at += output->stride) {
        for (size_t k = 0; k < operation->input_count; k++) {
            find_share(operation, k, at);
            if (operation->inputs[k]->gradient)
                combine(FL_COMBINE_SUM, operation->inputs[k]->gradient + at, operation->engine->scratch,
                        output->stride);
        }
    }
}

const fl_operation_type fl_plain_elementwise = {match, plan, forward, backward, NULL};
