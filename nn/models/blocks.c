#include "nn/models/models.h"

#include "base/text.h"

/* Appends a layer named "<owner>.<suffix>". */
static fl_status add_follower(fl_graph *graph, const char *owner, const char *suffix, fl_layer layer,
                              fl_error *error) {
    char name[FL_MAX_NODE_NAME + 1];
    fl_format(name, sizeof name, "%s.%s", owner, suffix);
    return fl_graph_append(graph, name, layer, error);
}

fl_status fl_model_add_convolution(fl_graph *graph, const char *name, int64_t channels, int64_t kernel,
                                   int64_t padding, int64_t pool, fl_error *error) {
    const fl_layer convolution = {
        .kind = FL_LAYER_CONVOLUTION, .outputs = channels, .window = {kernel, 1, padding}};
    const fl_layer max_pool = {.kind = FL_LAYER_MAX_POOL, .window = {pool, pool, 0}};
    FL_TRY(fl_graph_append(graph, name, convolution, error));
    FL_TRY(add_follower(graph, name, "relu", (fl_layer){.kind = FL_LAYER_RELU}, error));
    return pool == 1 ? FL_OK : add_follower(graph, name, "pool", max_pool, error);
}

fl_status fl_model_add_dropout(fl_graph *graph, double fraction, fl_error *error) {
    const fl_layer dropout = {.kind = FL_LAYER_DROPOUT, .fraction = fraction};
    return fraction == 0 ? FL_OK
                         : add_follower(graph, fl_graph_output(graph)->name, "dropout", dropout, error);
}

fl_status fl_model_add_linear(fl_graph *graph, const char *name, int64_t features, fl_error *error) {
    return fl_graph_append(graph, name, (fl_layer){.kind = FL_LAYER_LINEAR, .outputs = features}, error);
}

fl_status fl_model_add_hidden(fl_graph *graph, const char *name, int64_t features, fl_error *error) {
    FL_TRY(fl_model_add_linear(graph, name, features, error));
    return add_follower(graph, name, "relu", (fl_layer){.kind = FL_LAYER_RELU}, error);
}
