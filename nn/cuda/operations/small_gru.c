/* One GRU layer with a small state, where cuDNN's launches for each step would take longer than their work.
 */
#include "nn/cuda/kernels/moves.h"
#include "nn/cuda/kernels/recurrence.h"
#include "nn/cuda/operations/tail.h"
#include "nn/layers/gru.h"

typedef struct {
    fl_recurrence rows;
    float *transposed, *state_gradients;
} small_gru_state;

static bool match(fl_cuda_operation *operation) {
    operation->keeps_inputs = true;
    return operation->node->layer.kind == FL_LAYER_GRU &&
           operation->node->layer.outputs <= FL_MAX_SMALL_STATE;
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

static fl_cuda_matrix input_of(const fl_cuda_operation *operation) {
    const fl_extent extent = fl_cuda_input_extent(operation);
    return fl_cuda_dense(fl_cuda_input(operation)->values, extent.rows, fl_shape_size(extent.shape));
}

static const float *tensor_of(const fl_cuda_operation *operation, size_t index) {
    return fl_cuda_tensor(operation->engine, operation->node->first_tensor + index);
}

static fl_cuda_matrix input_weights_of(const fl_cuda_operation *operation) {
    return fl_cuda_dense(tensor_of(operation, FL_FROM_INPUT), FL_GATES * operation->node->layer.outputs,
                         input_of(operation).columns);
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
    fl_cuda_multiply(lane, input_of(operation), fl_cuda_transposed(input_weights_of(operation)),
                     (fl_cuda_sink){state->rows.gates, false}, FL_GATES * size);
    fl_cuda_launch(lane, &fl_cuda_recur, operation->engine->pass->sessions->count, &recur);
}

static void learn_source(const fl_cuda_operation *operation, size_t source, fl_cuda_matrix values,
                         fl_cuda_matrix gradients) {
    fl_cuda_engine *engine = operation->engine;
    const size_t weight = operation->node->first_tensor + source;
    fl_cuda_multiply(engine->main, fl_cuda_transposed(gradients), values, fl_cuda_tensor_sink(engine, weight),
                     values.columns);
    fl_cuda_run_gate(engine->main, (fl_cuda_gate_arguments){.from = gradients.values}, gradients.rows,
                     gradients.columns, fl_cuda_tensor_sink(engine, weight + FL_GRU_SOURCES));
}

static void backward(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    const small_gru_state *state = operation->state;
    const fl_cuda_matrix input = input_of(operation);
    const int64_t size = operation->node->layer.outputs;
    const fl_cuda_matrix input_gradients = fl_cuda_dense(state->rows.gates, input.rows, FL_GATES * size);
    const fl_cuda_recur_back_arguments back = {.rows = state->rows,
                                               .weights = tensor_of(operation, FL_FROM_STATE),
                                               .output_gradient = fl_cuda_output(operation)->gradient,
                                               .state_gradients = state->state_gradients,
                                               .size = (int32_t)size};
    fl_cuda_launch(engine->main, &fl_cuda_recur_back, engine->pass->sessions->count, &back);
    fl_cuda_multiply(engine->main, input_gradients, input_weights_of(operation),
                     fl_cuda_gradient_sink(engine, operation->inputs[0]), input.columns);
    learn_source(operation, FL_FROM_INPUT, input, input_gradients);
    learn_source(operation, FL_FROM_STATE, fl_cuda_dense(state->rows.before, input.rows, size),
                 fl_cuda_dense(state->state_gradients, input.rows, FL_GATES * size));
}

const fl_cuda_operation_type fl_cuda_small_gru_operation = {.match = match,
                                                            .plan = plan,
                                                            .stage = stage,
                                                            .forward = forward,
                                                            .backward = backward,
                                                            .state_size = sizeof(small_gru_state)};
