#include "nn/cpu/plain/plain.h"

#include <string.h>

static size_t match(const fl_engine *engine, const fl_node *chain, size_t length) {
    (void)engine, (void)length;
    return chain->layer.kind == FL_LAYER_EMBEDDING;
}

static fl_status plan(fl_operation *operation, fl_error *error) {
    (void)error;
    fl_engine_reserve_table(operation->engine, operation->weight);
    return FL_OK;
}

/* Rows are touched here, so that tied scores know which ones have more gradient to come. */
static void forward(fl_operation *operation) {
    const fl_batch_pass *pass = operation->engine->pass;
    const fl_activation *output = operation->output;
    for (int64_t row = 0; row < pass->sessions->rows; row++) {
        const int32_t item = pass->sessions->items[row];
        float *values = output->values + row * output->stride;
        if (item == FL_UNKNOWN_ITEM) {
            memset(values, 0, fl_float_bytes(output->size));
            continue;
        }
        memcpy(values, fl_parameter_row(operation->weight, item), fl_float_bytes(output->size));
        if (pass->purpose == FL_TO_TRAIN && operation->weight->trains)
            fl_parameter_touch(operation->weight, item);
    }
}

static void backward(fl_operation *operation) {
    const fl_sessions *sessions = operation->engine->pass->sessions;
    const fl_activation *output = operation->output;
    for (int64_t row = 0; row < sessions->rows; row++) {
        if (sessions->items[row] == FL_UNKNOWN_ITEM)
            continue;
        float *gradient = fl_parameter_row_gradient(operation->weight, sessions->items[row]);
        for (int64_t i = 0; i < output->size; i++)
            gradient[i] += output->gradient[row * output->stride + i];
    }
}

const fl_operation_type fl_plain_embedding = {match, plan, forward, backward, NULL};
