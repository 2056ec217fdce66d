#include "nn/layers/layer.h"

#include "base/text.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define SMALL_DEVIATION 0.01

fl_shape_text fl_shape_words(fl_shape shape) {
    fl_shape_text words;
    fl_format(words.text, sizeof words.text, "%" PRId64 "x%" PRId64 "x%" PRId64, shape.channels, shape.height,
              shape.width);
    return words;
}

fl_status fl_layer_keep_size(const fl_layer *layer, const fl_shape *inputs, fl_shape *output,
                             fl_error *error) {
    (void)layer;
    (void)error;
    output->height = inputs[0].height;
    output->width = inputs[0].width;
    return FL_OK;
}

fl_status fl_layer_add_tensor(const fl_node *node, const char *suffix, int rank, const int64_t *shape,
                              fl_layout *layout, fl_error *error) {
    if (node->layer.outputs < 1)
        return FL_REJECT(error, "it needs at least one output");
    char name[FL_MAX_TENSOR_NAME + 1];
    fl_format(name, sizeof name, "%s.%s", node->name, suffix);
    return fl_layout_add(layout, name, rank, shape, error);
}

fl_status fl_layer_add_weight_and_bias(const fl_node *node, int rank, const int64_t *shape, fl_layout *layout,
                                       fl_error *error) {
    FL_TRY(fl_layer_add_tensor(node, "weight", rank, shape, layout, error));
    return node->layer.unbiased ? FL_OK : fl_layer_add_tensor(node, "bias", 1, shape, layout, error);
}

void fl_layer_fill_uniform(const fl_tensor *tensors, size_t count, double bound, fl_random *random,
                           float *weights) {
    const fl_tensor *last = &tensors[count - 1];
    for (int64_t i = tensors->offset; i < last->offset + last->size; i++)
        weights[i] = (float)((2 * fl_random_uniform(random) - 1) * bound);
}

static void fill_normal(const fl_tensor *tensor, double deviation, fl_random *random, float *weights) {
    for (int64_t i = tensor->offset; i < tensor->offset + tensor->size; i++)
        weights[i] = (float)(fl_random_normal(random) * deviation);
}

void fl_layer_initialise(fl_layer_start start, const fl_tensor *tensors, size_t count, fl_random *random,
                         float *weights) {
    const double fan_in = (double)tensors->size / (double)tensors->shape[0];
    const double fan_out = (double)tensors->size / (double)tensors->shape[1];
    if (start == FL_START_STANDARD) {
        fl_layer_fill_uniform(tensors, count, 1 / sqrt(fan_in), random, weights);
        return;
    }
    for (size_t i = 0; i < count; i++)
        memset(weights + tensors[i].offset, 0, (size_t)tensors[i].size * sizeof *weights);
    if (start == FL_START_FAN_IN)
        fl_layer_fill_uniform(tensors, 1, sqrt(3 / fan_in), random, weights);
    else if (start != FL_START_ZERO)
        fill_normal(tensors, start == FL_START_SMALL ? SMALL_DEVIATION : sqrt(2 / fan_out), random, weights);
}
