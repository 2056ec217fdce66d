/* Group norm, which cuDNN's classic calls lack, and batch norm that has something to learn. */
#include "nn/cuda/operations/tail.h"
#include "nn/layers/normalisation.h"

typedef struct {
    float *mean, *variance; /* by row and channel; or what cuDNN saves */
    float *offsets, *slopes;
    float *unwanted_gradient; /* cuDNN writes the input's in any case */
} norm_state;

typedef enum { BY_GROUP, BY_BATCH, BY_RUNNING_FIGURES } statistics;

static bool match(fl_cuda_operation *operation) {
    const fl_layer_kind kind = operation->node->layer.kind;
    if (kind != FL_LAYER_GROUP_NORM && kind != FL_LAYER_BATCH_NORM)
        return false;
    operation->keeps_inputs = true;
    fl_cuda_tail_match(operation, false);
    return true;
}

static bool is_group_norm(const fl_cuda_operation *operation) {
    return operation->node->layer.kind == FL_LAYER_GROUP_NORM;
}

static void plan(fl_cuda_operation *operation) {
    norm_state *state = operation->state;
    const fl_extent extent = fl_cuda_output_extent(operation);
    const size_t bytes = fl_cuda_floats(extent.rows * extent.shape.channels);
    fl_cuda_ask_kept(operation, &state->mean, bytes);
    fl_cuda_ask_kept(operation, &state->variance, bytes);
    fl_cuda_ask_scratch(operation->engine, 2 * bytes);
    if (!operation->goes_back)
        return;
    fl_cuda_ask_brief(operation, &state->offsets, bytes, true);
    fl_cuda_ask_brief(operation, &state->slopes, bytes, true);
    if (!is_group_norm(operation) && !fl_cuda_input(operation)->needs_gradient)
        fl_cuda_ask_brief(operation, &state->unwanted_gradient, fl_cuda_floats(fl_extent_size(extent)), true);
}

/* A batch of one value, whose unbiased variance cuDNN cannot take, is a row with a group for each channel. */
static statistics statistics_of(const fl_cuda_operation *operation) {
    const fl_extent extent = fl_cuda_output_extent(operation);
    if (is_group_norm(operation))
        return BY_GROUP;
    if (!fl_cuda_is_training(operation->engine) ||
        fl_batch_norm_is_frozen(operation->engine->graph, operation->node))
        return BY_RUNNING_FIGURES;
    return extent.rows * fl_extent_area(extent) == 1 ? BY_GROUP : BY_BATCH;
}

static int32_t groups_of(const fl_cuda_operation *operation) {
    return (int32_t)(is_group_norm(operation) ? operation->node->layer.groups
                                              : operation->node->shape.channels);
}

static float *tensor_of(const fl_cuda_operation *operation, int which) {
    return fl_cuda_tensor(operation->engine, operation->node->first_tensor + (size_t)which);
}

static float *gradient_of(const fl_cuda_operation *operation, int which) {
    return fl_cuda_tensor_gradient(operation->engine, operation->node->first_tensor + (size_t)which);
}

static fl_cudnn_batch_norm batch_norm_of(const fl_cuda_operation *operation) {
    const norm_state *state = operation->state;
    return (fl_cudnn_batch_norm){.extent = fl_cuda_output_extent(operation),
                                 .input = fl_cuda_input(operation)->values,
                                 .weight = tensor_of(operation, FL_NORM_WEIGHT),
                                 .bias = tensor_of(operation, FL_NORM_BIAS),
                                 .running_mean = tensor_of(operation, FL_NORM_MEAN),
                                 .running_variance = tensor_of(operation, FL_NORM_VARIANCE),
                                 .saved_mean = state->mean,
                                 .saved_inverse = state->variance,
                                 .epsilon = operation->node->layer.epsilon,
                                 .momentum = operation->node->layer.momentum};
}

/* The normalisation as our kernels take it. */
static fl_cuda_finish_arguments finish_of(const fl_cuda_operation *operation) {
    const norm_state *state = operation->state;
    const bool by_group = statistics_of(operation) == BY_GROUP;
    return (fl_cuda_finish_arguments){
        .from = fl_cuda_input(operation)->values,
        .mean = by_group ? state->mean : tensor_of(operation, FL_NORM_MEAN),
        .variance = by_group ? state->variance : tensor_of(operation, FL_NORM_VARIANCE),
        .weight = tensor_of(operation, FL_NORM_WEIGHT),
        .shift = tensor_of(operation, FL_NORM_BIAS),
        .statistics_step = by_group ? (int32_t)operation->node->shape.channels : 0,
        .epsilon = (float)operation->node->layer.epsilon};
}

static fl_tiling tile_rows(const fl_cuda_operation *operation, bool sums) {
    const fl_extent extent = fl_cuda_output_extent(operation);
    return fl_cuda_tile(extent.rows, fl_extent_area(extent), extent.shape.channels, sums);
}

static void find_group_statistics(fl_cuda_operation *operation) {
    fl_cuda_lane *lane = operation->engine->main;
    const norm_state *state = operation->state;
    const float *input = fl_cuda_input(operation)->values;
    const fl_tiling tiling = tile_rows(operation, true);
    const fl_cuda_moments_arguments moments = {.input = input,
                                               .centres = input,
                                               .sums = lane->scratch,
                                               .tiling = tiling,
                                               .centres_step = (int64_t)tiling.length * tiling.channels};
    fl_cuda_group_statistics_arguments groups = {.input = input,
                                                 .sums = moments.sums,
                                                 .mean = state->mean,
                                                 .variance = state->variance,
                                                 .tiling = tiling,
                                                 .groups = groups_of(operation),
                                                 .momentum = operation->node->layer.momentum};
    if (!is_group_norm(operation)) {
        groups.running_mean = tensor_of(operation, FL_NORM_MEAN);
        groups.running_variance = tensor_of(operation, FL_NORM_VARIANCE);
    }
    fl_cuda_launch(lane, &fl_cuda_moments, fl_tiling_blocks(tiling), &moments);
    fl_cuda_launch(lane, &fl_cuda_group_statistics, (int64_t)tiling.segments * groups.groups, &groups);
}

static void forward(fl_cuda_operation *operation) {
    const statistics source = statistics_of(operation);
    if (source == BY_BATCH) {
        const fl_cudnn_batch_norm norm = batch_norm_of(operation);
        float *output = fl_cuda_output(operation)->values;
        fl_cudnn_normalise(operation->engine->cudnn, operation->engine->main, &norm, output);
        fl_cuda_tail_forward(operation, (fl_cuda_finish_arguments){.from = output});
        return;
    }
    if (source == BY_GROUP)
        find_group_statistics(operation);
    fl_cuda_tail_forward(operation, finish_of(operation));
}

static void go_back_by_kernels(fl_cuda_operation *operation, fl_cuda_sink input) {
    fl_cuda_lane *lane = operation->engine->main;
    const norm_state *state = operation->state;
    const fl_cuda_finish_arguments norm = finish_of(operation);
    const fl_tiling tiling = tile_rows(operation, true);
    const float *gradient = fl_cuda_output(operation)->gradient;
    float *sums = lane->scratch;
    fl_cuda_launch(
        lane, &fl_cuda_moments, fl_tiling_blocks(tiling),
        &(fl_cuda_moments_arguments){norm.from, gradient, norm.mean, sums, tiling, norm.statistics_step});
    fl_cuda_launch(lane, &fl_cuda_norm_to_weights, tiling.channels,
                   &(fl_cuda_norm_to_weights_arguments){
                       sums, norm.variance, gradient_of(operation, FL_NORM_WEIGHT),
                       gradient_of(operation, FL_NORM_BIAS), tiling, norm.statistics_step, norm.epsilon});
    if (!input.values)
        return;
    fl_cuda_norm_to_input_arguments back = {.from = gradient,
                                            .input = norm.from,
                                            .mean = norm.mean,
                                            .variance = norm.variance,
                                            .weight = norm.weight,
                                            .to = input.values,
                                            .tiling = tile_rows(operation, false),
                                            .statistics_step = norm.statistics_step,
                                            .epsilon = norm.epsilon,
                                            .adds = input.adds};
    if (statistics_of(operation) == BY_GROUP) {
        back.offsets = state->offsets;
        back.slopes = state->slopes;
        fl_cuda_launch(lane, &fl_cuda_group_slopes, (int64_t)tiling.segments * groups_of(operation),
                       &(fl_cuda_group_slopes_arguments){sums, norm.variance, norm.weight, state->offsets,
                                                         state->slopes, tiling, groups_of(operation),
                                                         norm.epsilon});
    }
    fl_cuda_launch(lane, &fl_cuda_norm_to_input, fl_tiling_blocks(back.tiling), &back);
}

static void backward(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    fl_cuda_tail_backward(operation, (fl_cuda_sink){0});
    fl_cuda_sink input = fl_cuda_gradient_sink(engine, operation->inputs[0]);
    if (statistics_of(operation) != BY_BATCH) {
        go_back_by_kernels(operation, input);
        return;
    }
    if (!input.values)
        input = (fl_cuda_sink){((const norm_state *)operation->state)->unwanted_gradient, false};
    const fl_cudnn_batch_norm norm = batch_norm_of(operation);
    fl_cudnn_normalise_back(engine->cudnn, engine->main, &norm, fl_cuda_output(operation)->gradient, input,
                            gradient_of(operation, FL_NORM_WEIGHT), gradient_of(operation, FL_NORM_BIAS));
}

const fl_cuda_operation_type fl_cuda_norm_operation = {
    .match = match, .plan = plan, .forward = forward, .backward = backward, .state_size = sizeof(norm_state)};
