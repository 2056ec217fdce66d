/* The layers that join, cut, reshape and reduce rows. */
#include "nn/layers/layer.h"

#include <inttypes.h>

static const char *const axis_names[FL_AXES] = {"channels", "height", "width"};

static fl_shape with_side(fl_shape shape, fl_axis axis, int64_t side) {
    *(axis == FL_AXIS_CHANNELS ? &shape.channels
      : axis == FL_AXIS_HEIGHT ? &shape.height
                               : &shape.width) = side;
    return shape;
}

static bool are_equal(fl_shape a, fl_shape b) {
    return a.channels == b.channels && a.height == b.height && a.width == b.width;
}

static fl_status check_axis(fl_axis axis, fl_error *error) {
    return (unsigned)axis < FL_AXES ? FL_OK : FL_REJECT(error, "its axis must be channels, height or width");
}

static fl_status declare_concat(fl_node *node, const fl_shape *inputs, fl_layout *layout, fl_error *error) {
    (void)layout;
    const fl_axis axis = node->layer.axis;
    FL_TRY(check_axis(axis, error));
    int64_t side = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        if (!are_equal(with_side(inputs[i], axis, 1), with_side(inputs[0], axis, 1)))
            return FL_REJECT(error, "%s cannot be joined to %s: they may differ only in %s",
                             fl_shape_words(inputs[i]).text, fl_shape_words(inputs[0]).text,
                             axis_names[axis]);
        side += fl_shape_side(inputs[i], axis);
    }
    node->shape = with_side(inputs[0], axis, side);
    return FL_OK;
}

static fl_status declare_elementwise(fl_node *node, const fl_shape *inputs, fl_layout *layout,
                                     fl_error *error) {
    (void)layout;
    if ((unsigned)node->layer.combination > FL_COMBINE_MAX)
        return FL_REJECT(error, "it can take a sum, a product or a maximum");
    for (size_t i = 1; i < node->input_count; i++)
        if (!are_equal(inputs[i], inputs[0]))
            return FL_REJECT(error, "%s cannot be combined with %s: its inputs must have one shape",
                             fl_shape_words(inputs[i]).text, fl_shape_words(inputs[0]).text);
    if (node->layer.combination == FL_COMBINE_SUM && node->input_count == 2)
        node->layer.kind = FL_LAYER_ADD;
    node->shape = inputs[0];
    return FL_OK;
}

static fl_status declare_reshape(fl_node *node, const fl_shape *inputs, fl_layout *layout, fl_error *error) {
    (void)layout;
    const int64_t size = fl_shape_size(inputs[0]);
    int64_t rest = size;
    fl_axis open = FL_AXES;
    for (fl_axis axis = 0; axis < FL_AXES; axis++) {
        const int64_t side = fl_shape_side(node->layer.shape, axis);
        if (side == -1 && open == FL_AXES)
            open = axis;
        else
            rest = side > 0 && rest % side == 0 ? rest / side : 0;
    }
    if (open == FL_AXES ? rest != 1 : rest == 0)
        return FL_REJECT(error, "%s, which is %" PRId64 " values, cannot be reshaped to %s",
                         fl_shape_words(inputs[0]).text, size, fl_shape_words(node->layer.shape).text);
    node->shape = open == FL_AXES ? node->layer.shape : with_side(node->layer.shape, open, rest);
    return FL_OK;
}

static fl_status declare_slice(fl_node *node, const fl_shape *inputs, fl_layout *layout, fl_error *error) {
    (void)layout;
    const fl_layer *layer = &node->layer;
    FL_TRY(check_axis(layer->axis, error));
    node->shape = with_side(inputs[0], layer->axis, layer->outputs);
    if (layer->first < 0 || layer->outputs < 1 ||
        layer->outputs > fl_shape_side(inputs[0], layer->axis) - layer->first)
        return FL_REJECT(error, "%s cannot be cut from %s, starting at %" PRId64 " of its %s",
                         fl_shape_words(node->shape).text, fl_shape_words(inputs[0]).text, layer->first,
                         axis_names[layer->axis]);
    return FL_OK;
}

static fl_status declare_reduction(fl_node *node, const fl_shape *inputs, fl_layout *layout,
                                   fl_error *error) {
    (void)layout;
    const fl_layer *layer = &node->layer;
    if ((unsigned)layer->combination > FL_COMBINE_SQUARE_SUM || layer->combination == FL_COMBINE_PRODUCT)
        return FL_REJECT(error, "it can take a sum, a mean, a maximum, or a sum of sizes or of squares");
    if (layer->axes == 0 || layer->axes >> FL_AXES)
        return FL_REJECT(error, "it must reduce one or more of channels, height and width");
    node->shape = inputs[0];
    for (fl_axis axis = 0; axis < FL_AXES; axis++)
        if (layer->axes >> axis & 1)
            node->shape = with_side(node->shape, axis, 1);
    return FL_OK;
}

const fl_layer_type fl_concat_layer = {.input_count = 2, .or_more = true, .declare = declare_concat};
const fl_layer_type fl_elementwise_layer = {
    .input_count = 2, .or_more = true, .declare = declare_elementwise};
const fl_layer_type fl_reshape_layer = {.input_count = 1, .declare = declare_reshape};
const fl_layer_type fl_slice_layer = {.input_count = 1, .declare = declare_slice};
const fl_layer_type fl_reduction_layer = {.input_count = 1, .declare = declare_reduction};
