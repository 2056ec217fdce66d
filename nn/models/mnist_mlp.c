/* The FedAvg paper's perceptron with two hidden layers. */
#include "nn/models/models.h"

enum { HIDDEN };

static fl_status build(fl_graph *graph, const int64_t *sizes, int64_t classes, fl_error *error) {
    FL_TRY(fl_model_add_hidden(graph, "fc1", sizes[HIDDEN], error));
    FL_TRY(fl_model_add_hidden(graph, "fc2", sizes[HIDDEN], error));
    return fl_model_add_linear(graph, "fc3", classes, error);
}

const fl_model_type fl_mnist_mlp_model = {
    .name = "mnist_mlp",
    .options = {[HIDDEN] = {"hidden", 200, 1000000}},
    .build = build,
};
