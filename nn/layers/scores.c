/* torch.nn.Linear with an output for each item, together with its softmax cross-entropy. */
#include "nn/layers/layer.h"
#include "nn/sampler.h"

#include <inttypes.h>
#include <string.h>

static fl_status declare(fl_node *node, const fl_shape *inputs, fl_layout *layout, fl_error *error) {
    fl_layer *layer = &node->layer;
    const int64_t *embedding = layout->tensors[FL_EMBEDDING_TENSOR].shape;
    const int64_t shape[] = {layer->outputs, fl_shape_size(inputs[0])};
    if (shape[0] != embedding[0])
        return FL_REJECT(error, "it must score the embedding's %" PRId64 " items", embedding[0]);
    if (layer->unbiased)
        return FL_REJECT(error, "scores always have a bias");
    if (layer->negatives < 0 || layer->negatives > FL_MAX_NEGATIVES)
        return FL_REJECT(error, "it can draw 0 to %d negatives", FL_MAX_NEGATIVES);
    layer->negatives = FL_MIN(layer->negatives, layer->outputs);
    node->shape = (fl_shape){layer->outputs, 1, 1};
    if (!layer->tied)
        return fl_layer_add_weight_and_bias(node, 2, shape, layout, error);
    if (shape[1] != embedding[1])
        return FL_REJECT(error,
                         "tied weights need the embedding and the hidden state to have one size, not %" PRId64
                         " and %" PRId64,
                         embedding[1], shape[1]);
    return fl_layer_add_tensor(node, "bias", 1, shape, layout, error);
}

/* The bias starts at zero, which favours no item. */
static void initialise(fl_layer_start start, const fl_tensor *tensors, size_t count, fl_random *random,
                       float *weights) {
    const fl_tensor *bias = &tensors[count - 1];
    if (count > 1)
        fl_layer_initialise(start, tensors, 1, random, weights);
    memset(weights + bias->offset, 0, (size_t)bias->size * sizeof *weights);
}

const fl_layer_type fl_scores_layer = {
    .input_count = 1, .home = FL_IN_SESSIONS, .declare = declare, .initialise = initialise};
