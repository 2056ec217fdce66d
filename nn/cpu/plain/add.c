/* Upsample-add. */
#include "nn/cpu/plain/plain.h"

static size_t match(const fl_engine *engine, const fl_node *chain, size_t length) {
    (void)engine, (void)length;
    return chain->layer.kind == FL_LAYER_UPSAMPLE_ADD;
}

/* The index in the input of what goes into this value of a row of the output. */
static int64_t find_source(const fl_activation *input, fl_shape output, int64_t row, int64_t index) {
    const int64_t x = index % output.width, y = index / output.width % output.height;
    const int64_t pixel =
        y * input->shape.height / output.height * input->shape.width + x * input->shape.width / output.width;
    return row * input->stride + fl_activation_at(input, index / (output.width * output.height), pixel);
}

static void forward(fl_operation *operation) {
    const fl_activation *one = operation->inputs[0], *other = operation->inputs[1],
                        *output = operation->output;
    for (int64_t row = 0; row < output->rows; row++)
        for (int64_t i = 0; i < output->size; i++)
            output->values[row * output->stride + i] =
                one->values[row * one->stride + i] + other->values[find_source(other, output->shape, row, i)];
}

static void backward(fl_operation *operation) {
    const fl_activation *output = operation->output;
    fl_plain_begin_gradients(operation);
    for (size_t side = 0; side < operation->input_count; side++) {
        const fl_activation *input = operation->inputs[side];
        for (int64_t row = 0; input->gradient && row < output->rows; row++)
            for (int64_t i = 0; i < output->size; i++)
                input->gradient[find_source(input, output->shape, row, i)] +=
                    output->gradient[row * output->stride + i];
    }
}

const fl_operation_type fl_plain_upsample_add = {match, fl_operation_plan_plain, forward, backward, NULL};
