/* GRU, LSTM and RNN over sessions. An LSTM's state is its cells, laid out as the output, then their gradient.
 */
#include "nn/layers/recurrent.h"
#include "nn/cpu/plain/plain.h"

#include <math.h>
#include <string.h>

/* One row of the batch. */
typedef struct {
    const float *values[FL_GRU_SOURCES]; /* the input, and the state before it; NULL for a zero state */
    float *gradients[FL_GRU_SOURCES];    /* of the same */
    int64_t output;                      /* its offset in the output */
    int64_t before;                      /* that of the state before it */
} click;

/* One value of a GRU's state, at one click. */
typedef struct {
    double reset, update, fresh; /* the gates */
    double before;
    double fresh_from_state; /* what `reset` multiplies */
} unit;

static size_t match(const fl_engine *engine, const fl_node *chain, size_t length) {
    (void)length;
    return fl_is_recurrent(chain->layer.kind) && engine->graph->sample_kind == FL_SAMPLE_SESSION;
}

static int64_t count_cells(const fl_operation *operation) {
    return operation->nodes->layer.kind == FL_LAYER_LSTM ? operation->output->rows * operation->output->stride
                                                         : 0;
}

static fl_status plan(fl_operation *operation, fl_error *error) {
    operation->state = fl_memory_floats(&operation->engine->memory, 2 * count_cells(operation));
    return fl_operation_plan_plain(operation, error);
}

static bool has_bias(const fl_operation *operation, int source) {
    return source == FL_FROM_INPUT || !operation->nodes->layer.one_bias;
}

static click click_at(const fl_operation *operation, int64_t step, int64_t slot) {
    const int32_t *starts = fl_operation_sessions(operation)->starts;
    const fl_activation *input = operation->input, *output = operation->output;
    const int64_t row = starts[step] + slot, before = step ? (starts[step - 1] + slot) * output->stride : 0;
    click at = {.values = {input->values + row * input->stride, step ? output->values + before : NULL},
                .output = row * output->stride,
                .before = before};
    if (input->gradient)
        at.gradients[FL_FROM_INPUT] = input->gradient + row * input->stride;
    if (output->gradient && step)
        at.gradients[FL_FROM_STATE] = output->gradient + before;
    return at;
}

static double project(const fl_operation *operation, const click *at, int source, int gate, int64_t index) {
    const fl_parameter *weight = &operation->weight[source];
    const int64_t row = gate * operation->output->size + index, columns = weight->tensor->shape[1];
    double sum = has_bias(operation, source) ? operation->bias[source].planes[FL_WEIGHTS][row] : 0;
    for (int64_t i = 0; at->values[source] && i < columns; i++)
        sum += (double)weight->planes[FL_WEIGHTS][row * columns + i] * at->values[source][i];
    return sum;
}

static void project_back(const fl_operation *operation, const click *at, int source, int gate, int64_t index,
                         double gradient) {
    const fl_parameter *weight = &operation->weight[source];
    const int64_t row = gate * operation->output->size + index, columns = weight->tensor->shape[1];
    if (has_bias(operation, source))
        operation->bias[source].gradient[row] += (float)gradient;
    for (int64_t i = 0; at->values[source] && i < columns; i++) {
        weight->gradient[row * columns + i] += (float)(gradient * at->values[source][i]);
        if (at->gradients[source])
            at->gradients[source][i] += (float)(gradient * weight->planes[FL_WEIGHTS][row * columns + i]);
    }
}

static double sum_gate(const fl_operation *operation, const click *at, int gate, int64_t index) {
    return project(operation, at, FL_FROM_INPUT, gate, index) +
           project(operation, at, FL_FROM_STATE, gate, index);
}

static void sum_gate_back(const fl_operation *operation, const click *at, int gate, int64_t index,
                          double gradient) {
    for (int source = 0; source < FL_GRU_SOURCES; source++)
        project_back(operation, at, source, gate, index, gradient);
}

static double open_gate(const fl_operation *operation, const click *at, int gate, int64_t index) {
    const fl_layer *layer = &operation->nodes->layer;
    const double bias = layer->kind == FL_LAYER_LSTM && gate == FL_LSTM_FORGET ? layer->forget_bias : 0;
    return 1 / (1 + exp(-sum_gate(operation, at, gate, index) - bias));
}

/* One value of an LSTM's state, at one click. */
typedef struct {
    double in, keep, fresh, out; /* the gates */
    double before, cell;
} memory_unit;

static memory_unit memory_unit_at(const fl_operation *operation, const click *at, int64_t index) {
    const float *cells = operation->state;
    memory_unit it = {.in = open_gate(operation, at, FL_LSTM_INPUT, index),
                      .keep = open_gate(operation, at, FL_LSTM_FORGET, index),
                      .fresh = tanh(sum_gate(operation, at, FL_LSTM_CELL, index)),
                      .out = open_gate(operation, at, FL_LSTM_OUTPUT, index),
                      .before = at->values[FL_FROM_STATE] ? cells[at->before + index] : 0};
    it.cell = it.keep * it.before + it.in * it.fresh;
    return it;
}

static unit unit_at(const fl_operation *operation, const click *at, int64_t index) {
    unit it = {
        .reset = open_gate(operation, at, FL_GATE_RESET, index),
        .update = open_gate(operation, at, FL_GATE_UPDATE, index),
        .before = at->values[FL_FROM_STATE] ? at->values[FL_FROM_STATE][index] : 0,
        .fresh_from_state = project(operation, at, FL_FROM_STATE, FL_GATE_NEW, index),
    };
    it.fresh =
        tanh(project(operation, at, FL_FROM_INPUT, FL_GATE_NEW, index) + it.reset * it.fresh_from_state);
    return it;
}

static double next_state(const fl_operation *operation, const click *at, int64_t index) {
    if (operation->nodes->layer.kind == FL_LAYER_RNN)
        return tanh(sum_gate(operation, at, 0, index));
    if (operation->nodes->layer.kind == FL_LAYER_GRU) {
        const unit it = unit_at(operation, at, index);
        return it.fresh + it.update * (it.before - it.fresh);
    }
    const memory_unit it = memory_unit_at(operation, at, index);
    ((float *)operation->state)[at->output + index] = (float)it.cell;
    return it.out * tanh(it.cell);
}

static void forward(fl_operation *operation) {
    const fl_sessions *sessions = fl_operation_sessions(operation);
    for (int64_t slot = 0; slot < sessions->count; slot++) {
        for (int64_t step = 0; step < sessions->lengths[slot]; step++) {
            const click at = click_at(operation, step, slot);
            for (int64_t i = 0; i < operation->output->size; i++)
                operation->output->values[at.output + i] = (float)next_state(operation, &at, i);
        }
    }
}

static void pass_back_gru(const fl_operation *operation, const click *at, int64_t index) {
    const unit it = unit_at(operation, at, index);
    const double state = operation->output->gradient[at->output + index];
    const double fresh = state * (1 - it.update) * (1 - it.fresh * it.fresh);
    const double update = state * (it.before - it.fresh) * it.update * (1 - it.update);
    const double reset = fresh * it.fresh_from_state * it.reset * (1 - it.reset);
    for (int source = 0; source < FL_GRU_SOURCES; source++) {
        project_back(operation, at, source, FL_GATE_RESET, index, reset);
        project_back(operation, at, source, FL_GATE_UPDATE, index, update);
        project_back(operation, at, source, FL_GATE_NEW, index,
                     source == FL_FROM_STATE ? fresh * it.reset : fresh);
    }
    if (at->gradients[FL_FROM_STATE])
        at->gradients[FL_FROM_STATE][index] += (float)(state * it.update);
}

static void pass_back_lstm(const fl_operation *operation, const click *at, int64_t index) {
    float *cell_gradients = (float *)operation->state + count_cells(operation);
    const memory_unit it = memory_unit_at(operation, at, index);
    const double state = operation->output->gradient[at->output + index], squashed = tanh(it.cell);
    const double cell = cell_gradients[at->output + index] + state * it.out * (1 - squashed * squashed);
    sum_gate_back(operation, at, FL_LSTM_INPUT, index, cell * it.fresh * it.in * (1 - it.in));
    sum_gate_back(operation, at, FL_LSTM_FORGET, index, cell * it.before * it.keep * (1 - it.keep));
    sum_gate_back(operation, at, FL_LSTM_CELL, index, cell * it.in * (1 - it.fresh * it.fresh));
    sum_gate_back(operation, at, FL_LSTM_OUTPUT, index, state * squashed * it.out * (1 - it.out));
    if (at->values[FL_FROM_STATE])
        cell_gradients[at->before + index] = (float)(cell * it.keep);
}

static void pass_back(const fl_operation *operation, const click *at, int64_t index) {
    const fl_activation *output = operation->output;
    const double state = output->values[at->output + index];
    if (operation->nodes->layer.kind == FL_LAYER_GRU)
        pass_back_gru(operation, at, index);
    else if (operation->nodes->layer.kind == FL_LAYER_LSTM)
        pass_back_lstm(operation, at, index);
    else
        sum_gate_back(operation, at, 0, index, output->gradient[at->output + index] * (1 - state * state));
}

/* The output's gradient gathers what each later step passes back to its state. */
static void backward(fl_operation *operation) {
    const fl_sessions *sessions = fl_operation_sessions(operation);
    fl_plain_begin_gradients(operation);
    memset((float *)operation->state + count_cells(operation), 0, fl_float_bytes(count_cells(operation)));
    for (int64_t slot = 0; slot < sessions->count; slot++) {
        for (int64_t step = sessions->lengths[slot]; step-- > 0;) {
            const click at = click_at(operation, step, slot);
            for (int64_t i = 0; i < operation->output->size; i++)
                pass_back(operation, &at, i);
        }
    }
}

const fl_operation_type fl_plain_recurrence = {match, plan, forward, backward, NULL};
