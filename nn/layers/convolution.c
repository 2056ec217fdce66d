/* torch.nn.Conv2d with a square kernel, zero padding and a bias. */
#include "nn/layers/layer.h"

static fl_status declare(fl_node *node, const fl_shape *inputs, fl_layout *layout, fl_error *error) {
    FL_TRY(fl_layer_slide_window(node, inputs[0], error));
    node->shape.channels = node->layer.outputs;
    const int64_t kernel = node->layer.window.kernel;
    const int64_t shape[] = {node->layer.outputs, inputs[0].channels, kernel, kernel};
    return fl_layer_add_weight_and_bias(node, 4, shape, layout, error);
}

const fl_layer_type fl_convolution_layer = {
    .input_count = 1, .declare = declare, .initialise = fl_layer_initialise_uniform};
