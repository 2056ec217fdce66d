#include "nn/cuda/kernels/cells.h"
#include "nn/cuda/kernels/tools.h"
#include "nn/layers/recurrent.h"

/* Where a thread's value is. Its other gates follow the first, a state's size apart. */
typedef struct {
    int slot, unit;
    int state, gate;
    int earlier; /* its state in the step before, or -1 */
} cell_place;

FL_DEVICE cell_place cell_place_of(const fl_cell_step *step, uint32_t i) {
    cell_place at;
    at.slot = (int)i / step->size;
    at.unit = (int)i % step->size;
    const int row = step->first + at.slot * step->spacing;
    at.state = row * step->size + at.unit;
    at.gate = row * step->gate_count * step->size + at.unit;
    at.earlier = step->earlier < 0 ? -1 : (step->earlier + at.slot * step->spacing) * step->size + at.unit;
    return at;
}

FL_DEVICE float gate_from_input(const fl_cuda_cell_arguments *a, cell_place at, int gate) {
    return a->rows.gates[at.gate + gate * a->step.size] + a->input_bias[gate * a->step.size + at.unit];
}

FL_DEVICE float gate_from_state(const fl_cuda_cell_arguments *a, cell_place at, int gate) {
    const int column = gate * a->step.size + at.unit;
    const float product =
        at.earlier < 0 ? 0 : a->products[at.slot * a->step.gate_count * a->step.size + column];
    return a->state_bias ? product + a->state_bias[column] : product;
}

FL_DEVICE float gate_sum(const fl_cuda_cell_arguments *a, cell_place at, int gate) {
    return gate_from_input(a, at, gate) + gate_from_state(a, at, gate);
}

FL_DEVICE float step_gru(const fl_cuda_cell_arguments *a, cell_place at, float before) {
    const float reset = fl_sigmoid(gate_sum(a, at, FL_GATE_RESET));
    const float update = fl_sigmoid(gate_sum(a, at, FL_GATE_UPDATE));
    const float factor = gate_from_state(a, at, FL_GATE_NEW);
    const float fresh = tanhf(gate_from_input(a, at, FL_GATE_NEW) + reset * factor);
    float *gates = a->rows.gates + at.gate;
    gates[FL_GATE_RESET * a->step.size] = reset;
    gates[FL_GATE_UPDATE * a->step.size] = update;
    gates[FL_GATE_NEW * a->step.size] = fresh;
    a->rows.memory[at.state] = factor;
    return fresh + update * (before - fresh);
}

FL_DEVICE float step_lstm(const fl_cuda_cell_arguments *a, cell_place at) {
    const float in = fl_sigmoid(gate_sum(a, at, FL_LSTM_INPUT));
    const float keep = fl_sigmoid(gate_sum(a, at, FL_LSTM_FORGET) + a->forget_bias);
    const float fresh = tanhf(gate_sum(a, at, FL_LSTM_CELL));
    const float out = fl_sigmoid(gate_sum(a, at, FL_LSTM_OUTPUT));
    const float cell = keep * (at.earlier < 0 ? 0 : a->rows.memory[at.earlier]) + in * fresh;
    float *gates = a->rows.gates + at.gate;
    gates[FL_LSTM_INPUT * a->step.size] = in;
    gates[FL_LSTM_FORGET * a->step.size] = keep;
    gates[FL_LSTM_CELL * a->step.size] = fresh;
    gates[FL_LSTM_OUTPUT * a->step.size] = out;
    a->rows.memory[at.state] = cell;
    return out * tanhf(cell);
}

FL_KERNEL(fl_cuda_cell, step) {
    FL_EACH_THREAD(t) {
        const uint32_t i = fl_thread_number(block, t);
        if (i >= a->step.count)
            continue;
        const cell_place at = cell_place_of(&a->step, i);
        const float before = at.earlier < 0 ? 0 : a->rows.states[at.earlier];
        const float state = a->step.kind == FL_LAYER_GRU    ? step_gru(a, at, before)
                            : a->step.kind == FL_LAYER_LSTM ? step_lstm(a, at)
                                                            : tanhf(gate_sum(a, at, 0));
        a->rows.before[at.state] = before;
        a->rows.states[at.state] = state;
        if (a->copy)
            a->copy[i] = state;
    }
}

/* These two take the gradient of the state, and return what is carried back. */
FL_DEVICE float step_gru_back(const fl_cuda_cell_back_arguments *a, cell_place at, float state) {
    const int size = a->step.size;
    float *gates = a->rows.gates + at.gate, *to_state = a->state_gradients + at.gate;
    const float reset = gates[FL_GATE_RESET * size], update = gates[FL_GATE_UPDATE * size];
    const float fresh = gates[FL_GATE_NEW * size], to_fresh = state * (1 - update) * (1 - fresh * fresh);
    const float to_reset = to_fresh * a->rows.memory[at.state] * reset * (1 - reset);
    const float to_update = state * (a->rows.before[at.state] - fresh) * update * (1 - update);
    gates[FL_GATE_RESET * size] = to_state[FL_GATE_RESET * size] = to_reset;
    gates[FL_GATE_UPDATE * size] = to_state[FL_GATE_UPDATE * size] = to_update;
    gates[FL_GATE_NEW * size] = to_fresh;
    to_state[FL_GATE_NEW * size] = to_fresh * reset;
    return state * update;
}

FL_DEVICE float step_lstm_back(const fl_cuda_cell_back_arguments *a, cell_place at, float state,
                               float from_later) {
    const int size = a->step.size;
    float *gates = a->rows.gates + at.gate;
    const float in = gates[FL_LSTM_INPUT * size], keep = gates[FL_LSTM_FORGET * size];
    const float fresh = gates[FL_LSTM_CELL * size], out = gates[FL_LSTM_OUTPUT * size];
    const float before = at.earlier < 0 ? 0 : a->rows.memory[at.earlier],
                squashed = tanhf(a->rows.memory[at.state]);
    const float cell = from_later + state * out * (1 - squashed * squashed);
    gates[FL_LSTM_INPUT * size] = cell * fresh * in * (1 - in);
    gates[FL_LSTM_FORGET * size] = cell * before * keep * (1 - keep);
    gates[FL_LSTM_CELL * size] = cell * in * (1 - fresh * fresh);
    gates[FL_LSTM_OUTPUT * size] = state * squashed * out * (1 - out);
    return cell * keep;
}

FL_KERNEL(fl_cuda_cell_back, step) {
    FL_EACH_THREAD(t) {
        const uint32_t i = fl_thread_number(block, t);
        if (i >= a->step.count)
            continue;
        const cell_place at = cell_place_of(&a->step, i);
        const bool continues = i < a->continuing;
        const float state =
            (a->gradient ? a->gradient[at.slot * a->pitch + at.unit] : 0) + (continues ? a->carried[i] : 0);
        if (a->step.kind == FL_LAYER_GRU)
            a->carried[i] = step_gru_back(a, at, state);
        else if (a->step.kind == FL_LAYER_LSTM)
            a->carried_cells[i] = step_lstm_back(a, at, state, continues ? a->carried_cells[i] : 0);
        else
            a->rows.gates[at.gate] = state * (1 - a->rows.states[at.state] * a->rows.states[at.state]);
    }
}
