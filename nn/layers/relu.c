/* torch.nn.ReLU. */
#include "nn/layers/layer.h"

static fl_status declare(fl_node *node, const fl_shape *inputs, fl_layout *layout, fl_error *error) {
    (void)layout;
    (void)error;
    node->shape = inputs[0];
    return FL_OK;
}

const fl_layer_type fl_relu_layer = {.input_count = 1, .declare = declare, .measure = fl_layer_keep_size};
