#include "nn/layers/normalisation.h"

#include "nn/layers/layer.h"

#include <inttypes.h>

static fl_status declare(fl_node *node, const fl_shape *inputs, fl_layout *layout, fl_error *error) {
    static const char *const names[FL_NORM_TENSORS] = {"weight", "bias", "running_mean", "running_var"};
    const bool by_group = node->layer.kind == FL_LAYER_GROUP_NORM;
    node->shape = inputs[0];
    node->layer.outputs = node->shape.channels;
    fl_layer *layer = &node->layer;
    if (!(layer->epsilon >= 0 && layer->epsilon <= 1 && layer->momentum >= 0 && layer->momentum <= 1))
        return FL_REJECT(error, "its epsilon and momentum must be above 0 and at most 1");
    layer->epsilon = layer->epsilon > 0 ? layer->epsilon : FL_NORM_EPSILON;
    layer->momentum = layer->momentum > 0 ? layer->momentum : FL_NORM_MOMENTUM;
    if (by_group && (node->layer.groups < 1 || node->shape.channels % node->layer.groups != 0))
        return FL_REJECT(error, "%" PRId64 " channels do not make %" PRId64 " equal groups",
                         node->shape.channels, node->layer.groups);
    for (int i = 0; i < (by_group ? FL_NORM_MEAN : FL_NORM_TENSORS); i++) {
        FL_TRY(fl_layer_add_tensor(node, names[i], 1, &node->shape.channels, layout, error));
        if (i >= FL_NORM_MEAN)
            layout->tensors[layout->count - 1].kind = FL_TENSOR_STATISTIC;
    }
    return FL_OK;
}

static void initialise(fl_layer_start start, const fl_tensor *tensors, size_t count, fl_random *random,
                       float *weights) {
    (void)random;
    for (size_t t = 0; t < count; t++) {
        const bool is_one = t == FL_NORM_VARIANCE || (t == FL_NORM_WEIGHT && start != FL_START_ZERO);
        for (int64_t i = 0; i < tensors[t].size; i++)
            weights[tensors[t].offset + i] = is_one ? 1 : 0;
    }
}

const fl_layer_type fl_batch_norm_layer = {
    .input_count = 1, .declare = declare, .measure = fl_layer_keep_size, .initialise = initialise};
const fl_layer_type fl_group_norm_layer = {
    .input_count = 1, .declare = declare, .measure = fl_layer_keep_size, .initialise = initialise};
