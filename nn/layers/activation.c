/* The layers that map each value to one: ReLU and its kin, sigmoid, tanh, and LRN. */
#include "nn/layers/layer.h"

#include <float.h>
#include <math.h>

enum { MAX_LRN_SIZE = 255 };
#define PRELU_START 0.25F

static fl_status declare(fl_node *node, const fl_shape *inputs, fl_layout *layout, fl_error *error) {
    (void)layout;
    if (!(fabs(node->layer.slope) <= FLT_MAX))
        return FL_REJECT(error, "its slope must be finite");
    node->shape = inputs[0];
    return FL_OK;
}

static fl_status declare_prelu(fl_node *node, const fl_shape *inputs, fl_layout *layout, fl_error *error) {
    node->shape = inputs[0];
    node->layer.outputs = node->layer.shared ? 1 : node->shape.channels;
    node->layer.unbiased = true;
    return fl_layer_add_tensor(node, "weight", 1, &node->layer.outputs, layout, error);
}

static void initialise_prelu(fl_layer_start start, const fl_tensor *tensors, size_t count, fl_random *random,
                             float *weights) {
    (void)start, (void)count, (void)random;
    for (int64_t i = 0; i < tensors->size; i++)
        weights[tensors->offset + i] = PRELU_START;
}

static fl_status declare_lrn(fl_node *node, const fl_shape *inputs, fl_layout *layout, fl_error *error) {
    const fl_lrn lrn = node->layer.lrn;
    if (lrn.size < 1 || lrn.size > MAX_LRN_SIZE || lrn.size % 2 == 0)
        return FL_REJECT(error, "its size must be odd, and from 1 to %d", MAX_LRN_SIZE);
    if (!(lrn.alpha >= 0 && lrn.alpha <= FLT_MAX && lrn.beta >= 0 && lrn.beta <= FLT_MAX))
        return FL_REJECT(error, "its alpha and beta must be finite and at least 0");
    if (!(lrn.bias >= FLT_MIN && lrn.bias <= FLT_MAX))
        return FL_REJECT(error, "its bias must be finite and above 0");
    return declare(node, inputs, layout, error);
}

const fl_layer_type fl_relu_layer = {.input_count = 1, .declare = declare, .measure = fl_layer_keep_size};
const fl_layer_type fl_activation_layer = {.input_count = 1, .declare = declare};
const fl_layer_type fl_prelu_layer = {
    .input_count = 1, .declare = declare_prelu, .initialise = initialise_prelu};
const fl_layer_type fl_lrn_layer = {.input_count = 1, .declare = declare_lrn};
