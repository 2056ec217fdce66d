#include "nn/cuda/operations/operations.h"

enum { LOGITS, DELTAS };

typedef struct {
    const fl_region *regions;
    const int32_t *targets;
} region_state;

static bool match(fl_cuda_operation *operation) {
    return operation->node->layer.kind == FL_LAYER_REGION_SCORES;
}

static void plan(fl_cuda_operation *operation) {
    const size_t regions = (size_t)operation->engine->settings.max_regions;
    fl_cuda_post_expect(&operation->engine->post, regions * sizeof(fl_region));
    fl_cuda_post_expect(&operation->engine->post, regions * sizeof(int32_t));
}

static void stage(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    region_state *state = operation->state;
    const fl_region *regions = engine->pass->targets->regions;
    const size_t count = (size_t)engine->pass->targets->region_count;
    if (!fl_cuda_is_training(engine))
        return;
    state->regions = fl_cuda_post_copy(&engine->post, regions, count * sizeof *regions);
    const fl_cuda_parcel targets = fl_cuda_post_add(&engine->post, count * sizeof(int32_t));
    for (size_t i = 0; i < count; i++)
        ((int32_t *)targets.host)[i] = regions[i].target;
    state->targets = targets.device;
    engine->totals.samples += engine->pass->batch->size;
}

static void forward(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    float *const rooms[] = {[LOGITS] = engine->pass->logits, [DELTAS] = engine->pass->deltas};
    for (size_t i = 0; i < FL_COUNT(rooms); i++)
        fl_cuda_post_fetch(&engine->post, rooms[i], engine->values[operation->inputs[i]].values,
                           fl_cuda_floats(fl_extent_size(engine->extents[operation->inputs[i]])));
}

/* This is the last node, so nothing has written its inputs' gradients before. */
static void backward(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    const region_state *state = operation->state;
    const int64_t count = engine->pass->targets->region_count, classes = operation->node->shape.channels;
    const fl_cuda_softmax_loss_arguments class_loss = {
        .logits = engine->values[operation->inputs[LOGITS]].values,
        .targets = state->targets,
        .gradient = fl_cuda_gradient_sink(engine, operation->inputs[LOGITS]).values,
        .tallies = fl_cuda_tallies(engine, count),
        .shared = (int32_t)classes,
        .pitch = (int32_t)classes,
        .scale = 1 / (float)count,
        .weight = (double)engine->pass->batch->size / (double)count,
        .part = FL_LOSS_CLASS};
    const fl_cuda_box_loss_arguments box_loss = {
        .regions = state->regions,
        .deltas = engine->values[operation->inputs[DELTAS]].values,
        .gradient = fl_cuda_gradient_sink(engine, operation->inputs[DELTAS]).values,
        .tallies = class_loss.tallies,
        .count = (uint32_t)(count * classes),
        .classes = (uint32_t)classes,
        .scale = class_loss.scale,
        .weight = class_loss.weight};
    fl_cuda_launch(engine->main, &fl_cuda_softmax_loss, count, &class_loss);
    fl_cuda_launch(engine->main, &fl_cuda_box_loss, fl_blocks_for(box_loss.count), &box_loss);
}

const fl_cuda_operation_type fl_cuda_region_scores_operation = {.match = match,
                                                                .plan = plan,
                                                                .stage = stage,
                                                                .forward = forward,
                                                                .backward = backward,
                                                                .state_size = sizeof(region_state),
                                                                .is_loss = true};
