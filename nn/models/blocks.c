#include "nn/models/models.h"

#include "base/text.h"

fl_status fl_model_add(fl_graph *graph, fl_layer layer, const size_t *inputs, size_t input_count,
                       fl_error *error, const char *name, ...) {
    char formatted[FL_MAX_NODE_NAME + 1];
    va_list arguments;
    va_start(arguments, name);
    fl_vformat(formatted, sizeof formatted, name, arguments);
    va_end(arguments);
    const char *names[FL_MAX_NODE_INPUTS] = {0};
    for (size_t i = 0; i < input_count; i++)
        names[i] = graph->nodes[inputs[i]].name;
    return fl_graph_add(graph, formatted, layer, names, input_count, error);
}

/* Appends a layer named "<owner>.<suffix>". */
static fl_status add_follower(fl_graph *graph, const char *owner, const char *suffix, fl_layer layer,
                              fl_error *error) {
    char name[FL_MAX_NODE_NAME + 1];
    fl_format(name, sizeof name, "%s.%s", owner, suffix);
    return fl_graph_append(graph, name, layer, error);
}

fl_status fl_model_add_relu(fl_graph *graph, fl_error *error) {
    return add_follower(graph, fl_graph_output(graph)->name, "relu", (fl_layer){.kind = FL_LAYER_RELU},
                        error);
}

fl_status fl_model_add_convolution(fl_graph *graph, const char *name, int64_t channels, int64_t kernel,
                                   int64_t padding, int64_t pool, fl_error *error) {
    const fl_layer convolution = {
        .kind = FL_LAYER_CONVOLUTION, .outputs = channels, .window = {kernel, 1, padding}};
    const fl_layer max_pool = {.kind = FL_LAYER_MAX_POOL, .window = {pool, pool, 0}};
    FL_TRY(fl_graph_append(graph, name, convolution, error));
    FL_TRY(fl_model_add_relu(graph, error));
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
    return fl_model_add_relu(graph, error);
}
