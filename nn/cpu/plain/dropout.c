#include "nn/layers/dropout.h"
#include "nn/cpu/plain/plain.h"

#include <string.h>

static size_t match(const fl_engine *engine, const fl_node *chain, size_t length) {
    (void)engine, (void)length;
    return chain->layer.kind == FL_LAYER_DROPOUT;
}

static float factor(fl_mask mask, int64_t index) {
    return fl_mask_keeps(mask, (uint32_t)index) ? mask.scale : 0;
}

/* Masks count values in PyTorch's order. Padding is zero whatever they say of it. */
static void apply_masks(const fl_operation *operation, float *values) {
    const fl_engine *engine = operation->engine;
    const fl_activation input = *operation->input;
    const size_t node = (size_t)(operation->nodes - engine->graph->nodes);
    const int64_t pixels = fl_activation_pixels(&input);
    const uint32_t stride = (uint32_t)input.stride;
    for (int64_t row = 0; row < input.rows; row++, values += input.stride) {
        const fl_mask mask =
            fl_mask_of_row(engine->pass->dropout_key, node, row, operation->nodes->layer.fraction);
        for (uint32_t i = 0; !input.pitch && i < stride; i++)
            values[i] *= factor(mask, i);
        for (int64_t pixel = 0; input.pitch && pixel < pixels; pixel++)
            for (int64_t channel = 0; channel < input.pitch; channel++)
                values[pixel * input.pitch + channel] *= factor(mask, channel * pixels + pixel);
    }
}

static void forward(fl_operation *operation) {
    const fl_activation *input = operation->input, *output = operation->output;
    memcpy(output->values, input->values, fl_float_bytes(input->rows * input->stride));
    if (operation->engine->pass->purpose == FL_TO_TRAIN)
        apply_masks(operation, output->values);
}

static void backward(fl_operation *operation) {
    const fl_activation *input = operation->input, *output = operation->output;
    const int64_t count = input->rows * input->stride;
    apply_masks(operation, output->gradient);
    fl_plain_begin_gradients(operation);
    for (int64_t i = 0; i < count; i++)
        input->gradient[i] += output->gradient[i];
}

const fl_operation_type fl_plain_dropout = {match, fl_operation_plan_plain, forward, backward, NULL};
