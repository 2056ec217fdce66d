/* Concat, slice and reshape, which only move values, in either order of a row. */
#include "nn/cpu/plain/plain.h"

static size_t match(const fl_engine *engine, const fl_node *chain, size_t length) {
    (void)engine, (void)length;
    const fl_layer_kind kind = chain->layer.kind;
    return kind == FL_LAYER_CONCAT || kind == FL_LAYER_SLICE || kind == FL_LAYER_RESHAPE;
}

static fl_status plan(fl_operation *operation, fl_error *error) {
    (void)error;
    fl_operation_keep_nothing(operation);
    if (operation->nodes->layer.kind == FL_LAYER_RESHAPE)
        fl_engine_need_scratch(operation->engine, operation->input->size);
    return FL_OK;
}

/* The row goes through the scratch, in PyTorch's order. */
static void reshape(const fl_operation *operation, fl_view to, fl_shape to_shape, fl_view from,
                    fl_shape from_shape, bool adds) {
    float *scratch = operation->engine->scratch;
    for (int64_t row = 0; row < operation->output->rows; row++) {
        fl_view_move(fl_view_packed(scratch, from_shape), fl_view_row(from, row), 1, from_shape, false);
        fl_view_move(fl_view_row(to, row), fl_view_packed(scratch, to_shape), 1, to_shape, adds);
    }
}

static void move(const fl_operation *operation, bool is_backward) {
    const fl_layer *layer = &operation->nodes->layer;
    const fl_activation *output = operation->output;
    fl_view out = fl_view_of(output, is_backward ? output->gradient : output->values);
    for (size_t i = 0; i < operation->input_count; i++) {
        const fl_activation *input = operation->inputs[i];
        const fl_shape box = layer->kind == FL_LAYER_SLICE ? output->shape : input->shape;
        fl_view in = fl_view_of(input, is_backward ? input->gradient : input->values);
        if (layer->kind == FL_LAYER_RESHAPE) {
            if (is_backward)
                reshape(operation, in, box, out, output->shape, true);
            else
                reshape(operation, out, output->shape, in, box, false);
            return;
        }
        if (layer->kind == FL_LAYER_SLICE)
            in.values += layer->first * in.steps[layer->axis];
        else if (i > 0)
            out.values +=
                fl_shape_side(operation->inputs[i - 1]->shape, layer->axis) * out.steps[layer->axis];
        if (in.values)
            fl_view_move(is_backward ? in : out, is_backward ? out : in, output->rows, box, is_backward);
    }
}

static void forward(fl_operation *operation) {
    fl_activation_clear_padding(operation->output);
    move(operation, false);
}

static void backward(fl_operation *operation) {
    fl_plain_begin_gradients(operation);
    move(operation, true);
}

const fl_operation_type fl_plain_arrangement = {match, plan, forward, backward, NULL};
