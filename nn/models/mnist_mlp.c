/* The FedAvg paper's perceptron with two hidden layers. */
#include "nn/models/models.h"

enum { HIDDEN };

static fl_status build(fl_graph *graph, const fl_model_value *values, int64_t classes, fl_error *error) {
    FL_TRY(fl_model_add_hidden(graph, "fc1", values[HIDDEN].whole, error));
    FL_TRY(fl_model_add_hidden(graph, "fc2", values[HIDDEN].whole, error));
    return fl_model_add_linear(graph, "fc3", classes, error);
}

const fl_model_type fl_mnist_mlp_model = {
    .name = "mnist_mlp",
    .options = {[HIDDEN] = {"hidden", FL_RANGE_SIZE, 200, 1000000}},
    .build = build,
};
