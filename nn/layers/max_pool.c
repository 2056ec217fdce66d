/* torch.nn.MaxPool2d without padding. Rows and columns that fill no window are dropped. */
#include "nn/layers/layer.h"

static fl_status declare(fl_node *node, const fl_shape *inputs, fl_layout *layout, fl_error *error) {
    (void)layout;
    if (node->layer.window.padding != 0)
        return FL_REJECT(error, "max-pooling takes no padding");
    node->shape.channels = inputs[0].channels;
    return fl_layer_slide_window(node, inputs[0], error);
}

const fl_layer_type fl_max_pool_layer = {.input_count = 1, .declare = declare};
