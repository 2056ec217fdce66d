#include "nn/graph.h"

#include "base/text.h"
#include "nn/layers/layer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const fl_layer_type *const layer_types[FL_LAYER_COUNT] = {
    [FL_LAYER_CONVOLUTION] = &fl_convolution_layer,
    [FL_LAYER_LINEAR] = &fl_linear_layer,
    [FL_LAYER_MAX_POOL] = &fl_max_pool_layer,
    [FL_LAYER_RELU] = &fl_relu_layer,
    [FL_LAYER_DROPOUT] = &fl_dropout_layer,
    [FL_LAYER_EMBEDDING] = &fl_embedding_layer,
    [FL_LAYER_GRU] = &fl_gru_layer,
    [FL_LAYER_SCORES] = &fl_scores_layer,
};

/* The limit lets back ends index within one sample in 32 bits, with room for their padding. */
static fl_status check_shape(fl_shape shape, fl_error *error) {
    const double size = (double)shape.channels * (double)shape.height * (double)shape.width;
    if (shape.channels < 1 || shape.height < 1 || shape.width < 1 || size > FL_MAX_SAMPLE_VALUES)
        return FL_REJECT(error, "the shape %" PRId64 "x%" PRId64 "x%" PRId64 " must hold 1 to %d values",
                         shape.channels, shape.height, shape.width, FL_MAX_SAMPLE_VALUES);
    return FL_OK;
}

/* The number of nodes if there is none of that name. */
static size_t find_node(const fl_graph *graph, const char *name) {
    size_t index = 0;
    while (index < graph->count && strcmp(graph->nodes[index].name, name) != 0)
        index++;
    return index;
}

static fl_status push_node(fl_graph *graph, const fl_node *node, fl_error *error) {
    FL_TRY(check_shape(node->shape, error));
    fl_node *nodes = realloc(graph->nodes, (graph->count + 1) * sizeof *nodes);
    if (!nodes)
        return FL_NO_MEMORY(error);
    graph->nodes = nodes;
    nodes[graph->count++] = *node;
    for (size_t i = 0; i < node->input_count; i++)
        nodes[node->inputs[i]].readers++;
    return FL_OK;
}

fl_status fl_graph_new(fl_shape input, fl_graph **graph, fl_error *error) {
    *graph = calloc(1, sizeof **graph);
    if (!*graph)
        return FL_NO_MEMORY(error);
    const fl_node node = {.name = "input", .layer.kind = FL_LAYER_INPUT, .shape = input};
    const fl_status status = push_node(*graph, &node, error);
    if (status != FL_OK) {
        fl_error_prefix(error, "input");
        fl_graph_free(*graph);
        *graph = NULL;
    }
    return status;
}

fl_status fl_graph_new_for_sessions(fl_graph **graph, fl_error *error) {
    FL_TRY(fl_graph_new((fl_shape){1, 1, 1}, graph, error));
    (*graph)->sample_kind = FL_SAMPLE_SESSION;
    return FL_OK;
}

void fl_graph_free(fl_graph *graph) {
    if (!graph)
        return;
    fl_layout_free(&graph->layout);
    free(graph->nodes);
    free(graph);
}

static fl_status check_place(const fl_graph *graph, const fl_layer_type *type, fl_layer_kind kind,
                             fl_error *error) {
    if (graph->sample_kind != FL_SAMPLE_SESSION)
        return type->needs_sessions ? FL_REJECT(error, "this kind of layer needs sessions") : FL_OK;
    if ((kind == FL_LAYER_EMBEDDING) != (graph->count == 1))
        return FL_REJECT(error, "a graph for sessions has one embedding, as its first layer");
    if (fl_graph_output(graph)->layer.kind == FL_LAYER_SCORES)
        return FL_REJECT(error, "no layer can follow the scores");
    return FL_OK;
}

static fl_status add_node(fl_graph *graph, const char *name, fl_layer layer, const char *const *inputs,
                          size_t input_count, fl_error *error) {
    const fl_layer_type *type = (unsigned)layer.kind < FL_LAYER_COUNT ? layer_types[layer.kind] : NULL;
    fl_node node = {.layer = layer, .input_count = input_count, .first_tensor = graph->layout.count};
    if (!type)
        return FL_REJECT(error, "this kind of layer cannot be added");
    FL_TRY(check_place(graph, type, layer.kind, error));
    if (!fl_format(node.name, sizeof node.name, "%s", name))
        return FL_REJECT(error, "a name has at most %d bytes", FL_MAX_NODE_NAME);
    if (find_node(graph, name) < graph->count)
        return FL_REJECT(error, "another layer has this name");
    if (input_count != type->input_count)
        return FL_REJECT(error, "the number of inputs must be %zu, not %zu", type->input_count, input_count);

    fl_shape shapes[FL_MAX_NODE_INPUTS] = {{0}};
    for (size_t i = 0; i < input_count; i++) {
        node.inputs[i] = find_node(graph, inputs[i]);
        if (node.inputs[i] == graph->count)
            return FL_REJECT(error, "no earlier layer is named %s", inputs[i]);
        shapes[i] = graph->nodes[node.inputs[i]].shape;
    }
    FL_TRY(type->declare(&node, shapes, &graph->layout, error));
    node.tensor_count = graph->layout.count - node.first_tensor;
    return push_node(graph, &node, error);
}

fl_status fl_graph_add(fl_graph *graph, const char *name, fl_layer layer, const char *const *inputs,
                       size_t input_count, fl_error *error) {
    const fl_status status = add_node(graph, name, layer, inputs, input_count, error);
    if (status != FL_OK)
        fl_error_prefix(error, "layer %s", name);
    return status;
}

fl_status fl_graph_append(fl_graph *graph, const char *name, fl_layer layer, fl_error *error) {
    const char *input = fl_graph_output(graph)->name;
    return fl_graph_add(graph, name, layer, &input, 1, error);
}

const fl_layout *fl_graph_layout(const fl_graph *graph) {
    return &graph->layout;
}

void fl_graph_freeze(fl_graph *graph, size_t tensor) {
    graph->layout.tensors[tensor].kind = FL_TENSOR_FROZEN;
}

void fl_graph_initialise(const fl_graph *graph, uint64_t seed, float *weights) {
    for (size_t i = 1; i < graph->count; i++) {
        const fl_node *node = &graph->nodes[i];
        if (node->tensor_count == 0)
            continue;
        fl_random random = fl_random_stream(seed, "initial weights", node->first_tensor, 0);
        layer_types[node->layer.kind]->initialise(&graph->layout.tensors[node->first_tensor],
                                                  node->tensor_count, &random, weights);
    }
}
