#include "nn/cpu/plain/plain.h"

#include <string.h>

static size_t match(const fl_engine *engine, const fl_node *chain, size_t length) {
    (void)engine, (void)length;
    return chain->layer.kind == FL_LAYER_EMBEDDING;
}

static fl_status plan(fl_operation *operation, fl_error *error) {
    (void)error;
    fl_engine_reserve_table(operation->engine, operation->weight);
    fl_operation_keep_nothing(operation);
    return FL_OK;
}

/* One for each click, or several for each row of a table. */
static const int32_t *items_of(const fl_operation *operation) {
    const fl_batch_pass *pass = operation->engine->pass;
    return pass->sessions ? pass->sessions->items : pass->batch->items;
}

/* Rows are touched here, so that tied scores know which ones have more gradient to come. */
static void forward(fl_operation *operation) {
    const fl_activation *output = operation->output;
    const int64_t size = operation->nodes->layer.outputs, count = output->rows * (output->size / size);
    const int32_t *items = items_of(operation);
    const bool touches = operation->engine->pass->purpose == FL_TO_TRAIN && operation->weight->trains;
    fl_activation_clear_padding(output);
    for (int64_t row = 0, next = 0; row < output->rows; row++) {
        for (int64_t at = 0; at < output->size; at += size) {
            if (next + FL_ROWS_AHEAD < count && items[next + FL_ROWS_AHEAD] != FL_UNKNOWN_ITEM)
                fl_parameter_prefetch_row(operation->weight, items[next + FL_ROWS_AHEAD], 1);
            const int32_t item = items[next++];
            float *values = output->values + row * output->stride + at;
            if (item == FL_UNKNOWN_ITEM) {
                memset(values, 0, fl_float_bytes(size));
                continue;
            }
            memcpy(values, fl_parameter_row(operation->weight, item), fl_float_bytes(size));
            if (touches)
                fl_parameter_touch(operation->weight, item);
        }
    }
}

static void backward(fl_operation *operation) {
    const fl_activation *output = operation->output;
    const int64_t size = operation->nodes->layer.outputs;
    const int32_t *item = items_of(operation);
    for (int64_t row = 0; row < output->rows; row++) {
        for (int64_t at = 0; at < output->size; at += size, item++) {
            if (*item == FL_UNKNOWN_ITEM)
                continue;
            float *gradient = fl_parameter_row_gradient(operation->weight, *item);
            for (int64_t i = 0; i < size; i++)
                gradient[i] += output->gradient[row * output->stride + at + i];
        }
    }
}

const fl_operation_type fl_plain_embedding = {match, plan, forward, backward, NULL};
