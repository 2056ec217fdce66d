/* torch.nn.MaxPool2d and AvgPool2d. */
#include "nn/layers/layer.h"

static fl_status declare(fl_node *node, const fl_shape *inputs, fl_layout *layout, fl_error *error) {
    (void)layout;
    const fl_layer *layer = &node->layer;
    if (layer->window.padding > layer->window.kernel / 2 || layer->across.padding > layer->across.kernel / 2)
        return FL_REJECT(error, "%s is padded by at most half its kernel",
                         layer->kind == FL_LAYER_MAX_POOL ? "max-pooling" : "average pooling");
    node->shape.channels = inputs[0].channels;
    return fl_layer_declare_window(node, inputs[0], error);
}

const fl_layer_type fl_max_pool_layer = {
    .input_count = 1, .declare = declare, .measure = fl_layer_slide_window};
const fl_layer_type fl_average_pool_layer = {.input_count = 1, .declare = declare};
