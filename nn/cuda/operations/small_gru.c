/* One GRU layer with a small state, where cuDNN's launches for each step would take longer than their work.
 */
#include "nn/cuda/kernels/moves.h"
#include "nn/cuda/kernels/recurrence.h"
#include "nn/cuda/operations/operations.h"
#include "nn/layers/gru.h"

typedef struct {
    fl_recurrence rows;
    float *transposed, *state_gradients;
} small_gru_state;

static bool match(fl_cuda_operation *operation) {
    operation->keeps_inputs = true;
    return fl_cuda_is_standard_gru(operation) && operation->node->layer.outputs <= FL_MAX_SMALL_STATE;
}

static void plan(fl_cuda_operation *operation) {
    small_gru_state *state = operation->state;
    const fl_extent extent = fl_cuda_output_extent(operation);
    const size_t bytes = fl_cuda_floats(fl_extent_size(extent));
    fl_cuda_ask_kept(operation, &state->rows.gates, FL_GATES * bytes);
    fl_cuda_ask_kept(operation, &state->rows.before, bytes);
    fl_cuda_ask_kept(operation, &state->rows.reset_factor, bytes);
    fl_cuda_ask_brief(operation, &state->transposed,
                      fl_cuda_floats(FL_GATES * extent.shape.channels * extent.shape.channels), false);
    if (operation->goes_back)
        fl_cuda_ask_brief(operation, &state->state_gradients, FL_GATES * bytes, true);
    fl_cuda_post_expect(&operation->engine->post, (size_t)extent.rows * sizeof *state->rows.starts);
    fl_cuda_post_expect(&operation->engine->post, (size_t)extent.rows * sizeof *state->rows.lengths);
}

static void stage(fl_cuda_operation *operation) {
    fl_cuda_post *post = &operation->engine->post;
    fl_recurrence *rows = &((small_gru_state *)operation->state)->rows;
    const fl_sessions *sessions = operation->engine->pass->sessions;
    rows->starts = fl_cuda_post_copy(post, sessions->starts, (size_t)sessions->steps * sizeof *rows->starts);
    rows->lengths =
        fl_cuda_post_copy(post, sessions->lengths, (size_t)sessions->count * sizeof *rows->lengths);
}

static const float *tensor_of(const fl_cuda_operation *operation, size_t index) {
    return fl_cuda_tensor(operation->engine, operation->node->first_tensor + index);
}

static void forward(fl_cuda_operation *operation) {
    fl_cuda_lane *lane = operation->engine->main;
    const small_gru_state *state = operation->state;
    const uint32_t size = (uint32_t)operation->node->layer.outputs;
    const fl_cuda_transpose_arguments transpose = {.from = tensor_of(operation, FL_FROM_STATE),
                                                   .to = state->transposed,
                                                   .count = FL_GATES * size * size,
                                                   .height = FL_GATES * size,
                                                   .width = size};
    const fl_cuda_recur_arguments recur = {.rows = state->rows,
                                           .weights = state->transposed,
                                           .input_bias = tensor_of(operation, FL_GRU_SOURCES + FL_FROM_INPUT),
                                           .state_bias = tensor_of(operation, FL_GRU_SOURCES + FL_FROM_STATE),
                                           .output = fl_cuda_output(operation)->values,
                                           .size = (int32_t)size};
    fl_cuda_launch(lane, &fl_cuda_transpose, fl_blocks_for(transpose.count), &transpose);
    fl_cuda_begin_recurrence(operation, state->rows.gates);
    fl_cuda_launch(lane, &fl_cuda_recur, operation->engine->pass->sessions->count, &recur);
}

static void backward(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    const small_gru_state *state = operation->state;
    const fl_cuda_recur_back_arguments back = {.rows = state->rows,
                                               .weights = tensor_of(operation, FL_FROM_STATE),
                                               .output_gradient = fl_cuda_output(operation)->gradient,
                                               .state_gradients = state->state_gradients,
                                               .size = (int32_t)operation->node->layer.outputs};
    fl_cuda_launch(engine->main, &fl_cuda_recur_back, engine->pass->sessions->count, &back);
    fl_cuda_finish_recurrence(operation, state->rows.before, state->rows.gates, state->state_gradients);
}

const fl_cuda_operation_type fl_cuda_small_gru_operation = {.match = match,
                                                            .plan = plan,
                                                            .stage = stage,
                                                            .forward = forward,
                                                            .backward = backward,
                                                            .state_size = sizeof(small_gru_state)};
