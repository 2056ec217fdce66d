#include "nn/layers/recurrent.h"

#include "base/text.h"
#include "nn/layers/layer.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

/* The levels of a stack are one module in PyTorch, so a node's tensors are named after what precedes the
 * last dot of its name: "gru.1" at level 1 has "gru.weight_ih_l1". */
static fl_status declare(fl_node *node, const fl_shape *inputs, fl_layout *layout, fl_error *error) {
    static const char *const kinds[] = {"weight_ih", "weight_hh", "bias_ih", "bias_hh"};
    const int64_t size = node->layer.outputs;
    if (size < 1 || size > FL_MAX_SAMPLE_VALUES)
        return FL_REJECT(error, "its state must have 1 to %d values", FL_MAX_SAMPLE_VALUES);
    if (node->layer.unbiased)
        return FL_REJECT(error, "a recurrent layer always has a bias");
    if (!(fabs(node->layer.forget_bias) <= FLT_MAX))
        return FL_REJECT(error, "its forget bias must be finite");
    node->shape = node->layer.last_step ? (fl_shape){size, 1, 1} : (fl_shape){1, inputs[0].height, size};
    const char *dot = strrchr(node->name, '.');
    const int stem = (int)(dot ? (size_t)(dot - node->name) : strlen(node->name));
    for (size_t i = 0; i < FL_COUNT(kinds) - node->layer.one_bias; i++) {
        const int64_t shape[] = {fl_recurrent_gates(node->layer.kind) * size,
                                 i == FL_FROM_INPUT ? inputs[0].channels * inputs[0].width : size};
        char name[FL_MAX_TENSOR_NAME + 1];
        fl_format(name, sizeof name, "%.*s.%s_l%" PRId64, stem, node->name, kinds[i], node->layer.level);
        FL_TRY(fl_layout_add(layout, name, i < FL_GRU_SOURCES ? 2 : 1, shape, error));
    }
    return FL_OK;
}

/* PyTorch's default. */
static void initialise(fl_layer_start start, const fl_tensor *tensors, size_t count, fl_random *random,
                       float *weights) {
    (void)start;
    fl_layer_fill_uniform(tensors, count, 1 / sqrt((double)tensors[FL_FROM_STATE].shape[1]), random, weights);
}

const fl_layer_type fl_recurrent_layer = {.input_count = 1, .declare = declare, .initialise = initialise};
