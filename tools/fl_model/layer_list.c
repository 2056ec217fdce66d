#include "layer_list.h"

#include "base/text.h"

#include <inttypes.h>
#include <string.h>

/* As a description names them. */
static const char *type_of(const fl_layer *layer) {
    static const char *const types[FL_LAYER_COUNT] = {[FL_LAYER_INPUT] = "input",
                                                      [FL_LAYER_CONVOLUTION] = "conv",
                                                      [FL_LAYER_LINEAR] = "linear",
                                                      [FL_LAYER_MAX_POOL] = "max_pool",
                                                      [FL_LAYER_RELU] = "relu",
                                                      [FL_LAYER_DROPOUT] = "dropout",
                                                      [FL_LAYER_EMBEDDING] = "embedding",
                                                      [FL_LAYER_GRU] = "gru",
                                                      [FL_LAYER_SCORES] = "scores",
                                                      [FL_LAYER_BATCH_NORM] = "batch_norm",
                                                      [FL_LAYER_GROUP_NORM] = "group_norm",
                                                      [FL_LAYER_ADD] = "add",
                                                      [FL_LAYER_UPSAMPLE_ADD] = "upsample_add",
                                                      [FL_LAYER_ANCHOR_SCORES] = "anchor_scores",
                                                      [FL_LAYER_ROI_ALIGN] = "roi_align",
                                                      [FL_LAYER_REGION_SCORES] = "region_scores",
                                                      [FL_LAYER_AVERAGE_POOL] = "avg_pool",
                                                      [FL_LAYER_LEAKY_RELU] = "leaky_relu",
                                                      [FL_LAYER_ELU] = "elu",
                                                      [FL_LAYER_PRELU] = "prelu",
                                                      [FL_LAYER_SIGMOID] = "sigmoid",
                                                      [FL_LAYER_TANH] = "tanh",
                                                      [FL_LAYER_LRN] = "lrn",
                                                      [FL_LAYER_LSTM] = "lstm",
                                                      [FL_LAYER_RNN] = "rnn",
                                                      [FL_LAYER_CONCAT] = "concat",
                                                      [FL_LAYER_RESHAPE] = "reshape",
                                                      [FL_LAYER_SLICE] = "slice",
                                                      [FL_LAYER_REDUCTION] = "reduce",
                                                      [FL_LAYER_SCALE] = "scale"};
    static const char *const joins[] = {
        [FL_COMBINE_SUM] = "add", [FL_COMBINE_PRODUCT] = "multiply", [FL_COMBINE_MAX] = "maximum"};
    return layer->kind == FL_LAYER_ELEMENTWISE ? joins[layer->combination] : types[layer->kind];
}

typedef struct {
    int64_t sides[FL_AXES];
    int rank; /* 1 for a vector */
    int64_t parameters;
    double flops;
} figures;

static figures measure(const fl_graph *graph, const fl_node *node) {
    const fl_shape shape = node->shape;
    const int64_t rows = node->per_region ? graph->detector.testing.proposals : 1;
    figures result = {.sides = {shape.channels, shape.height, shape.width},
                      .rank = shape.height * shape.width == 1 ? 1 : FL_AXES,
                      .flops = (double)rows * fl_node_flops(graph, node)};
    if (node == graph->nodes && graph->sample_kind == FL_SAMPLE_TABLE)
        result.sides[0] = graph->features;
    for (size_t i = 0; !node->layer.borrows && i < node->tensor_count; i++)
        if (fl_node_tensor_settings(node, i))
            result.parameters += graph->layout.tensors[node->first_tensor + i].size;
    return result;
}

double fl_layer_list_flops(const fl_graph *graph) {
    double flops = 0;
    for (size_t i = 0; i < graph->count; i++)
        flops += measure(graph, &graph->nodes[i]).flops;
    return flops;
}

static json_t *node_to_json(const fl_graph *graph, const fl_node *node) {
    const figures own = measure(graph, node);
    json_t *inputs = json_array(), *shape = json_array();
    int failed = 0;
    for (size_t i = 0; i < node->input_count; i++)
        failed |= json_array_append_new(inputs, fl_json_text(graph->nodes[node->inputs[i]].name));
    for (int i = 0; i < own.rank; i++)
        failed |= json_array_append_new(shape, json_integer(own.sides[i]));
    json_t *result = json_pack("{s:o, s:s, s:o, s:o, s:I, s:I}", "name", fl_json_text(node->name), "type",
                               type_of(&node->layer), "inputs", inputs, "shape", shape, "parameters",
                               (json_int_t)own.parameters, "flops", (json_int_t)own.flops);
    if (!failed)
        return result;
    json_decref(result);
    return NULL;
}

json_t *fl_layer_list_to_json(const fl_graph *graph) {
    json_t *list = json_array();
    for (size_t i = 0; i < graph->count; i++) {
        if (json_array_append_new(list, node_to_json(graph, &graph->nodes[i])) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

/* Inputs are named unless the layer reads just the one above it. */
static void print_node(const fl_graph *graph, size_t index, int width) {
    const fl_node *node = &graph->nodes[index];
    const figures own = measure(graph, node);
    char shape[FL_SHAPE_TEXT];
    fl_shape_format(shape, own.rank, own.sides);
    printf("%-*s  %-13s  %-12s  %10" PRId64 "  %12.0f", width, node->name, type_of(&node->layer), shape,
           own.parameters, own.flops);
    if (node->input_count > 1 || node->inputs[0] + 1 != index)
        for (size_t i = 0; i < node->input_count; i++)
            printf("%s%s", i > 0 ? ", " : "  ", graph->nodes[node->inputs[i]].name);
    putchar('\n');
}

void fl_layer_list_print(const fl_graph *graph) {
    int width = 0;
    for (size_t i = 0; i < graph->count; i++)
        width = FL_MAX(width, (int)strlen(graph->nodes[i].name));
    printf("%-*s  %-13s  %-12s  %10s  %12s  %s\n", width, "Layer", "Type", "Output", "Parameters", "FLOPs",
           "Reads");
    for (size_t i = 0; i < graph->count; i++)
        print_node(graph, i, width);
}
