/* The convolutional network of the FedAvg paper. */
#include "nn/models/models.h"

enum { CHANNELS1, CHANNELS2, KERNEL, POOL, HIDDEN };

static fl_status build(fl_graph *graph, const int64_t *sizes, int64_t classes, fl_error *error) {
    const int64_t kernel = sizes[KERNEL], padding = kernel / 2;
    FL_TRY(fl_model_add_convolution(graph, "conv1", sizes[CHANNELS1], kernel, padding, sizes[POOL], error));
    FL_TRY(fl_model_add_convolution(graph, "conv2", sizes[CHANNELS2], kernel, padding, sizes[POOL], error));
    FL_TRY(fl_model_add_hidden(graph, "fc1", sizes[HIDDEN], error));
    return fl_model_add_linear(graph, "fc2", classes, error);
}

const fl_model_type fl_mnist_cnn_model = {
    .name = "mnist_cnn",
    .options = {[CHANNELS1] = {"channels1", 32, 4096},
                [CHANNELS2] = {"channels2", 64, 4096},
                [KERNEL] = {"kernel", 5, 15},
                [POOL] = {"pool", 2, 8},
                [HIDDEN] = {"hidden", 512, 1000000}},
    .build = build,
};
