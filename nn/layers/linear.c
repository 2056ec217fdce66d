/* torch.nn.Linear over the input flattened in channel, height, width order. */
#include "nn/layers/layer.h"

static fl_status declare(fl_node *node, const fl_shape *inputs, fl_layout *layout, fl_error *error) {
    node->shape = (fl_shape){node->layer.outputs, 1, 1};
    const int64_t shape[] = {node->layer.outputs, fl_shape_size(inputs[0])};
    return fl_layer_add_weight_and_bias(node, 2, shape, layout, error);
}

const fl_layer_type fl_linear_layer = {
    .input_count = 1, .declare = declare, .initialise = fl_layer_initialise};
