/* The convolutional network of the FedAvg paper. */
#include "nn/models/models.h"

enum { CHANNELS1, CHANNELS2, KERNEL, POOL, HIDDEN };

static fl_status build(fl_graph *graph, const fl_model_value *values, int64_t classes, fl_error *error) {
    const int64_t kernel = values[KERNEL].whole, padding = kernel / 2;
    FL_TRY(fl_model_add_convolution(graph, "conv1", values[CHANNELS1].whole, kernel, padding,
                                    values[POOL].whole, error));
    FL_TRY(fl_model_add_convolution(graph, "conv2", values[CHANNELS2].whole, kernel, padding,
                                    values[POOL].whole, error));
    FL_TRY(fl_model_add_hidden(graph, "fc1", values[HIDDEN].whole, error));
    return fl_model_add_linear(graph, "fc2", classes, error);
}

const fl_model_type fl_mnist_cnn_model = {
    .name = "mnist_cnn",
    .options = {[CHANNELS1] = {"channels1", FL_RANGE_SIZE, 32, 4096},
                [CHANNELS2] = {"channels2", FL_RANGE_SIZE, 64, 4096},
                [KERNEL] = {"kernel", FL_RANGE_SIZE, 5, 15},
                [POOL] = {"pool", FL_RANGE_SIZE, 2, 8},
                [HIDDEN] = {"hidden", FL_RANGE_SIZE, 512, 1000000}},
    .build = build,
};
