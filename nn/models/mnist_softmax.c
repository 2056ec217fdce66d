/* Multinomial logistic regression. */
#include "nn/models/models.h"

static fl_status build(fl_graph *graph, const fl_model_value *values, int64_t classes, fl_error *error) {
    (void)values;
    return fl_model_add_linear(graph, "fc1", classes, error);
}

const fl_model_type fl_mnist_softmax_model = {.name = "mnist_softmax", .build = build};
