/* The sum of two nodes: of one shape, or with the second enlarged as nn/detection/targets.h says. */
#include "nn/layers/layer.h"

static fl_status measure(const fl_layer *layer, const fl_shape *inputs, fl_shape *output, fl_error *error) {
    const fl_shape a = inputs[0], b = inputs[1];
    const bool fits = layer->kind == FL_LAYER_ADD ? b.height == a.height && b.width == a.width
                                                  : b.height <= a.height && b.width <= a.width;
    if (!fits || a.channels != b.channels)
        return FL_REJECT(error, "%s cannot be added to %s", fl_shape_words(b).text, fl_shape_words(a).text);
    *output = a;
    return FL_OK;
}

static fl_status declare(fl_node *node, const fl_shape *inputs, fl_layout *layout, fl_error *error) {
    (void)layout;
    return measure(&node->layer, inputs, &node->shape, error);
}

const fl_layer_type fl_add_layer = {.input_count = 2, .declare = declare, .measure = measure};
const fl_layer_type fl_upsample_add_layer = {
    .input_count = 2, .home = FL_IN_PICTURES, .declare = declare, .measure = measure};
