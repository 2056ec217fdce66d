/* The layers that slide a window. Runtimes differ over ceil_mode and auto_pad, so all padding is spelled out.
 */
#include "translation.h"

#include <math.h>

/* How far the last window reaches past the padding. */
static int64_t overhang(fl_travel travel, int64_t side, int64_t places) {
    return FL_MAX((places - 1) * travel.stride + travel.kernel - (travel.before + side + travel.after), 0);
}

static void set_window(fl_onnx *onnx, fl_travel down, fl_travel across) {
    fl_onnx_set_integers(onnx, "kernel_shape", FL_LIST(int64_t, down.kernel, across.kernel));
    fl_onnx_set_integers(onnx, "strides", FL_LIST(int64_t, down.stride, across.stride));
    fl_onnx_set_integers(onnx, "pads",
                         FL_LIST(int64_t, down.before, across.before, down.after, across.after));
}

const char *fl_translate_convolution(const fl_translation *self, const fl_node *node) {
    const char *inputs[3] = {fl_input_as_image(self, node, 0)};
    for (size_t i = 0; i < node->tensor_count; i++)
        inputs[1 + i] = fl_node_constant(self, node, i);
    const char *output = fl_onnx_node(self->onnx, "Conv", 1 + node->tensor_count, inputs);
    set_window(self->onnx, node->slide.down, node->slide.across);
    fl_onnx_set_integer(self->onnx, "group", FL_MAX(node->layer.groups, 1));
    return fl_image_as_value(self, node, output);
}

/* An overhang goes to ONNX as padding, where it would count in the last windows' divisors. */
static const char *discount_overhang(const fl_translation *self, const fl_node *node, const char *means,
                                     int64_t below, int64_t beside) {
    const int64_t height = node->shape.height, width = node->shape.width;
    const int64_t down = node->slide.down.kernel, across = node->slide.across.kernel;
    float *factors = fl_onnx_room(self->onnx, height * width, sizeof *factors);
    for (int64_t i = 0; factors && i < height * width; i++) {
        const int64_t cells =
            (down - (i / width + 1 == height ? below : 0)) * (across - (i % width + 1 == width ? beside : 0));
        factors[i] = (float)(down * across) / (float)cells;
    }
    return FL_NODE(self->onnx, "Mul", means,
                   fl_onnx_tensor(self->onnx, NULL, FL_ONNX_FLOAT, FL_LIST(int64_t, height, width), factors));
}

const char *fl_translate_pool(const fl_translation *self, const fl_node *node) {
    fl_onnx *onnx = self->onnx;
    const bool is_max = node->layer.kind == FL_LAYER_MAX_POOL;
    const char *value = fl_input_as_image(self, node, 0);
    if (node->layer.fit == FL_FIT_GLOBAL)
        return fl_image_as_value(self, node,
                                 FL_NODE(onnx, is_max ? "GlobalMaxPool" : "GlobalAveragePool", value));
    const fl_shape input = self->graph->nodes[node->inputs[0]].shape;
    fl_travel down = node->slide.down, across = node->slide.across;
    const bool counts_padding = !is_max && node->slide.counts_padding && down.before + across.before > 0;
    const int64_t below = overhang(down, input.height, node->shape.height);
    const int64_t beside = overhang(across, input.width, node->shape.width);
    down.after += below;
    across.after += beside;
    value = FL_NODE(onnx, is_max ? "MaxPool" : "AveragePool", value);
    set_window(onnx, down, across);
    if (counts_padding)
        fl_onnx_set_integer(onnx, "count_include_pad", 1);
    if (counts_padding && below + beside > 0)
        value = discount_overhang(self, node, value, below, beside);
    return fl_image_as_value(self, node, value);
}

static const char *lrn_within_channel(fl_onnx *onnx, fl_lrn lrn, const char *input) {
    const fl_travel side = {lrn.size, 1, lrn.size / 2, lrn.size / 2};
    const char *value = FL_NODE(onnx, "AveragePool", FL_NODE(onnx, "Mul", input, input));
    set_window(onnx, side, side);
    fl_onnx_set_integer(onnx, "count_include_pad", 1);
    value = FL_NODE(onnx, "Mul", value, fl_onnx_number(onnx, lrn.alpha));
    value = FL_NODE(onnx, "Add", value, fl_onnx_number(onnx, lrn.bias));
    value = FL_NODE(onnx, "Pow", value, fl_onnx_number(onnx, lrn.beta));
    return FL_NODE(onnx, "Div", input, value);
}

const char *fl_translate_response_norm(const fl_translation *self, const fl_node *node) {
    fl_onnx *onnx = self->onnx;
    const fl_lrn lrn = node->layer.lrn;
    const char *value = fl_input_as_image(self, node, 0);
    if ((float)lrn.alpha == 0 || (float)lrn.beta == 0) { /* which ONNX Runtime's LRN refuses */
        value = FL_NODE(onnx, "Mul", value, fl_onnx_number(onnx, pow(lrn.bias, -lrn.beta)));
    } else if (lrn.within_channel) {
        value = lrn_within_channel(onnx, lrn, value);
    } else {
        value = FL_NODE(onnx, "LRN", value);
        fl_onnx_set_integer(onnx, "size", lrn.size);
        fl_onnx_set_number(onnx, "alpha", lrn.alpha);
        fl_onnx_set_number(onnx, "beta", lrn.beta);
        fl_onnx_set_number(onnx, "bias", lrn.bias);
    }
    return fl_image_as_value(self, node, value);
}
