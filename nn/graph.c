#include "nn/graph.h"

#include "base/text.h"
#include "nn/layers/initialiser.h"
#include "nn/layers/layer.h"
#include "nn/layers/normalisation.h"
#include "nn/layers/recurrent.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { COLOURS = 3 };

static const fl_layer_type *const layer_types[FL_LAYER_COUNT] = {
    [FL_LAYER_CONVOLUTION] = &fl_convolution_layer,
    [FL_LAYER_LINEAR] = &fl_linear_layer,
    [FL_LAYER_MAX_POOL] = &fl_max_pool_layer,
    [FL_LAYER_RELU] = &fl_relu_layer,
    [FL_LAYER_DROPOUT] = &fl_dropout_layer,
    [FL_LAYER_EMBEDDING] = &fl_embedding_layer,
    [FL_LAYER_GRU] = &fl_recurrent_layer,
    [FL_LAYER_SCORES] = &fl_scores_layer,
    [FL_LAYER_BATCH_NORM] = &fl_batch_norm_layer,
    [FL_LAYER_GROUP_NORM] = &fl_group_norm_layer,
    [FL_LAYER_ADD] = &fl_add_layer,
    [FL_LAYER_UPSAMPLE_ADD] = &fl_upsample_add_layer,
    [FL_LAYER_ANCHOR_SCORES] = &fl_anchor_scores_layer,
    [FL_LAYER_ROI_ALIGN] = &fl_roi_align_layer,
    [FL_LAYER_REGION_SCORES] = &fl_region_scores_layer,
    [FL_LAYER_AVERAGE_POOL] = &fl_average_pool_layer,
    [FL_LAYER_LEAKY_RELU] = &fl_activation_layer,
    [FL_LAYER_ELU] = &fl_activation_layer,
    [FL_LAYER_PRELU] = &fl_prelu_layer,
    [FL_LAYER_SIGMOID] = &fl_activation_layer,
    [FL_LAYER_TANH] = &fl_activation_layer,
    [FL_LAYER_LRN] = &fl_lrn_layer,
    [FL_LAYER_LSTM] = &fl_recurrent_layer,
    [FL_LAYER_RNN] = &fl_recurrent_layer,
    [FL_LAYER_CONCAT] = &fl_concat_layer,
    [FL_LAYER_ELEMENTWISE] = &fl_elementwise_layer,
    [FL_LAYER_RESHAPE] = &fl_reshape_layer,
    [FL_LAYER_SLICE] = &fl_slice_layer,
    [FL_LAYER_REDUCTION] = &fl_reduction_layer,
    [FL_LAYER_SCALE] = &fl_activation_layer,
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

fl_status fl_graph_new_for_table(int64_t features, int64_t id_columns, int64_t items, fl_graph **graph,
                                 fl_error *error) {
    *graph = NULL;
    if (features < 0 || id_columns < 0 || id_columns > FL_MAX_SAMPLE_VALUES || (!features && !id_columns))
        return FL_REJECT(error, "input: a table must have 1 to %d columns", FL_MAX_SAMPLE_VALUES);
    if (id_columns > 0 && (items < 1 || items > FL_MAX_SAMPLE_VALUES))
        return FL_REJECT(error, "input: a table's categories must be 1 to %d in all", FL_MAX_SAMPLE_VALUES);
    FL_TRY(fl_graph_new((fl_shape){FL_MAX(features, 1), 1, 1}, graph, error));
    (*graph)->sample_kind = FL_SAMPLE_TABLE;
    (*graph)->features = features;
    (*graph)->id_columns = id_columns;
    (*graph)->items = items;
    return FL_OK;
}

fl_status fl_graph_new_for_scenes(const fl_detector_settings *detector, fl_graph **graph, fl_error *error) {
    *graph = NULL;
    FL_TRY(fl_detector_check(detector, error));
    const fl_framing framing = detector->framing;
    const int64_t side = (framing.long_side + framing.multiple - 1) / framing.multiple * framing.multiple;
    FL_TRY(fl_graph_new((fl_shape){COLOURS, side, side}, graph, error));
    (*graph)->sample_kind = FL_SAMPLE_SCENE;
    (*graph)->detector = *detector;
    return FL_OK;
}

void fl_graph_free(fl_graph *graph) {
    if (!graph)
        return;
    fl_layout_free(&graph->layout);
    free(graph->nodes);
    free(graph);
}

static fl_status check_home(const fl_graph *graph, const fl_layer_type *type, fl_error *error) {
    if (type->home == FL_IN_SESSIONS && graph->sample_kind != FL_SAMPLE_SESSION)
        return FL_REJECT(error, "this kind of layer needs sessions");
    if (type->home == FL_WITH_ITEMS && graph->sample_kind != FL_SAMPLE_SESSION && graph->id_columns == 0)
        return FL_REJECT(error, "this kind of layer needs sessions, text, or a table with categorical ids");
    if (type->home == FL_IN_SCENES && graph->sample_kind != FL_SAMPLE_SCENE)
        return FL_REJECT(error, "this kind of layer belongs in a detector");
    if (type->home == FL_IN_PICTURES && graph->sample_kind == FL_SAMPLE_SESSION)
        return FL_REJECT(error, "this kind of layer needs images");
    return FL_OK;
}

static fl_status check_place_for_sessions(const fl_graph *graph, fl_layer_kind kind, fl_error *error) {
    if ((kind == FL_LAYER_EMBEDDING) != (graph->count == 1))
        return FL_REJECT(error, "a graph for sessions has one embedding, as its first layer");
    if (fl_graph_output(graph)->layer.kind == FL_LAYER_SCORES)
        return FL_REJECT(error, "no layer can follow the scores");
    return FL_OK;
}

static fl_status check_place_for_table(const fl_graph *graph, fl_node *node, fl_error *error) {
    if (node->layer.kind == FL_LAYER_EMBEDDING) {
        if (node->inputs[0] != 0)
            return FL_REJECT(error, "an embedding must read the input");
        if (node->layer.items != 0 && node->layer.items != graph->items)
            return FL_REJECT(error, "it must have the table's %" PRId64 " items", graph->items);
        node->layer.items = graph->items;
        return FL_OK;
    }
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] == 0 && graph->features == 0)
            return FL_REJECT(error, "the table has only ids, so only an embedding can read the input");
    return FL_OK;
}

static fl_status check_place_for_scenes(const fl_graph *graph, const fl_node *node, fl_error *error) {
    const fl_layer_kind kind = node->layer.kind, last = fl_graph_output(graph)->layer.kind;
    if (last == FL_LAYER_REGION_SCORES)
        return FL_REJECT(error, "no layer can follow the region scores");
    if ((kind == FL_LAYER_ROI_ALIGN) != (last == FL_LAYER_ANCHOR_SCORES) ||
        (kind == FL_LAYER_ANCHOR_SCORES && node->per_region))
        return FL_REJECT(error, "a detector has one layer of anchor scores, and one RoIAlign right after it");
    const bool is_fitted = node->layer.fit != FL_FIT_FLOOR || node->layer.across.kernel ||
                           (kind == FL_LAYER_CONVOLUTION && node->layer.groups > 1);
    if (!node->per_region && (!layer_types[kind]->measure || is_fitted))
        return FL_REJECT(error, "pictures vary in size, so this kind of layer must come after the RoIAlign");
    for (size_t i = 0; i < node->input_count; i++) {
        const fl_node *input = &graph->nodes[node->inputs[i]];
        if (input->layer.kind == FL_LAYER_ANCHOR_SCORES ||
            input->per_region != (node->per_region && kind != FL_LAYER_ROI_ALIGN))
            return FL_REJECT(error, "it cannot read %s, whose rows are of another kind", input->name);
    }
    const int64_t anchors = graph->detector.size_count * graph->detector.ratio_count;
    if (kind == FL_LAYER_ANCHOR_SCORES && graph->nodes[node->inputs[0]].shape.channels != anchors)
        return FL_REJECT(error, "its objectness needs a channel for each of a cell's %" PRId64 " anchors",
                         anchors);
    return FL_OK;
}

static fl_status find_inputs(const fl_graph *graph, fl_node *node, const char *const *inputs,
                             fl_error *error) {
    const fl_layer_type *type = layer_types[node->layer.kind];
    const size_t count = node->input_count, levels = count / type->input_count;
    if (type->per_level && (levels < 1 || levels > FL_MAX_LEVELS || count % type->input_count != 0))
        return FL_REJECT(error, "the number of inputs must be %zu for each of 1 to %d levels, not %zu",
                         type->input_count, FL_MAX_LEVELS, count);
    if (type->or_more && (count < type->input_count || count > FL_MAX_NODE_INPUTS))
        return FL_REJECT(error, "the number of inputs must be from %zu to %d, not %zu", type->input_count,
                         FL_MAX_NODE_INPUTS, count);
    if (!type->per_level && !type->or_more && count != type->input_count)
        return FL_REJECT(error, "the number of inputs must be %zu, not %zu", type->input_count, count);
    for (size_t i = 0; i < count; i++) {
        node->inputs[i] = find_node(graph, inputs[i]);
        if (node->inputs[i] == graph->count)
            return FL_REJECT(error, "no earlier layer is named %s", inputs[i]);
    }
    return FL_OK;
}

static fl_status borrow_tensors(const fl_graph *graph, fl_node *node, fl_error *error) {
    const fl_layer *layer = &node->layer;
    const fl_node *lender = &graph->nodes[layer->borrows < graph->count ? layer->borrows : 0];
    if (layer->kind != FL_LAYER_CONVOLUTION || lender->layer.kind != layer->kind || lender->layer.borrows)
        return FL_REJECT(error, "only a convolution can borrow, and only an earlier one's own tensors");
    if (lender->layer.outputs != layer->outputs || lender->layer.window.kernel != layer->window.kernel ||
        lender->layer.unbiased != layer->unbiased || lender->irregular || node->irregular ||
        graph->nodes[lender->inputs[0]].shape.channels != graph->nodes[node->inputs[0]].shape.channels)
        return FL_REJECT(error, "the tensors of %s do not fit it", lender->name);
    node->first_tensor = lender->first_tensor;
    node->tensor_count = lender->tensor_count;
    return FL_OK;
}

/* What a layer takes in, which for two kinds is not its input's shape. An embedding gets as many channels as
 * a row has ids. A recurrent layer gets its steps as the height, and a click is one step. */
static fl_shape shape_read(const fl_graph *graph, const fl_node *node, size_t input) {
    const fl_shape shape = graph->nodes[node->inputs[input]].shape;
    if (node->layer.kind == FL_LAYER_EMBEDDING)
        return (fl_shape){FL_MAX(graph->id_columns, 1), 1, 1};
    if (fl_is_recurrent(node->layer.kind) && graph->sample_kind == FL_SAMPLE_SESSION)
        return (fl_shape){fl_shape_size(shape), 1, 1};
    return shape;
}

static fl_status add_node(fl_graph *graph, const char *name, fl_layer layer, const char *const *inputs,
                          size_t input_count, fl_error *error) {
    const fl_layer_type *type = (unsigned)layer.kind < FL_LAYER_COUNT ? layer_types[layer.kind] : NULL;
    fl_node node = {.layer = layer,
                    .input_count = input_count,
                    .first_tensor = graph->layout.count,
                    .per_region = graph->anchor_scores > 0};
    if (!type)
        return FL_REJECT(error, "this kind of layer cannot be added");
    FL_TRY(check_home(graph, type, error));
    if (!fl_format(node.name, sizeof node.name, "%s", name))
        return FL_REJECT(error, "a name has at most %d bytes", FL_MAX_NODE_NAME);
    if (find_node(graph, name) < graph->count)
        return FL_REJECT(error, "another layer has this name");
    FL_TRY(find_inputs(graph, &node, inputs, error));
    if (graph->sample_kind == FL_SAMPLE_SESSION)
        FL_TRY(check_place_for_sessions(graph, layer.kind, error));
    if (graph->sample_kind == FL_SAMPLE_SCENE)
        FL_TRY(check_place_for_scenes(graph, &node, error));
    if (graph->sample_kind == FL_SAMPLE_TABLE)
        FL_TRY(check_place_for_table(graph, &node, error));
    FL_TRY(fl_tensor_settings_check(&layer.weight, "weight", error));
    FL_TRY(fl_tensor_settings_check(&layer.bias, "bias", error));
    node.layer.last_step |= fl_is_recurrent(layer.kind) && graph->sample_kind == FL_SAMPLE_SESSION;

    fl_shape shapes[FL_MAX_NODE_INPUTS] = {{0}};
    for (size_t i = 0; i < input_count; i++)
        shapes[i] = shape_read(graph, &node, i);
    FL_TRY(type->declare(&node, shapes, &graph->layout, error));
    node.tensor_count = graph->layout.count - node.first_tensor;
    if (layer.borrows)
        FL_TRY(borrow_tensors(graph, &node, error));
    if (layer.kind == FL_LAYER_ANCHOR_SCORES)
        graph->anchor_scores = graph->count;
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

static fl_status check_objective(const fl_graph *graph, fl_objective objective, fl_error *error) {
    const bool has_steps = graph->sample_kind == FL_SAMPLE_SESSION;
    if ((unsigned)objective.loss > FL_MEAN_SQUARED_ERROR || objective.top_k < 0)
        return FL_REJECT(error, "the loss is unknown, or its top k is below 0");
    if ((has_steps || graph->sample_kind == FL_SAMPLE_SCENE) &&
        (objective.loss != FL_SOFTMAX_CROSS_ENTROPY || objective.top_k > 0))
        return FL_REJECT(error, "only a model of images or of a table can choose its loss or its top k");
    if (objective.top_k > 0 && objective.loss != FL_SOFTMAX_CROSS_ENTROPY)
        return FL_REJECT(error, "top-k accuracy needs the softmax cross-entropy");
    if (objective.sums_steps && !has_steps)
        return FL_REJECT(error, "a loss that is summed over time needs sessions or text");
    return FL_OK;
}

fl_status fl_graph_finish(fl_graph *graph, fl_objective objective, fl_error *error) {
    FL_TRY(check_objective(graph, objective, error));
    for (size_t i = 0; i + 1 < graph->count; i++)
        if (graph->nodes[i].readers == 0 && graph->nodes[i].layer.kind != FL_LAYER_ANCHOR_SCORES)
            return FL_REJECT(error, "layer %s: no layer reads it", graph->nodes[i].name);
    if (graph->sample_kind == FL_SAMPLE_SESSION && fl_graph_output(graph)->layer.kind != FL_LAYER_SCORES)
        return FL_REJECT(error, "a graph for sessions must end in scores");
    graph->objective = objective;
    return FL_OK;
}

const fl_tensor_settings *fl_node_tensor_settings(const fl_node *node, size_t tensor) {
    const fl_layer *layer = &node->layer;
    if (layer->kind == FL_LAYER_BATCH_NORM && tensor >= FL_NORM_MEAN)
        return NULL;
    const size_t weights = fl_is_recurrent(layer->kind) ? FL_GRU_SOURCES : layer->tied ? 0 : 1;
    return tensor < weights ? &layer->weight : &layer->bias;
}

void fl_graph_measure(const fl_graph *graph, int64_t rows, fl_extent *extents) {
    for (size_t i = 0; i < graph->count; i++)
        extents[i] = (fl_extent){graph->nodes[i].per_region ? 0 : rows, graph->nodes[i].shape};
}

fl_status fl_graph_measure_scenes(const fl_graph *graph, int64_t pictures, int64_t height, int64_t width,
                                  fl_extent *extents, fl_error *error) {
    const fl_shape largest = graph->nodes[0].shape;
    if (height < 1 || width < 1 || height > largest.height || width > largest.width)
        return FL_REJECT(
            error, "a batch of pictures must be 1 to %" PRId64 " pixels each way, not %" PRId64 "x%" PRId64,
            largest.height, width, height);
    fl_graph_measure(graph, pictures, extents);
    extents[0].shape = (fl_shape){largest.channels, height, width};
    for (size_t i = 1; i < graph->count && !graph->nodes[i].per_region; i++) {
        const fl_node *node = &graph->nodes[i];
        fl_shape shapes[FL_MAX_NODE_INPUTS] = {{0}};
        for (size_t k = 0; k < node->input_count; k++)
            shapes[k] = extents[node->inputs[k]].shape;
        const fl_status status =
            layer_types[node->layer.kind]->measure(&node->layer, shapes, &extents[i].shape, error);
        if (status != FL_OK) {
            fl_error_prefix(error, "layer %s", node->name);
            return status;
        }
    }
    return FL_OK;
}

void fl_graph_measure_regions(const fl_graph *graph, int64_t regions, fl_extent *extents) {
    for (size_t i = graph->anchor_scores + 1; i < graph->count; i++)
        extents[i].rows = regions;
}

fl_framing fl_graph_framing(const fl_graph *graph) {
    return graph->detector.framing;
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
        if (node->tensor_count == 0 || node->layer.borrows)
            continue;
        fl_random random = fl_random_stream(seed, "initial weights", node->first_tensor, 0);
        layer_types[node->layer.kind]->initialise(node->layer.start,
                                                  &graph->layout.tensors[node->first_tensor],
                                                  node->tensor_count, &random, weights);
        fl_node_apply_initialisers(graph, node, seed, weights);
    }
}
