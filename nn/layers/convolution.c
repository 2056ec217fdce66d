/* torch.nn.Conv2d with a square kernel and zero padding. */
#include "nn/layers/layer.h"

static fl_status declare(fl_node *node, const fl_shape *inputs, fl_layout *layout, fl_error *error) {
    FL_TRY(fl_layer_slide_window(&node->layer, inputs, &node->shape, error));
    node->shape.channels = node->layer.outputs;
    const int64_t kernel = node->layer.window.kernel;
    const int64_t shape[] = {node->layer.outputs, inputs[0].channels, kernel, kernel};
    if (node->layer.borrows)
        return FL_OK;
    if (node->layer.unbiased)
        return fl_layer_add_tensor(node, "weight", 4, shape, layout, error);
    return fl_layer_add_weight_and_bias(node, 4, shape, layout, error);
}

const fl_layer_type fl_convolution_layer = {.input_count = 1,
                                            .declare = declare,
                                            .measure = fl_layer_slide_window,
                                            .initialise = fl_layer_initialise};
