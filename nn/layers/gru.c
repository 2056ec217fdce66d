#include "nn/layers/gru.h"

#include "base/text.h"
#include "nn/layers/layer.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* The levels of a stack are one module in PyTorch, so a node's tensors are named after what precedes the
 * first dot of its name: "gru.1" at level 1 has "gru.weight_ih_l1". */
static fl_status declare(fl_node *node, const fl_shape *inputs, fl_layout *layout, fl_error *error) {
    static const char *const kinds[] = {"weight_ih", "weight_hh", "bias_ih", "bias_hh"};
    const int64_t size = node->layer.outputs;
    if (size < 1 || size > FL_MAX_SAMPLE_VALUES)
        return FL_REJECT(error, "its state must have 1 to %d values", FL_MAX_SAMPLE_VALUES);
    node->shape = (fl_shape){size, 1, 1};
    for (size_t i = 0; i < FL_COUNT(kinds); i++) {
        const int64_t shape[] = {FL_GATES * size, i == FL_FROM_INPUT ? fl_shape_size(inputs[0]) : size};
        char name[FL_MAX_TENSOR_NAME + 1];
        fl_format(name, sizeof name, "%.*s.%s_l%" PRId64, (int)strcspn(node->name, "."), node->name, kinds[i],
                  node->layer.level);
        FL_TRY(fl_layout_add(layout, name, i < FL_GRU_SOURCES ? 2 : 1, shape, error));
    }
    return FL_OK;
}

/* PyTorch's default. */
static void initialise(fl_start start, const fl_tensor *tensors, size_t count, fl_random *random,
                       float *weights) {
    (void)start;
    fl_layer_fill_uniform(tensors, count, 1 / sqrt((double)tensors[FL_FROM_STATE].shape[1]), random, weights);
}

const fl_layer_type fl_gru_layer = {
    .input_count = 1, .home = FL_IN_SESSIONS, .declare = declare, .initialise = initialise};
