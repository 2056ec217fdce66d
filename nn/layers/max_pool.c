/* torch.nn.MaxPool2d. Its padding never wins, and rows and columns that fill no window are dropped. */
#include "nn/layers/layer.h"

static fl_status declare(fl_node *node, const fl_shape *inputs, fl_layout *layout, fl_error *error) {
    (void)layout;
    if (node->layer.window.padding > node->layer.window.kernel / 2)
        return FL_REJECT(error, "max-pooling is padded by at most half its kernel");
    node->shape.channels = inputs[0].channels;
    return fl_layer_slide_window(&node->layer, inputs, &node->shape, error);
}

const fl_layer_type fl_max_pool_layer = {
    .input_count = 1, .declare = declare, .measure = fl_layer_slide_window};
