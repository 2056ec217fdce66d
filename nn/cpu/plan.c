#include "nn/cpu/engine.h"
#include "nn/cpu/plain/plain.h"

/* The length of the run of nodes from `first` on in which each is the only reader of the one before. */
static size_t chain_length(const fl_graph *graph, size_t first) {
    size_t last = first;
    while (last + 1 < graph->count && graph->nodes[last].readers == 1 &&
           graph->nodes[last + 1].input_count == 1 && graph->nodes[last + 1].inputs[0] == last)
        last++;
    return last - first + 1;
}

static bool match(fl_operation *operation, const fl_operation_type *const *types, size_t length) {
    for (; *types; types++) {
        operation->node_count = (*types)->match(operation->nodes, length);
        if (operation->node_count > 0) {
            operation->type = *types;
            return true;
        }
    }
    return false;
}

static fl_activation *reserve_activation(fl_engine *engine, size_t node, bool has_gradient) {
    fl_activation *activation = &engine->activations[node];
    activation->shape = engine->graph->nodes[node].shape;
    activation->size = fl_shape_size(activation->shape);
    activation->stride = fl_round_up(activation->size, FL_LINE);
    if (engine->graph->nodes[node].layer.kind == FL_LAYER_SCORES)
        return activation;
    const int64_t count = engine->settings.max_batch * activation->stride;
    activation->values = fl_memory_floats(&engine->memory, count);
    if (has_gradient)
        activation->gradient = fl_memory_floats(&engine->memory, count);
    return activation;
}

void fl_engine_reserve(fl_engine *engine, fl_parameter *parameter, fl_packing packing, bool keep_gradient) {
    parameter->packing = packing;
    parameter->size = fl_round_up(packing.rows * packing.kernel * packing.span, FL_LINE);
    for (int plane = 0; plane <= engine->settings.moments; plane++)
        parameter->planes[plane] = fl_memory_floats(&engine->memory, parameter->size);
    if (engine->settings.trains && (keep_gradient || !engine->settings.fused))
        parameter->gradient = fl_memory_floats(&engine->memory, parameter->size);
}

void fl_engine_reserve_table(fl_engine *engine, fl_parameter *table) {
    const int64_t rows = table->tensor->shape[0], columns = table->tensor->shape[1];
    if (table->size > 0)
        return;
    fl_engine_reserve(engine, table, (fl_packing){rows, columns, 1, fl_round_up(columns, FL_LINE)}, true);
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

/* Plans the operation that starts at node `first`. */
static fl_status plan_operation(fl_engine *engine, fl_operation *operation, size_t first, fl_error *error) {
    const fl_node *node = &engine->graph->nodes[first];
    const size_t length = chain_length(engine->graph, first);
    *operation = (fl_operation){.engine = engine, .nodes = node};
    if (!match(operation, engine->path->operations, length) && !match(operation, fl_plain_operations, length))
        return FL_REJECT(error, "layer %s: the CPU back end cannot compute it", node->name);
    if (node->tensor_count > 0) {
        operation->weight = &engine->parameters[node->layer.tied ? FL_EMBEDDING_TENSOR : node->first_tensor];
        operation->bias = &engine->parameters[node->first_tensor + node->tensor_count / 2];
    }
    operation->input = &engine->activations[node->inputs[0]];
    const bool has_gradient = engine->settings.trains && (operation->weight || operation->input->gradient);
    operation->output = reserve_activation(engine, first + operation->node_count - 1, has_gradient);
    engine->operation_count++;
    return operation->type->plan(operation, error);
}

fl_status fl_engine_plan(fl_engine *engine, fl_error *error) {
    const fl_graph *graph = engine->graph;
    fl_memory *memory = &engine->memory;

    /* Operations overwrite their input's gradient, where a second reader would have to add to it. */
    for (size_t i = 0; i + 1 < graph->count; i++)
        if (graph->nodes[i].readers != 1)
            return FL_REJECT(error, "layer %s: the CPU back end needs one layer to read it, not %zu",
                             graph->nodes[i].name, graph->nodes[i].readers);

    engine->operations = fl_memory_reserve(memory, (int64_t)graph->count, sizeof(fl_operation));
    engine->activations = fl_memory_reserve(memory, (int64_t)graph->count, sizeof(fl_activation));
    engine->parameters = fl_memory_reserve(memory, (int64_t)graph->layout.count, sizeof(fl_parameter));
    if (memory->failed)
        return FL_NO_MEMORY(error);
    const double *multipliers = engine->settings.rate_multipliers;
    for (size_t i = 0; i < graph->layout.count; i++) {
        engine->parameters[i].tensor = &graph->layout.tensors[i];
        engine->parameters[i].rate_multiplier = multipliers ? (float)multipliers[i] : 1;
    }

    reserve_activation(engine, 0, false);
    for (size_t first = 1; first < graph->count;) {
        fl_operation *operation = &engine->operations[engine->operation_count];
        FL_TRY(plan_operation(engine, operation, first, error));
        first += operation->node_count;
    }
    if (memory->failed)
        return FL_FAIL(error, "out of memory: the network needs at least %.0f MiB",
                       memory->bytes / (1 << 20));
    return FL_OK;
}
