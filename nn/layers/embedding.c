/* torch.nn.Embedding, in which an unknown item is all zeros. */
#include "nn/layers/layer.h"

static fl_status declare(fl_node *node, const fl_shape *inputs, fl_layout *layout, fl_error *error) {
    if (node->layer.items < 1 || node->layer.items > FL_MAX_SAMPLE_VALUES)
        return FL_REJECT(error, "it must have 1 to %d items", FL_MAX_SAMPLE_VALUES);
    if (node->layer.outputs < 1 || node->layer.outputs > FL_MAX_SAMPLE_VALUES)
        return FL_REJECT(error, "it needs at least one output, and at most %d", FL_MAX_SAMPLE_VALUES);
    node->shape = (fl_shape){inputs[0].channels * node->layer.outputs, 1, 1};
    const int64_t shape[] = {node->layer.items, node->layer.outputs};
    return fl_layer_add_tensor(node, "weight", 2, shape, layout, error);
}

/* It starts as a linear layer's weight would. PyTorch's N(0, 1) gives tied scores a spread that training has
 * to undo. */
const fl_layer_type fl_embedding_layer = {
    .input_count = 1, .home = FL_WITH_ITEMS, .declare = declare, .initialise = fl_layer_initialise};
