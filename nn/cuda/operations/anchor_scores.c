/* With channels last, a level's outputs are already in the order of its anchors. */
#include "nn/cuda/operations/operations.h"

typedef struct {
    float *copies[FL_MAX_NODE_INPUTS]; /* pinned */
    fl_level_outputs levels[FL_MAX_LEVELS];
    const fl_anchor_sample *samples;
    const int32_t *places;
} anchor_state;

static bool match(fl_cuda_operation *operation) {
    return operation->node->layer.kind == FL_LAYER_ANCHOR_SCORES;
}

static size_t input_bytes(const fl_cuda_operation *operation, size_t input) {
    return fl_cuda_floats(fl_extent_size(operation->engine->extents[operation->inputs[input]]));
}

static void plan(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    anchor_state *state = operation->state;
    fl_cuda_post_expect(&engine->post, (size_t)engine->settings.max_anchors * sizeof(fl_anchor_sample));
    for (size_t i = 0; i < operation->input_count; i++)
        state->copies[i] = fl_cuda_memory_pinned(&engine->memory, input_bytes(operation, i));
    const size_t most = (size_t)engine->settings.max_anchors;
    fl_cuda_post_expect(&engine->post, most * sizeof *state->places);
    for (size_t level = 0; level < operation->input_count / 2; level++) {
        state->levels[level] = (fl_level_outputs){state->copies[2 * level], state->copies[2 * level + 1]};
        engine->cells[level].list = fl_cuda_memory_host(&engine->memory, most, sizeof(int32_t));
        fl_cuda_post_expect(&engine->post, most * sizeof(int32_t));
    }
}

fl_anchor_outputs fl_cuda_read_anchors(fl_cuda_operation *operation) {
    const fl_cuda_engine *engine = operation->engine;
    const fl_cuda_lane *lane = engine->main;
    const anchor_state *state = operation->state;
    for (size_t i = 0; i < operation->input_count; i++)
        FL_CUDA(lane->fault,
                cudaMemcpyAsync(state->copies[i], engine->values[operation->inputs[i]].values,
                                input_bytes(operation, i), cudaMemcpyDeviceToHost, lane->stream));
    FL_CUDA(lane->fault, cudaStreamSynchronize(lane->stream));
    return (fl_anchor_outputs){state->levels};
}

/* Adds the sample's cell to its level's, and returns its place among the anchors of those. */
static int32_t place_sample(const fl_cuda_operation *operation, const fl_anchor_sample *sample) {
    const fl_extent extent = operation->engine->extents[operation->inputs[2 * sample->level]];
    const int32_t in_cell = (int32_t)extent.shape.channels;
    const int32_t cell = sample->picture * (int32_t)fl_extent_area(extent) + sample->index / in_cell;
    fl_cuda_cells *cells = &operation->engine->cells[sample->level];
    if (cells->count == 0 || cells->list[cells->count - 1] != cell)
        cells->list[cells->count++] = cell;
    return (cells->count - 1) * in_cell + sample->index % in_cell;
}

static void stage(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    anchor_state *state = operation->state;
    const fl_anchor_sample *samples = engine->pass->targets->anchors;
    const size_t count = (size_t)engine->pass->targets->anchor_count;
    if (!fl_cuda_is_training(engine))
        return;
    state->samples = fl_cuda_post_copy(&engine->post, samples, count * sizeof *samples);
    const fl_cuda_parcel places = fl_cuda_post_add(&engine->post, count * sizeof *state->places);
    state->places = places.device;
    for (size_t level = 0; level < FL_MAX_LEVELS; level++)
        engine->cells[level].count = 0;
    for (size_t i = 0; i < count; i++)
        ((int32_t *)places.host)[i] = place_sample(operation, &samples[i]);
    for (fl_cuda_cells *cells = engine->cells; cells < engine->cells + FL_MAX_LEVELS; cells++)
        cells->on_device =
            fl_cuda_post_copy(&engine->post, cells->list, (size_t)cells->count * sizeof(int32_t));
}

static void backward(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    const int64_t count = engine->pass->targets->anchor_count;
    const anchor_state *state = operation->state;
    fl_cuda_anchor_loss_arguments loss = {.samples = state->samples,
                                          .places = state->places,
                                          .tallies = fl_cuda_tallies(engine, count),
                                          .count = (uint32_t)count,
                                          .weight = (double)engine->pass->batch->size / (double)count};
    for (size_t level = 0; level < operation->input_count / 2; level++) {
        const size_t objectness = operation->inputs[2 * level], deltas = operation->inputs[2 * level + 1];
        loss.objectness[level] = engine->values[objectness].values;
        loss.deltas[level] = engine->values[deltas].values;
        loss.objectness_gradients[level] = fl_cuda_gradient_to_add_to(engine, objectness);
        loss.delta_gradients[level] = fl_cuda_gradient_to_add_to(engine, deltas);
        loss.has_few_objectness[level] = engine->values[objectness].cells != NULL;
        loss.has_few_deltas[level] = engine->values[deltas].cells != NULL;
        loss.anchors[level] = (int32_t)fl_shape_size(engine->extents[objectness].shape);
    }
    fl_cuda_launch(engine->main, &fl_cuda_anchor_loss, fl_blocks_for(count), &loss);
}

const fl_cuda_operation_type fl_cuda_anchor_scores_operation = {.match = match,
                                                                .plan = plan,
                                                                .stage = stage,
                                                                .backward = backward,
                                                                .state_size = sizeof(anchor_state),
                                                                .is_loss = true};
