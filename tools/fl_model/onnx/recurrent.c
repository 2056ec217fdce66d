/* GRU, LSTM and RNN. ONNX has their gates in another order, and the steps before the batch. */
#include "translation.h"

#include "nn/layers/recurrent.h"

#include <string.h>

enum { ONNX_FORGET_GATE = 2 };

static void copy_gates(const fl_translation *self, const fl_node *node, size_t index, float *target) {
    static const int64_t gru[] = {FL_GATE_UPDATE, FL_GATE_RESET, FL_GATE_NEW};
    static const int64_t lstm[] = {FL_LSTM_INPUT, FL_LSTM_OUTPUT, FL_LSTM_FORGET, FL_LSTM_CELL};
    const fl_tensor *tensor = &self->graph->layout.tensors[node->first_tensor + index];
    const fl_layer_kind kind = node->layer.kind;
    const int64_t gates = fl_recurrent_gates(kind), size = tensor->size / gates;
    for (int64_t gate = 0; gate < gates; gate++) {
        const int64_t ours = kind == FL_LAYER_GRU ? gru[gate] : kind == FL_LAYER_LSTM ? lstm[gate] : 0;
        memcpy(target + gate * size, self->weights + tensor->offset + ours * size,
               (size_t)size * sizeof *target);
    }
}

static const char *weight(const fl_translation *self, const fl_node *node, size_t index) {
    const fl_tensor *tensor = &self->graph->layout.tensors[node->first_tensor + index];
    float *values = fl_onnx_room(self->onnx, tensor->size, sizeof *values);
    if (values)
        copy_gates(self, node, index, values);
    return fl_onnx_tensor(self->onnx, NULL, FL_ONNX_FLOAT,
                          FL_LIST(int64_t, 1, tensor->shape[0], tensor->shape[1]), values);
}

/* Both, one after the other. */
static const char *biases(const fl_translation *self, const fl_node *node) {
    const int64_t states = node->layer.outputs, size = fl_recurrent_gates(node->layer.kind) * states;
    float *values = fl_onnx_room(self->onnx, 2 * size, sizeof *values);
    for (size_t i = FL_GRU_SOURCES; values && i < node->tensor_count; i++)
        copy_gates(self, node, i, values + (int64_t)(i - FL_GRU_SOURCES) * size);
    for (int64_t i = 0; values && node->layer.kind == FL_LAYER_LSTM && i < states; i++)
        values[ONNX_FORGET_GATE * states + i] += (float)node->layer.forget_bias;
    return fl_onnx_tensor(self->onnx, NULL, FL_ONNX_FLOAT, FL_LIST(int64_t, 1, 2 * size), values);
}

/* From steps x batch x values to steps x 1 x batch x states. */
static const char *run_cell(const fl_translation *self, const fl_node *node, const char *steps) {
    const fl_layer_kind kind = node->layer.kind;
    const char *from_input = weight(self, node, FL_FROM_INPUT),
               *from_state = weight(self, node, FL_FROM_STATE);
    const char *type = kind == FL_LAYER_GRU ? "GRU" : kind == FL_LAYER_LSTM ? "LSTM" : "RNN";
    const char *states = FL_NODE(self->onnx, type, steps, from_input, from_state, biases(self, node));
    fl_onnx_set_integer(self->onnx, "hidden_size", node->layer.outputs);
    if (kind == FL_LAYER_GRU)
        fl_onnx_set_integer(self->onnx, "linear_before_reset", 1);
    return states;
}

const char *fl_translate_recurrent(const fl_translation *self, const fl_node *node) {
    fl_onnx *onnx = self->onnx;
    const fl_shape input = self->graph->nodes[node->inputs[0]].shape;
    const char *value = NULL;
    if (self->graph->sample_kind == FL_SAMPLE_SESSION) {
        value = fl_rows_as_sessions(self, self->values[node->inputs[0]], fl_shape_size(input));
        value = run_cell(self, node, fl_onnx_transpose(onnx, value, FL_LIST(int64_t, 1, 0, 2)));
        value = fl_onnx_transpose(onnx, value, FL_LIST(int64_t, 2, 0, 1, 3));
    } else {
        value = fl_onnx_transpose(onnx, fl_input_as_image(self, node, 0), FL_LIST(int64_t, 2, 0, 1, 3));
        value = run_cell(self, node,
                         fl_onnx_reshape(onnx, value, FL_LIST(int64_t, 0, 0, input.channels * input.width)));
        if (!node->layer.last_step)
            return fl_image_as_value(self, node,
                                     fl_onnx_transpose(onnx, value, FL_LIST(int64_t, 2, 1, 0, 3)));
        value = FL_NODE(onnx, "Gather", value, fl_onnx_integer(onnx, input.height - 1));
    }
    return fl_onnx_reshape(onnx, value, FL_LIST(int64_t, -1, node->layer.outputs));
}
