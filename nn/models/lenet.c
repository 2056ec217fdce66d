/* A small LeNet: two convolutions without padding, and one linear layer. */
#include "nn/models/models.h"

enum { CHANNELS1, CHANNELS2, KERNEL, POOL };

static fl_status build(fl_graph *graph, const fl_model_value *values, int64_t classes, fl_error *error) {
    FL_TRY(fl_model_add_convolution(graph, "conv1", values[CHANNELS1].whole, values[KERNEL].whole, 0,
                                    values[POOL].whole, error));
    FL_TRY(fl_model_add_convolution(graph, "conv2", values[CHANNELS2].whole, values[KERNEL].whole, 0,
                                    values[POOL].whole, error));
    return fl_model_add_linear(graph, "fc1", classes, error);
}

const fl_model_type fl_lenet_model = {
    .name = "lenet",
    .options = {[CHANNELS1] = {"channels1", FL_RANGE_SIZE, 20, 4096},
                [CHANNELS2] = {"channels2", FL_RANGE_SIZE, 50, 4096},
                [KERNEL] = {"kernel", FL_RANGE_SIZE, 5, 15},
                [POOL] = {"pool", FL_RANGE_SIZE, 2, 8}},
    .build = build,
};
