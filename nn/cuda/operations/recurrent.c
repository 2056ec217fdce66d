/* A GRU, an LSTM or an RNN, with a product and a kernel for each step. Its sequences are the batch's
 * sessions, or else its rows. With channels last, a row's steps lie one after another, so neither needs to be
 * moved. */
#include "nn/layers/recurrent.h"
#include "nn/cuda/kernels/cells.h"
#include "nn/cuda/operations/tail.h"

typedef struct {
    fl_cell_rows rows; /* has `states` only if the output is just the last of them */
    float *products, *state_gradients, *carried, *carried_cells;
} recurrent_state;

static bool match(fl_cuda_operation *operation) {
    operation->keeps_inputs = operation->keeps_output = true;
    return fl_is_recurrent(operation->node->layer.kind);
}

static bool takes_sessions(const fl_cuda_operation *operation) {
    return operation->engine->graph->sample_kind == FL_SAMPLE_SESSION;
}

static bool gives_last_only(const fl_cuda_operation *operation) {
    return operation->node->layer.last_step && !takes_sessions(operation);
}

static int64_t steps_in_row(const fl_cuda_operation *operation) {
    return takes_sessions(operation) ? 1 : fl_cuda_input_extent(operation).shape.height;
}

/* It has a row for each step of each sequence. */
static fl_cuda_matrix input_of(const fl_cuda_operation *operation) {
    const fl_extent extent = fl_cuda_input_extent(operation);
    const int64_t steps = steps_in_row(operation);
    return fl_cuda_dense(fl_cuda_input(operation)->values, extent.rows * steps,
                         fl_shape_size(extent.shape) / steps);
}

static void plan(fl_cuda_operation *operation) {
    recurrent_state *state = operation->state;
    const fl_layer *layer = &operation->node->layer;
    const size_t gates = (size_t)fl_recurrent_gates(layer->kind);
    const int64_t values = input_of(operation).rows * layer->outputs;
    const size_t bytes = fl_cuda_floats(values),
                 step_bytes = fl_cuda_floats(values / steps_in_row(operation));
    fl_cuda_check_size(operation->engine, operation->node, (int64_t)gates * values);
    fl_cuda_ask_kept(operation, &state->rows.gates, gates * bytes);
    fl_cuda_ask_kept(operation, &state->rows.before, bytes);
    if (gives_last_only(operation))
        fl_cuda_ask_kept(operation, &state->rows.states, bytes);
    if (layer->kind != FL_LAYER_RNN)
        fl_cuda_ask_kept(operation, &state->rows.memory, bytes);
    fl_cuda_ask_brief(operation, &state->products, gates * step_bytes, false);
    if (!operation->goes_back)
        return;
    fl_cuda_ask_brief(operation, &state->carried, step_bytes, true);
    if (layer->kind == FL_LAYER_LSTM)
        fl_cuda_ask_brief(operation, &state->carried_cells, step_bytes, true);
    if (layer->kind == FL_LAYER_GRU)
        fl_cuda_ask_brief(operation, &state->state_gradients, gates * bytes, true);
}

static int64_t count_steps(const fl_cuda_operation *operation) {
    return takes_sessions(operation) ? operation->engine->pass->sessions->steps : steps_in_row(operation);
}

static int32_t first_row_of(const fl_cuda_operation *operation, int64_t step) {
    return takes_sessions(operation) ? operation->engine->pass->sessions->starts[step] : (int32_t)step;
}

static fl_cell_step step_at(const fl_cuda_operation *operation, int64_t step) {
    const fl_layer *layer = &operation->node->layer;
    const int64_t sequences = takes_sessions(operation)
                                  ? fl_sessions_width(operation->engine->pass->sessions, step)
                                  : fl_cuda_input_extent(operation).rows;
    return (fl_cell_step){.count = (uint32_t)(sequences * layer->outputs),
                          .size = (int32_t)layer->outputs,
                          .gate_count = (int32_t)fl_recurrent_gates(layer->kind),
                          .first = first_row_of(operation, step),
                          .earlier = step > 0 ? first_row_of(operation, step - 1) : -1,
                          .spacing = (int32_t)steps_in_row(operation),
                          .kind = layer->kind};
}

/* The rows of an array, from `first` on, that belong to the sequences of a step. */
static fl_cuda_matrix rows_in(fl_cell_step step, const float *array, int64_t first, int64_t columns) {
    return (fl_cuda_matrix){array + first * columns, step.count / (uint32_t)step.size, columns,
                            step.spacing * columns, false};
}

static fl_cell_rows rows_of(const fl_cuda_operation *operation) {
    fl_cell_rows rows = ((const recurrent_state *)operation->state)->rows;
    if (!gives_last_only(operation))
        rows.states = fl_cuda_output(operation)->values;
    return rows;
}

static fl_cuda_matrix weights_of(const fl_cuda_operation *operation, size_t source) {
    const size_t tensor = operation->node->first_tensor + source;
    const int64_t *shape = operation->engine->graph->layout.tensors[tensor].shape;
    return fl_cuda_dense(fl_cuda_tensor(operation->engine, tensor), shape[0], shape[1]);
}

static bool has_bias(const fl_cuda_operation *operation, size_t source) {
    return FL_GRU_SOURCES + source < operation->node->tensor_count;
}

static const float *bias_of(const fl_cuda_operation *operation, size_t source) {
    const size_t tensor = operation->node->first_tensor + FL_GRU_SOURCES + source;
    return has_bias(operation, source) ? fl_cuda_tensor(operation->engine, tensor) : NULL;
}

void fl_cuda_begin_recurrence(const fl_cuda_operation *operation, float *products) {
    const fl_cuda_matrix weights = weights_of(operation, FL_FROM_INPUT);
    fl_cuda_multiply(operation->engine->main, input_of(operation), fl_cuda_transposed(weights),
                     (fl_cuda_sink){products, false}, weights.rows);
}

static void forward(fl_cuda_operation *operation) {
    fl_cuda_lane *lane = operation->engine->main;
    const recurrent_state *state = operation->state;
    const fl_cuda_matrix weights = weights_of(operation, FL_FROM_STATE);
    fl_cuda_cell_arguments cell = {.rows = rows_of(operation),
                                   .products = state->products,
                                   .input_bias = bias_of(operation, FL_FROM_INPUT),
                                   .state_bias = bias_of(operation, FL_FROM_STATE),
                                   .forget_bias = (float)operation->node->layer.forget_bias};
    fl_cuda_begin_recurrence(operation, cell.rows.gates);
    for (int64_t step = 0, steps = count_steps(operation); step < steps; step++) {
        cell.step = step_at(operation, step);
        if (step > 0)
            fl_cuda_multiply(lane, rows_in(cell.step, cell.rows.states, cell.step.earlier, weights.columns),
                             fl_cuda_transposed(weights), (fl_cuda_sink){state->products, false},
                             weights.rows);
        if (gives_last_only(operation) && step == steps - 1)
            cell.copy = fl_cuda_output(operation)->values;
        fl_cuda_launch(lane, &fl_cuda_cell, fl_blocks_for(cell.step.count), &cell);
    }
}

/* Leaves the gradients of the input's products in the gates, and those of the state's in `to_products`. */
static void go_back_in_time(const fl_cuda_operation *operation, const float *to_products) {
    fl_cuda_lane *lane = operation->engine->main;
    const recurrent_state *state = operation->state;
    const fl_cuda_matrix weights = weights_of(operation, FL_FROM_STATE);
    const float *gradient = fl_cuda_output(operation)->gradient;
    const bool last_only = gives_last_only(operation);
    fl_cuda_cell_back_arguments back = {
        .rows = rows_of(operation),
        .state_gradients = state->state_gradients,
        .carried = state->carried,
        .carried_cells = state->carried_cells,
        .pitch = (int32_t)(weights.columns * (last_only ? 1 : steps_in_row(operation)))};
    for (int64_t step = count_steps(operation); step-- > 0; back.continuing = back.step.count) {
        back.step = step_at(operation, step);
        if (last_only)
            back.gradient = back.continuing ? NULL : gradient;
        else
            back.gradient = gradient + back.step.first * weights.columns;
        fl_cuda_launch(lane, &fl_cuda_cell_back, fl_blocks_for(back.step.count), &back);
        if (step > 0)
            fl_cuda_multiply(lane, rows_in(back.step, to_products, back.step.first, weights.rows), weights,
                             (fl_cuda_sink){state->carried, back.step.kind == FL_LAYER_GRU}, weights.columns);
    }
}

static void learn_source(const fl_cuda_operation *operation, size_t source, const float *values,
                         const float *gradients) {
    fl_cuda_engine *engine = operation->engine;
    const size_t weight = operation->node->first_tensor + source;
    const fl_cuda_matrix weights = weights_of(operation, source);
    const int64_t rows = input_of(operation).rows;
    fl_cuda_multiply(engine->main, fl_cuda_transposed(fl_cuda_dense(gradients, rows, weights.rows)),
                     fl_cuda_dense(values, rows, weights.columns), fl_cuda_tensor_sink(engine, weight),
                     weights.columns);
    if (has_bias(operation, source))
        fl_cuda_run_gate(engine->main, (fl_cuda_gate_arguments){.from = gradients}, rows, weights.rows,
                         fl_cuda_tensor_sink(engine, weight + FL_GRU_SOURCES));
}

void fl_cuda_finish_recurrence(const fl_cuda_operation *operation, const float *before,
                               const float *input_gradients, const float *state_gradients) {
    fl_cuda_engine *engine = operation->engine;
    const fl_cuda_matrix input = input_of(operation), weights = weights_of(operation, FL_FROM_INPUT);
    fl_cuda_multiply(engine->main, fl_cuda_dense(input_gradients, input.rows, weights.rows), weights,
                     fl_cuda_gradient_sink(engine, operation->inputs[0]), input.columns);
    learn_source(operation, FL_FROM_INPUT, input.values, input_gradients);
    learn_source(operation, FL_FROM_STATE, before, state_gradients);
}

static void backward(fl_cuda_operation *operation) {
    const recurrent_state *state = operation->state;
    const float *to_products = state->state_gradients ? state->state_gradients : state->rows.gates;
    go_back_in_time(operation, to_products);
    fl_cuda_finish_recurrence(operation, state->rows.before, state->rows.gates, to_products);
}

const fl_cuda_operation_type fl_cuda_recurrent_operation = {.match = match,
                                                            .plan = plan,
                                                            .forward = forward,
                                                            .backward = backward,
                                                            .state_size = sizeof(recurrent_state)};
