/* Turns a graph into operations, and reserves their memory. With n operations, operation i goes forward at
 * moment i of a step, and back at moment 2n - 1 - i. */
#include "nn/cuda/operations/operations.h"

#include <stdlib.h>

/* A node takes the first that matches. */
static const fl_cuda_operation_type *const types[] = {
    &fl_cuda_input_operation,         &fl_cuda_stem_operation,          &fl_cuda_pooled_operation,
    &fl_cuda_linear_operation,        &fl_cuda_convolution_operation,   &fl_cuda_tail_operation,
    &fl_cuda_norm_operation,          &fl_cuda_max_pool_operation,      &fl_cuda_dropout_operation,
    &fl_cuda_embedding_operation,     &fl_cuda_small_gru_operation,     &fl_cuda_gru_operation,
    &fl_cuda_scores_operation,        &fl_cuda_anchor_scores_operation, &fl_cuda_roi_align_operation,
    &fl_cuda_region_scores_operation, &fl_cuda_recurrent_operation,     &fl_cuda_pool_operation,
    &fl_cuda_activation_operation,    &fl_cuda_elementwise_operation,   &fl_cuda_lrn_operation,
    &fl_cuda_concat_operation,        &fl_cuda_slice_operation,         &fl_cuda_reshape_operation,
    &fl_cuda_reduction_operation,
};

static size_t moment_back(const fl_cuda_operation *operation) {
    const fl_cuda_engine *engine = operation->engine;
    return 2 * engine->operation_count - 1 - (size_t)(operation - engine->operations);
}

static size_t moment_forward(const fl_cuda_operation *operation) {
    return (size_t)(operation - operation->engine->operations);
}

/* The side lane runs late, so with one nothing is reused. */
static void ask(fl_cuda_engine *engine, void *pointer, size_t bytes, fl_cuda_life life) {
    fl_cuda_memory_ask(&engine->memory, pointer, bytes, engine->side == engine->main ? life : FL_FOR_EVER);
}

void fl_cuda_ask_kept(fl_cuda_operation *operation, void *pointer, size_t bytes) {
    const size_t first = moment_forward(operation);
    ask(operation->engine, pointer, bytes,
        (fl_cuda_life){first, operation->goes_back ? moment_back(operation) : first});
}

void fl_cuda_ask_brief(fl_cuda_operation *operation, void *pointer, size_t bytes, bool going_back) {
    const size_t moment = going_back ? moment_back(operation) : moment_forward(operation);
    ask(operation->engine, pointer, bytes, (fl_cuda_life){moment, moment});
}

void fl_cuda_ask_scratch(fl_cuda_engine *engine, size_t bytes) {
    engine->scratch_bytes = FL_MAX(engine->scratch_bytes, bytes);
}

/* The margin lets kernels step past the end in 32 bits. */
void fl_cuda_check_size(fl_cuda_engine *engine, const fl_node *node, int64_t values) {
    if (values > INT32_MAX - (1 << 20))
        fl_cuda_fail(&engine->fault,
                     "out of GPU memory: %s alone needs %.0f MiB, and an array must be under 8 GiB. Use a "
                     "smaller batch",
                     node->name, fl_mebibytes(fl_cuda_floats(values)));
}

static void measure_largest(fl_cuda_engine *engine, fl_extent *extents) {
    for (size_t i = 0; i < engine->graph->count; i++) {
        const fl_node *node = &engine->graph->nodes[i];
        extents[i] = (fl_extent){node->per_region ? engine->settings.max_regions : engine->settings.max_batch,
                                 node->shape};
        if (node->layer.kind != FL_LAYER_SCORES) /* which are found a few rows at a time */
            fl_cuda_check_size(engine, node, fl_extent_size(extents[i]));
    }
    engine->extents = extents;
}

/* A node needs a gradient if a parameter comes before it and a loss after it. */
static void find_gradients(fl_cuda_engine *engine, bool *feeds_loss) {
    const fl_graph *graph = engine->graph;
    for (size_t i = 0; i < graph->count; i++) {
        const fl_node *node = &graph->nodes[i];
        for (size_t t = 0; t < node->tensor_count; t++)
            engine->values[i].needs_gradient |= fl_cuda_learns(engine, node->first_tensor + t);
        for (size_t k = 0; k < node->input_count; k++)
            engine->values[i].needs_gradient |= engine->values[node->inputs[k]].needs_gradient;
    }
    for (size_t i = graph->count; i-- > 0;) {
        const fl_node *node = &graph->nodes[i];
        feeds_loss[i] |= i == graph->count - 1 || node->layer.kind == FL_LAYER_ANCHOR_SCORES;
        engine->values[i].needs_gradient &= feeds_loss[i];
        for (size_t k = 0; k < node->input_count; k++)
            feeds_loss[node->inputs[k]] |= feeds_loss[i];
    }
}

static bool add_operation(fl_cuda_engine *engine, const fl_cuda_operation_type *type, size_t first) {
    const fl_node *node = &engine->graph->nodes[first];
    fl_cuda_operation *operation = &engine->operations[engine->operation_count];
    *operation = (fl_cuda_operation){.type = type,
                                     .engine = engine,
                                     .node = node,
                                     .first = first,
                                     .last = first,
                                     .input_count = node->input_count,
                                     .tail.other = FL_NO_NODE};
    for (size_t i = 0; i < node->input_count; i++)
        operation->inputs[i] = node->inputs[i];
    if (!type->match(operation))
        return false;
    operation->goes_back =
        type->is_loss ? engine->settings.trains : fl_cuda_output(operation)->needs_gradient;
    if (node->layer.kind == FL_LAYER_ANCHOR_SCORES)
        engine->second_stage = engine->operation_count;
    engine->operation_count++;
    return true;
}

static void match_operations(fl_cuda_engine *engine) {
    const fl_graph *graph = engine->graph;
    for (size_t i = 0; i < graph->count; i = engine->operations[engine->operation_count - 1].last + 1) {
        size_t type = 0;
        while (type < FL_COUNT(types) && !add_operation(engine, types[type], i))
            type++;
        if (type == FL_COUNT(types)) {
            fl_cuda_fail(&engine->fault, "the CUDA back end has no operation for %s", graph->nodes[i].name);
            return;
        }
    }
    if (fl_cuda_has_samples(engine))
        add_operation(engine, &fl_cuda_objective_operation, graph->count - 1);
    for (size_t i = engine->second_stage; i-- > 0;)
        if (fl_cuda_sampled_operation.match(&engine->operations[i]))
            engine->operations[i].type = &fl_cuda_sampled_operation;
}

static bool reads(const fl_cuda_operation *operation, size_t node) {
    for (size_t i = 0; i < operation->input_count; i++)
        if (operation->inputs[i] == node)
            return true;
    return false;
}

static void ask_for_output(fl_cuda_operation *maker) {
    fl_cuda_engine *engine = maker->engine;
    fl_cuda_life values = {moment_forward(maker), moment_forward(maker)};
    fl_cuda_life gradient = {moment_back(maker), moment_back(maker)};
    if (maker->goes_back && maker->keeps_output)
        values.last = moment_back(maker);
    for (const fl_cuda_operation *user = maker + 1; user < engine->operations + engine->operation_count;
         user++) {
        const bool is_input = reads(user, maker->last);
        if (!is_input && user->tail.other != maker->last)
            continue;
        const bool keeps = is_input && user->goes_back && (user->keeps_inputs || user->type->is_loss);
        values.last = FL_MAX(values.last, keeps ? moment_back(user) : moment_forward(user));
        if (user->goes_back)
            gradient.first = moment_back(user);
    }
    fl_cuda_value *output = &engine->values[maker->last];
    const size_t bytes = fl_cuda_floats(fl_extent_size(engine->extents[maker->last]));
    ask(engine, &output->values, bytes, values);
    if (output->needs_gradient)
        ask(engine, &output->gradient,
            output->cells ? fl_cuda_floats(engine->settings.max_anchors * maker->node->shape.channels)
                          : bytes,
            gradient);
}

static void plan_operations(fl_cuda_engine *engine) {
    for (size_t i = 0; i < engine->operation_count; i++) {
        fl_cuda_operation *operation = &engine->operations[i];
        operation->state = fl_cuda_memory_host(&engine->memory, 1, FL_MAX(operation->type->state_size, 1));
        if (operation->state && operation->type->plan)
            operation->type->plan(operation);
    }
    for (size_t i = 0; i < engine->operation_count; i++)
        if (!engine->operations[i].type->is_loss)
            ask_for_output(&engine->operations[i]);
}

/* Detectors fill the GPU from one lane, and need their memory reused. Shared weights would tie two together.
 */
static bool gains_from_side_lane(const fl_cuda_engine *engine) {
    for (size_t i = 0; i < engine->graph->count; i++)
        if (engine->graph->nodes[i].layer.borrows)
            return false;
    return engine->settings.trains && engine->graph->sample_kind != FL_SAMPLE_SCENE;
}

static void reserve(fl_cuda_engine *engine) {
    const fl_engine_settings *settings = &engine->settings;
    fl_cuda_memory *memory = &engine->memory;
    const size_t tallies =
        (size_t)FL_MAX(settings->max_batch, FL_MAX(settings->max_regions, settings->max_anchors));
    fl_cuda_memory_ask(memory, &engine->tallies, tallies * sizeof(fl_tally), FL_FOR_EVER);
    for (fl_cuda_lane *lane = engine->main; lane <= engine->side; lane++) {
        lane->scratch_bytes = FL_MAX(engine->scratch_bytes, FL_LEAST_SCRATCH);
        fl_cuda_memory_ask(memory, &lane->scratch, lane->scratch_bytes, FL_FOR_EVER);
    }
    if (settings->trains)
        fl_cuda_updates_plan(&engine->planes, settings, memory, &engine->post);
    fl_cuda_post_plan(&engine->post, memory, fl_cuda_floats(engine->planes.size));
    fl_cuda_memory_commit(memory);
    fl_cuda_post_open(&engine->post, memory, engine->main);
    engine->fetched_tallies = fl_cuda_memory_host(memory, tallies, sizeof(fl_tally));
    if (engine->fault.failed)
        return;
    for (fl_cuda_lane *lane = engine->main; lane <= engine->side; lane++)
        fl_cuda_lane_lend_scratch(lane);
    fl_cuda_zero(engine->main, engine->tallies, tallies * sizeof(fl_tally));
    fl_cuda_planes_start(&engine->planes, &engine->post);
}

void fl_cuda_engine_start(fl_cuda_engine *engine) {
    const fl_graph *graph = engine->graph;
    fl_cuda_memory *memory = &engine->memory;
    memory->fault = &engine->fault;
    engine->main = &engine->lanes[0];
    engine->side = &engine->lanes[gains_from_side_lane(engine)];
    for (fl_cuda_lane *lane = engine->main; lane <= engine->side; lane++)
        fl_cuda_lane_open(lane, &engine->fault, engine->settings.tf32);
    engine->cudnn = fl_cudnn_new(memory, engine->settings.tf32, engine->settings.deterministic);
    engine->operations = fl_cuda_memory_host(memory, graph->count + 1, sizeof *engine->operations);
    engine->values = fl_cuda_memory_host(memory, graph->count, sizeof *engine->values);
    engine->tensor_has_gradient = fl_cuda_memory_host(memory, graph->layout.count, sizeof(bool));
    fl_extent *largest = fl_cuda_memory_host(memory, graph->count, sizeof *largest);
    bool *feeds_loss = fl_cuda_memory_host(memory, graph->count, sizeof *feeds_loss);
    fl_cuda_planes_plan(&engine->planes, graph, &engine->settings, memory);
    if (engine->fault.failed)
        return;
    measure_largest(engine, largest);
    find_gradients(engine, feeds_loss);
    match_operations(engine);
    plan_operations(engine);
    reserve(engine);
}

void fl_cuda_engine_free(fl_cuda_engine *engine) {
    for (size_t i = 0; i < FL_COUNT(engine->lanes); i++)
        fl_cuda_lane_close(&engine->lanes[i]);
    fl_cuda_replay_free(&engine->replay);
    for (size_t i = 0; i < engine->operation_count; i++)
        if (engine->operations[i].type->release && engine->operations[i].state)
            engine->operations[i].type->release(&engine->operations[i]);
    fl_cudnn_free(engine->cudnn);
    fl_cuda_post_close(&engine->post);
    fl_cuda_memory_free(&engine->memory);
    free(engine);
}
