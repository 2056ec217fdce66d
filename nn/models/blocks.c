#include "nn/models/models.h"

#include "base/text.h"

fl_status fl_model_describe(const fl_value *layers, size_t count, const fl_description_data *data,
                            fl_graph **graph, fl_error *error) {
    size_t blamed = 0;
    return fl_description_build(&(fl_value){.kind = FL_VALUE_LIST, .items = layers, .count = count}, data,
                                graph, &blamed, error);
}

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

fl_status fl_model_add_relu(fl_graph *graph, fl_error *error) {
    return fl_model_add(graph, (fl_layer){.kind = FL_LAYER_RELU}, &(size_t){fl_model_last(graph)}, 1, error,
                        "%s.relu", fl_graph_output(graph)->name);
}

fl_status fl_model_add_linear(fl_graph *graph, const char *name, int64_t features, fl_error *error) {
    return fl_graph_append(graph, name, (fl_layer){.kind = FL_LAYER_LINEAR, .outputs = features}, error);
}

fl_status fl_model_add_hidden(fl_graph *graph, const char *name, int64_t features, fl_error *error) {
    FL_TRY(fl_model_add_linear(graph, name, features, error));
    return fl_model_add_relu(graph, error);
}
