/* A small LeNet: two convolutions without padding, and one linear layer. */
#include "nn/models/models.h"

enum { CHANNELS1, CHANNELS2, KERNEL, POOL };

static fl_status build(fl_graph *graph, const int64_t *sizes, int64_t classes, fl_error *error) {
    FL_TRY(fl_model_add_convolution(graph, "conv1", sizes[CHANNELS1], sizes[KERNEL], 0, sizes[POOL], error));
    FL_TRY(fl_model_add_convolution(graph, "conv2", sizes[CHANNELS2], sizes[KERNEL], 0, sizes[POOL], error));
    return fl_model_add_linear(graph, "fc1", classes, error);
}

const fl_model_type fl_lenet_model = {
    .name = "lenet",
    .options = {[CHANNELS1] = {"channels1", 20, 4096},
                [CHANNELS2] = {"channels2", 50, 4096},
                [KERNEL] = {"kernel", 5, 15},
                [POOL] = {"pool", 2, 8}},
    .build = build,
};
