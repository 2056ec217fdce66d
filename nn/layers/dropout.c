/* torch.nn.Dropout. */
#include "nn/layers/layer.h"

static fl_status declare(fl_node *node, const fl_shape *inputs, fl_layout *layout, fl_error *error) {
    (void)layout;
    if (!(node->layer.fraction >= 0 && node->layer.fraction < 1))
        return FL_REJECT(error, "the fraction dropped must be at least 0 and below 1");
    node->shape = inputs[0];
    return FL_OK;
}

const fl_layer_type fl_dropout_layer = {.input_count = 1, .declare = declare, .measure = fl_layer_keep_size};
