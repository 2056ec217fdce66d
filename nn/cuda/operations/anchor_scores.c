/* With channels last, a level's outputs are already in the order of its anchors. */
#include "nn/cuda/operations/operations.h"

typedef struct {
    float *copies[FL_MAX_NODE_INPUTS]; /* pinned */
    fl_level_outputs levels[FL_MAX_LEVELS];
    const fl_anchor_sample *samples;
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
    for (size_t level = 0; level < operation->input_count / 2; level++)
        state->levels[level] = (fl_level_outputs){state->copies[2 * level], state->copies[2 * level + 1]};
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

static void stage(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    const fl_detector_targets *targets = engine->pass->targets;
    if (fl_cuda_is_training(engine))
        ((anchor_state *)operation->state)->samples = fl_cuda_post_copy(
            &engine->post, targets->anchors, (size_t)targets->anchor_count * sizeof(fl_anchor_sample));
}

static void backward(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    const int64_t count = engine->pass->targets->anchor_count;
    fl_cuda_anchor_loss_arguments loss = {.samples = ((const anchor_state *)operation->state)->samples,
                                          .tallies = fl_cuda_tallies(engine, count),
                                          .count = (uint32_t)count,
                                          .weight = (double)engine->pass->batch->size / (double)count};
    for (size_t level = 0; level < operation->input_count / 2; level++) {
        const size_t objectness = operation->inputs[2 * level], deltas = operation->inputs[2 * level + 1];
        loss.objectness[level] = engine->values[objectness].values;
        loss.deltas[level] = engine->values[deltas].values;
        loss.objectness_gradients[level] = fl_cuda_gradient_to_add_to(engine, objectness);
        loss.delta_gradients[level] = fl_cuda_gradient_to_add_to(engine, deltas);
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
