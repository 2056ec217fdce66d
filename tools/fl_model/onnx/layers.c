/* The layers that have neither a window nor a state. */
#include "translation.h"

#include "nn/layers/normalisation.h"

static const char *first_input(const fl_translation *self, const fl_node *node) {
    return self->values[node->inputs[0]];
}

static const char *reshape_to(const fl_translation *self, const char *value, fl_shape shape) {
    const int64_t sides[] = {0, shape.channels, shape.height, shape.width};
    return fl_onnx_reshape(self->onnx, value, fl_is_vector(shape) ? 2 : FL_COUNT(sides), sides);
}

static const char *linear(const fl_translation *self, const fl_node *node) {
    const bool tied = node->layer.tied;
    const char *input = fl_input_as_vector(self, node, 0);
    const char *weight = fl_node_constant(self, tied ? &self->graph->nodes[1] : node, 0);
    const char *inputs[] = {input, weight, fl_node_constant(self, node, tied ? 0 : 1)};
    const char *output = fl_onnx_node(self->onnx, "Gemm", node->layer.unbiased ? 2 : 3, inputs);
    fl_onnx_set_integer(self->onnx, "transB", 1);
    return output;
}

/* An unknown id reads row 0, which is then multiplied by zero. */
static const char *embedding(const fl_translation *self, const fl_node *node) {
    fl_onnx *onnx = self->onnx;
    const char *zero = fl_onnx_integer(onnx, 0);
    const char *known = FL_NODE(onnx, "GreaterOrEqual", self->ids, zero);
    const char *rows = FL_NODE(onnx, "Where", known, self->ids, zero);
    const char *vectors = FL_NODE(onnx, "Gather", fl_node_constant(self, node, 0), rows);
    const char *mask =
        fl_onnx_reshape(onnx, fl_onnx_cast(onnx, known, FL_ONNX_FLOAT), FL_LIST(int64_t, 0, 0, 1));
    return reshape_to(self, FL_NODE(onnx, "Mul", vectors, mask), node->shape);
}

static const char *pointwise(const fl_translation *self, const fl_node *node) {
    static const char *const types[FL_LAYER_COUNT] = {[FL_LAYER_RELU] = "Relu",
                                                      [FL_LAYER_LEAKY_RELU] = "LeakyRelu",
                                                      [FL_LAYER_ELU] = "Elu",
                                                      [FL_LAYER_SIGMOID] = "Sigmoid",
                                                      [FL_LAYER_TANH] = "Tanh"};
    const char *output = FL_NODE(self->onnx, types[node->layer.kind], first_input(self, node));
    if (node->layer.kind == FL_LAYER_LEAKY_RELU || node->layer.kind == FL_LAYER_ELU)
        fl_onnx_set_number(self->onnx, "alpha", node->layer.slope);
    return output;
}

static const char *scale(const fl_translation *self, const fl_node *node) {
    return FL_NODE(self->onnx, "Mul", first_input(self, node), fl_onnx_number(self->onnx, node->layer.slope));
}

/* A tensor with a value for each channel, shaped to broadcast over the node's value. */
static const char *by_channel(const fl_translation *self, const fl_node *node, size_t index) {
    const fl_tensor *tensor = &self->graph->layout.tensors[node->first_tensor + index];
    return fl_onnx_tensor(self->onnx, tensor->name, FL_ONNX_FLOAT, fl_is_vector(node->shape) ? 1 : 3,
                          (int64_t[]){tensor->size, 1, 1}, self->weights + tensor->offset);
}

static const char *prelu(const fl_translation *self, const fl_node *node) {
    return FL_NODE(self->onnx, "PRelu", first_input(self, node), by_channel(self, node, 0));
}

static const char *batch_norm(const fl_translation *self, const fl_node *node) {
    const char *inputs[1 + FL_NORM_TENSORS] = {first_input(self, node)};
    for (size_t i = 0; i < FL_NORM_TENSORS; i++)
        inputs[1 + i] = fl_node_constant(self, node, i);
    const char *output = fl_onnx_node(self->onnx, "BatchNormalization", FL_COUNT(inputs), inputs);
    fl_onnx_set_number(self->onnx, "epsilon", node->layer.epsilon);
    return output;
}

/* The operator set has no group norm, so each group is taken for an instance's channel. */
static const char *group_norm(const fl_translation *self, const fl_node *node) {
    fl_onnx *onnx = self->onnx;
    const int64_t groups = node->layer.groups;
    float *values = fl_onnx_room(onnx, 2 * groups, sizeof *values);
    if (!values)
        return "";
    for (int64_t i = 0; i < groups; i++)
        values[i] = 1;
    const char *ones = fl_onnx_tensor(onnx, NULL, FL_ONNX_FLOAT, 1, &groups, values);
    const char *zeros = fl_onnx_tensor(onnx, NULL, FL_ONNX_FLOAT, 1, &groups, values + groups);
    const char *value = fl_onnx_reshape(onnx, first_input(self, node),
                                        FL_LIST(int64_t, 0, groups, fl_shape_size(node->shape) / groups));
    value = FL_NODE(onnx, "InstanceNormalization", value, ones, zeros);
    fl_onnx_set_number(onnx, "epsilon", node->layer.epsilon);
    value = reshape_to(self, value, node->shape);
    value = FL_NODE(onnx, "Mul", value, by_channel(self, node, FL_NORM_WEIGHT));
    return FL_NODE(onnx, "Add", value, by_channel(self, node, FL_NORM_BIAS));
}

static const char *elementwise(const fl_translation *self, const fl_node *node) {
    static const char *const types[] = {
        [FL_COMBINE_SUM] = "Add", [FL_COMBINE_PRODUCT] = "Mul", [FL_COMBINE_MAX] = "Max"};
    const char *value = first_input(self, node);
    for (size_t i = 1; i < node->input_count; i++)
        value = FL_NODE(self->onnx, types[node->layer.combination], value, self->values[node->inputs[i]]);
    return value;
}

static const char *concat(const fl_translation *self, const fl_node *node) {
    const char *inputs[FL_MAX_NODE_INPUTS] = {0};
    for (size_t i = 0; i < node->input_count; i++)
        inputs[i] = (fl_is_vector(node->shape) ? fl_input_as_vector : fl_input_as_image)(self, node, i);
    return fl_onnx_along(self->onnx, "Concat", 1 + node->layer.axis, node->input_count, inputs);
}

static const char *reshape(const fl_translation *self, const fl_node *node) {
    return reshape_to(self, first_input(self, node), node->shape);
}

static const char *slice(const fl_translation *self, const fl_node *node) {
    const fl_layer *layer = &node->layer;
    const int64_t bounds[] = {layer->first, layer->first + layer->outputs, 1 + layer->axis};
    const char *inputs[1 + FL_COUNT(bounds)] = {fl_input_as_image(self, node, 0)};
    for (size_t i = 0; i < FL_COUNT(bounds); i++)
        inputs[1 + i] = fl_onnx_integers(self->onnx, 1, &bounds[i]);
    return fl_image_as_value(self, node, fl_onnx_node(self->onnx, "Slice", FL_COUNT(inputs), inputs));
}

static const char *reduction(const fl_translation *self, const fl_node *node) {
    static const char *const types[] = {[FL_COMBINE_SUM] = "ReduceSum",
                                        [FL_COMBINE_MAX] = "ReduceMax",
                                        [FL_COMBINE_MEAN] = "ReduceMean",
                                        [FL_COMBINE_ABSOLUTE_SUM] = "ReduceL1",
                                        [FL_COMBINE_SQUARE_SUM] = "ReduceSumSquare"};
    fl_onnx *onnx = self->onnx;
    int64_t axes[FL_AXES];
    size_t count = 0;
    for (fl_axis axis = 0; axis < FL_AXES; axis++)
        if (node->layer.axes >> axis & 1)
            axes[count++] = 1 + axis;
    const char *type = types[node->layer.combination], *value = fl_input_as_image(self, node, 0);
    if (node->layer.combination == FL_COMBINE_SUM) { /* the only one whose axes are an input */
        value = FL_NODE(onnx, type, value, fl_onnx_integers(onnx, count, axes));
    } else {
        value = FL_NODE(onnx, type, value);
        fl_onnx_set_integers(onnx, "axes", count, axes);
    }
    return fl_image_as_value(self, node, value);
}

fl_translator *fl_translator_of(fl_layer_kind kind) {
    static fl_translator *const translators[FL_LAYER_COUNT] = {
        [FL_LAYER_CONVOLUTION] = fl_translate_convolution,
        [FL_LAYER_LINEAR] = linear,
        [FL_LAYER_MAX_POOL] = fl_translate_pool,
        [FL_LAYER_RELU] = pointwise,
        [FL_LAYER_DROPOUT] = first_input,
        [FL_LAYER_EMBEDDING] = embedding,
        [FL_LAYER_GRU] = fl_translate_recurrent,
        [FL_LAYER_SCORES] = linear,
        [FL_LAYER_BATCH_NORM] = batch_norm,
        [FL_LAYER_GROUP_NORM] = group_norm,
        [FL_LAYER_ADD] = elementwise,
        [FL_LAYER_AVERAGE_POOL] = fl_translate_pool,
        [FL_LAYER_LEAKY_RELU] = pointwise,
        [FL_LAYER_ELU] = pointwise,
        [FL_LAYER_PRELU] = prelu,
        [FL_LAYER_SIGMOID] = pointwise,
        [FL_LAYER_TANH] = pointwise,
        [FL_LAYER_LRN] = fl_translate_response_norm,
        [FL_LAYER_LSTM] = fl_translate_recurrent,
        [FL_LAYER_RNN] = fl_translate_recurrent,
        [FL_LAYER_CONCAT] = concat,
        [FL_LAYER_ELEMENTWISE] = elementwise,
        [FL_LAYER_RESHAPE] = reshape,
        [FL_LAYER_SLICE] = slice,
        [FL_LAYER_REDUCTION] = reduction,
        [FL_LAYER_SCALE] = scale,
    };
    return translators[kind];
}
