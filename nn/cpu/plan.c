#include "nn/cpu/clipping.h"
#include "nn/cpu/normalisation.h"
#include "nn/cpu/plain/plain.h"
#include "nn/layers/gru.h"

bool fl_shares_tensors(const fl_graph *graph, const fl_node *node) {
    const size_t index = (size_t)(node - graph->nodes);
    for (size_t i = index; i < graph->count; i++)
        if (graph->nodes[i].layer.borrows == index)
            return true;
    return node->layer.borrows != 0;
}

bool fl_is_simple_convolution(const fl_graph *graph, const fl_node *node) {
    return node->layer.kind == FL_LAYER_CONVOLUTION && !node->irregular && !node->layer.unbiased &&
           graph->nodes[node->inputs[0]].readers == 1 && !fl_shares_tensors(graph, node);
}

static bool reads(const fl_node *node, size_t input) {
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] == input)
            return true;
    return false;
}

/* The length of the run of nodes from `first` on in which each is the only reader of the one before. */
static size_t chain_length(const fl_graph *graph, size_t first) {
    size_t last = first;
    while (last + 1 < graph->count && graph->nodes[last].readers == 1 && reads(&graph->nodes[last + 1], last))
        last++;
    return last - first + 1;
}

/* The nodes of a convolution and its max-pooling, with or without a ReLU between them, or else 0. */
static size_t count_pooled_block(const fl_graph *graph, size_t first) {
    const fl_node *chain = &graph->nodes[first];
    const size_t length = chain_length(graph, first);
    const size_t pool = length > 1 && chain[1].layer.kind == FL_LAYER_RELU ? 2 : 1;
    const bool found = fl_is_simple_convolution(graph, chain) && pool < length &&
                       chain[pool].layer.kind == FL_LAYER_MAX_POOL && !chain[pool].irregular;
    return found ? pool + 1 : 0;
}

/* The planar kernels are faster for vectors, sequences and such blocks, and the others for all other work on
 * pictures. */
static bool suits_channels_last(const fl_graph *graph) {
    if (graph->sample_kind == FL_SAMPLE_SESSION || graph->sample_kind == FL_SAMPLE_SCENE)
        return graph->sample_kind == FL_SAMPLE_SCENE;
    for (size_t i = 1; i < graph->count; i++) {
        const fl_layer_kind kind = graph->nodes[i].layer.kind;
        const size_t block = count_pooled_block(graph, i);
        if (block > 0)
            i += block - 1;
        else if (kind == FL_LAYER_CONVOLUTION || kind == FL_LAYER_MAX_POOL || kind == FL_LAYER_AVERAGE_POOL ||
                 kind == FL_LAYER_LRN || kind == FL_LAYER_UPSAMPLE_ADD || fl_is_norm(&graph->nodes[i]))
            return true;
    }
    return false;
}

static bool match(fl_operation *operation, const fl_operation_type *const *types, size_t length) {
    for (; types && *types; types++) {
        operation->node_count = (*types)->match(operation->engine, operation->nodes, length);
        if (operation->node_count > 0) {
            operation->type = *types;
            return true;
        }
    }
    return false;
}

void fl_engine_reserve(fl_engine *engine, fl_parameter *parameter, fl_packing packing, bool keep_gradient) {
    if (parameter->size > 0)
        return;
    parameter->packing = packing;
    parameter->size = fl_packing_size(packing);
    const fl_plane end = parameter->transformed ? FL_PLANE_COUNT
                         : parameter->trains    ? FL_ANCHOR
                                                : FL_FIRST_MOMENT;
    for (fl_plane plane = FL_WEIGHTS; plane < end; plane++)
        if (fl_has_plane(&engine->settings, plane))
            parameter->planes[plane] = fl_memory_floats(&engine->memory, parameter->size);
    if (keep_gradient ? engine->settings.trains : parameter->trains && !engine->settings.fused)
        parameter->gradient = fl_memory_floats(&engine->memory, parameter->size);
}

void fl_engine_reserve_table(fl_engine *engine, fl_parameter *table) {
    const int64_t rows = table->tensor->shape[0], columns = table->tensor->shape[1];
    if (table->size > 0)
        return;
    fl_engine_reserve(engine, table, fl_packing_by_rows(rows, columns, 1, fl_round_up(columns, FL_LINE)),
                      true);
    table->sparse = true;
    if (engine->settings.trains) {
        table->touched.rows = fl_memory_reserve(&engine->memory, rows, sizeof(int32_t));
        table->touched.has = fl_memory_reserve(&engine->memory, rows, sizeof(bool));
    }
}

fl_status fl_operation_plan_plain(fl_operation *operation, fl_error *error) {
    (void)error;
    for (size_t i = 0; i < operation->nodes->tensor_count; i++) {
        fl_parameter *parameter = &operation->weight[i];
        fl_engine_reserve(operation->engine, parameter, fl_packing_plain(parameter->tensor), true);
    }
    return FL_OK;
}

static void describe_parameters(fl_engine *engine) {
    const double *multipliers = engine->settings.rate_multipliers;
    const fl_penalty *penalties = engine->settings.penalties;
    for (size_t i = 0; i < engine->graph->layout.count; i++) {
        const fl_tensor *tensor = &engine->graph->layout.tensors[i];
        const bool trains = engine->settings.trains && tensor->kind == FL_TENSOR_PARAMETER;
        engine->parameters[i] = (fl_parameter){
            .tensor = tensor,
            .trains = trains,
            .transformed = trains && fl_transforms_tensor(&engine->settings, i),
            .rate_multiplier = multipliers ? (float)multipliers[i] : 1,
            .l1 = penalties ? (float)penalties[i].l1 : 0,
            .l2 = penalties ? (float)penalties[i].l2 : 0,
        };
    }
}

/* An input that only convolutions read needs no padding, which would be most of a colour picture. */
static int64_t choose_pitch(const fl_graph *graph, size_t index) {
    bool padded = index > 0;
    for (size_t i = 1; !padded && i < graph->count; i++)
        padded = reads(&graph->nodes[i], 0) && graph->nodes[i].layer.kind != FL_LAYER_CONVOLUTION;
    return fl_round_up(graph->nodes[index].shape.channels, padded ? FL_LINE : 1);
}

static void describe_activation(fl_engine *engine, size_t index) {
    const fl_node *node = &engine->graph->nodes[index];
    fl_activation *activation = &engine->activations[index];
    const int64_t rows = node->per_region ? engine->settings.max_regions : engine->settings.max_batch;
    activation->pitch = engine->channels_last ? choose_pitch(engine->graph, index) : 0;
    fl_activation_resize(activation, (fl_extent){rows, node->shape});
    for (size_t i = 0; i < node->input_count; i++)
        activation->needs_gradient |= engine->activations[node->inputs[i]].needs_gradient;
    for (size_t i = 0; i < node->tensor_count; i++)
        activation->needs_gradient |= fl_engine_tensors(engine, node)[i].trains;
}

/* Joins a matched operation to its activations and tensors. */
static void connect(fl_operation *operation, size_t first) {
    fl_engine *engine = operation->engine;
    const fl_node *node = operation->nodes;
    for (const fl_node *member = node; member < node + operation->node_count; member++)
        for (size_t i = 0; i < member->input_count; i++)
            if (member->inputs[i] < first)
                operation->inputs[operation->input_count++] = &engine->activations[member->inputs[i]];
    operation->input = operation->inputs[0];
    operation->output = &engine->activations[first + operation->node_count - 1];

    if (node->tensor_count > 0)
        operation->weight = &engine->parameters[node->layer.tied ? FL_EMBEDDING_TENSOR : node->first_tensor];
    if (node->tensor_count > 0 && !node->layer.unbiased)
        operation->bias = fl_engine_tensors(engine, node) +
                          (fl_is_recurrent(node->layer.kind) ? FL_GRU_SOURCES : node->tensor_count > 1);

    /* Scores find a training pass's loss on the way back, so they go back even if everything is frozen. */
    operation->goes_back =
        operation->output->needs_gradient || (engine->settings.trains && fl_is_scores(node->layer.kind));
    operation->keeps_output = true;
    for (size_t i = 0; i < operation->input_count; i++)
        operation->keeps_inputs[i] = true;
}

static fl_status choose_operations(fl_engine *engine, const fl_operation_type *const *types,
                                   fl_error *error) {
    const fl_graph *graph = engine->graph;
    for (size_t first = 1; first < graph->count;) {
        const fl_node *node = &graph->nodes[first];
        /* Clipping reads the gradient of a linear layer's own output. */
        const bool stands_alone = engine->settings.clips_examples && node->layer.kind == FL_LAYER_LINEAR;
        const size_t length = stands_alone ? 1 : chain_length(graph, first);
        fl_operation *operation = &engine->operations[engine->operation_count];
        *operation = (fl_operation){.engine = engine, .nodes = node};
        if (!match(operation, types, length) && !match(operation, fl_plain_operations, length))
            return FL_REJECT(error, "layer %s: the CPU back end cannot compute it", node->name);
        engine->first_stage += !node->per_region;
        connect(operation, first);
        engine->operation_count++;
        first += operation->node_count;
    }
    return FL_OK;
}

fl_status fl_engine_plan(fl_engine *engine, fl_error *error) {
    const fl_graph *graph = engine->graph;
    fl_memory *memory = &engine->memory;
    for (size_t i = 0; i + 1 < graph->count; i++)
        if (graph->nodes[i].readers == 0 && graph->nodes[i].layer.kind != FL_LAYER_ANCHOR_SCORES)
            return FL_REJECT(error, "layer %s: no layer reads it", graph->nodes[i].name);

    engine->operations = fl_memory_reserve(memory, (int64_t)graph->count, sizeof(fl_operation));
    engine->activations = fl_memory_reserve(memory, (int64_t)graph->count, sizeof(fl_activation));
    engine->parameters = fl_memory_reserve(memory, (int64_t)graph->layout.count, sizeof(fl_parameter));
    if (memory->failed)
        return FL_NO_MEMORY(error);
    engine->channels_last = engine->path->pixel_operations && suits_channels_last(graph);
    const fl_operation_type *const *types =
        engine->channels_last ? engine->path->pixel_operations : engine->path->planar_operations;
    describe_parameters(engine);
    for (size_t i = 0; i < graph->count; i++)
        describe_activation(engine, i);
    FL_TRY(choose_operations(engine, types, error));
    fl_engine_find_supports(engine);
    for (size_t i = 0; i < engine->operation_count; i++)
        FL_TRY(engine->operations[i].type->plan(&engine->operations[i], error));
    fl_engine_reserve_activations(engine);
    if (engine->settings.clips_examples)
        fl_clipping_plan(engine);
    engine->scratch = fl_memory_floats(memory, engine->scratch_size);
    if (memory->failed)
        return FL_FAIL(error, "out of memory: the network needs at least %.0f MiB",
                       memory->bytes / (1 << 20));
    return FL_OK;
}
