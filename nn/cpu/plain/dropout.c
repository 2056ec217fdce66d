#include "nn/layers/dropout.h"
#include "nn/cpu/plain/plain.h"

#include <string.h>

static size_t match(const fl_node *chain, size_t length) {
    (void)length;
    return chain->layer.kind == FL_LAYER_DROPOUT;
}

static void apply_masks(const fl_operation *operation, const float *from, float *to) {
    const fl_engine *engine = operation->engine;
    const size_t node = (size_t)(operation->nodes - engine->graph->nodes);
    const uint32_t stride = (uint32_t)operation->input->stride;
    for (int64_t row = 0; row < engine->batch; row++, from += stride, to += stride) {
        const fl_mask mask =
            fl_mask_of_row(engine->pass->dropout_key, node, row, operation->nodes->layer.fraction);
        for (uint32_t i = 0; i < stride; i++)
            to[i] = from[i] * (fl_mask_keeps(mask, i) ? mask.scale : 0);
    }
}

static void forward(fl_operation *operation) {
    const fl_activation *input = operation->input, *output = operation->output;
    if (operation->engine->pass->purpose == FL_TO_TRAIN)
        apply_masks(operation, input->values, output->values);
    else
        memcpy(output->values, input->values, fl_float_bytes(operation->engine->batch * input->stride));
}

static void backward(fl_operation *operation) {
    apply_masks(operation, operation->output->gradient, operation->input->gradient);
}

const fl_operation_type fl_plain_dropout = {match, fl_operation_plan_plain, forward, backward, NULL};
