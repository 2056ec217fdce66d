/* The loss of a graph for images or a table, and its predictions. */
#include "nn/cuda/kernels/moves.h"
#include "nn/cuda/operations/operations.h"

typedef struct {
    const int32_t *labels;
    const float *wanted; /* in their place, for a loss that takes targets */
    fl_tally *tallies;
    float *in_order; /* where the last node is a picture: its logits or their gradient, channel by channel */
} objective_state;

static bool match(fl_cuda_operation *operation) {
    operation->inputs[0] = operation->first;
    operation->input_count = 1;
    return true;
}

static bool takes_labels(const fl_cuda_operation *operation) {
    return operation->engine->graph->objective.loss == FL_SOFTMAX_CROSS_ENTROPY;
}

static size_t answer_bytes(const fl_cuda_operation *operation) {
    const fl_extent extent = fl_cuda_input_extent(operation);
    return takes_labels(operation) ? (size_t)extent.rows * sizeof(int32_t)
                                   : fl_cuda_floats(fl_extent_size(extent));
}

static void plan(fl_cuda_operation *operation) {
    const fl_extent extent = fl_cuda_input_extent(operation);
    fl_cuda_post_expect(&operation->engine->post, answer_bytes(operation));
    if (fl_extent_is_interleaved(extent))
        fl_cuda_ask_kept(operation, &((objective_state *)operation->state)->in_order,
                         fl_cuda_floats(fl_extent_size(extent)));
}

static void stage(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    objective_state *state = operation->state;
    const fl_batch *batch = engine->pass->batch;
    if (engine->pass->purpose == FL_TO_PREDICT)
        return;
    if (takes_labels(operation))
        state->labels = fl_cuda_post_copy(&engine->post, batch->labels, answer_bytes(operation));
    else
        state->wanted = fl_cuda_post_copy(&engine->post, engine->pass->wanted, answer_bytes(operation));
    state->tallies = fl_cuda_tallies(engine, batch->size);
    engine->totals.samples += batch->size;
}

static void transpose(const fl_cuda_operation *operation, const float *from, float *to, int64_t height) {
    const fl_extent extent = fl_cuda_input_extent(operation);
    const fl_cuda_transpose_arguments arguments = {.from = from,
                                                   .to = to,
                                                   .count = (uint32_t)fl_extent_size(extent),
                                                   .height = (uint32_t)height,
                                                   .width = (uint32_t)(fl_shape_size(extent.shape) / height)};
    fl_cuda_launch(operation->engine->main, &fl_cuda_transpose, fl_blocks_for(arguments.count), &arguments);
}

static const float *order_logits(const fl_cuda_operation *operation) {
    const objective_state *state = operation->state;
    const float *logits = fl_cuda_input(operation)->values;
    if (!state->in_order)
        return logits;
    transpose(operation, logits, state->in_order, fl_extent_area(fl_cuda_input_extent(operation)));
    return state->in_order;
}

static void judge(const fl_cuda_operation *operation, float *gradient) {
    const fl_cuda_engine *engine = operation->engine;
    const objective_state *state = operation->state;
    const fl_objective objective = engine->graph->objective;
    const fl_extent extent = fl_cuda_input_extent(operation);
    const int32_t size = (int32_t)fl_shape_size(extent.shape);
    const float *logits = order_logits(operation), scale = 1 / (float)extent.rows;
    if (takes_labels(operation)) {
        const fl_cuda_softmax_loss_arguments loss = {.logits = logits,
                                                     .targets = state->labels,
                                                     .gradient = gradient,
                                                     .tallies = state->tallies,
                                                     .shared = size,
                                                     .pitch = size,
                                                     .scale = scale,
                                                     .weight = 1,
                                                     .judgement = FL_JUDGE_FIRST,
                                                     .top_k = (int32_t)FL_MIN(objective.top_k, size)};
        fl_cuda_launch(engine->main, &fl_cuda_softmax_loss, extent.rows, &loss);
    } else {
        const fl_cuda_target_loss_arguments loss = {.logits = logits,
                                                    .wanted = state->wanted,
                                                    .gradient = gradient,
                                                    .tallies = state->tallies,
                                                    .size = size,
                                                    .scale = scale,
                                                    .squares = objective.loss == FL_MEAN_SQUARED_ERROR};
        fl_cuda_launch(engine->main, &fl_cuda_target_loss, extent.rows, &loss);
    }
}

static void forward(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    if (engine->pass->purpose == FL_TO_EVALUATE)
        judge(operation, NULL);
    else
        fl_cuda_post_fetch(&engine->post, engine->pass->logits, order_logits(operation),
                           fl_cuda_floats(fl_extent_size(fl_cuda_input_extent(operation))));
}

static void backward(fl_cuda_operation *operation) {
    const objective_state *state = operation->state;
    float *gradient = fl_cuda_gradient_sink(operation->engine, operation->inputs[0]).values;
    judge(operation, state->in_order ? state->in_order : gradient);
    if (state->in_order && gradient)
        transpose(operation, state->in_order, gradient, fl_cuda_input_extent(operation).shape.channels);
}

const fl_cuda_operation_type fl_cuda_objective_operation = {.match = match,
                                                            .plan = plan,
                                                            .stage = stage,
                                                            .forward = forward,
                                                            .backward = backward,
                                                            .state_size = sizeof(objective_state),
                                                            .is_loss = true};
