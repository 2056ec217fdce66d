#include "nn/cpu/vector/functions.h"
#include "nn/cpu/vector/recurrent.h"

/* In the padding every sum is zero, and so the state stays zero. `before` is NULL in the first step. */
static void advance_gru(const fl_operation *operation, int64_t row, const float *before) {
    const fl_recurrence *self = operation->state;
    const fl_recurrent_side *input = &self->sides[FL_FROM_INPUT], *state = &self->sides[FL_FROM_STATE];
    const int64_t stride = operation->output->stride;
    const float *input_biases = input->biases, *state_biases = state->biases;
    float *gates = input->gates + self->gate_rows[row], *from_state = state->gates + self->gate_rows[row];
    float *after = operation->output->values + row * stride;
    for (int64_t i = 0; i < FL_GATE_NEW * stride; i += FL_LANES) {
        const fl_vector sum = fl_load(gates + i) + fl_load(input_biases + i) + fl_load(state_biases + i);
        fl_store(gates + i, fl_sigmoid(before ? sum + fl_load(from_state + i) : sum));
    }
    for (int64_t i = 0, at = FL_GATE_NEW * stride; i < stride; i += FL_LANES, at += FL_LANES) {
        const fl_vector reset = fl_load(gates + FL_GATE_RESET * stride + i);
        const fl_vector update = fl_load(gates + FL_GATE_UPDATE * stride + i);
        const fl_vector recalled =
            fl_load(state_biases + at) + (before ? fl_load(from_state + at) : fl_splat(0));
        const fl_vector fresh =
            fl_tanh(fl_fma(reset, recalled, fl_load(gates + at) + fl_load(input_biases + at)));
        fl_store(from_state + at, recalled);
        fl_store(gates + at, fresh);
        fl_store(after + i, fl_fma(update, (before ? fl_load(before + i) : fl_splat(0)) - fresh, fresh));
    }
}

static void retreat_gru(const fl_operation *operation, int64_t row, bool is_first) {
    const fl_recurrence *self = operation->state;
    const fl_activation *output = operation->output;
    const int64_t stride = output->stride, before = is_first ? 0 : self->previous_states[row];
    float *gates = self->sides[FL_FROM_INPUT].gates + self->gate_rows[row];
    float *from_state = self->sides[FL_FROM_STATE].gates + self->gate_rows[row];
    for (int64_t i = 0; i < stride; i += FL_LANES) {
        const int64_t r = FL_GATE_RESET * stride + i, u = FL_GATE_UPDATE * stride + i,
                      n = FL_GATE_NEW * stride + i;
        const fl_vector reset = fl_load(gates + r), update = fl_load(gates + u), fresh = fl_load(gates + n);
        const fl_vector state = is_first ? fl_splat(0) : fl_load(output->values + before + i);
        const fl_vector gradient = fl_load(output->gradient + row * stride + i),
                        let_in = gradient * (1 - update);
        const fl_vector to_new = let_in * fl_fma(-fresh, fresh, fl_splat(1));
        const fl_vector to_update = let_in * update * (state - fresh);
        const fl_vector to_reset = to_new * reset * (1 - reset) * fl_load(from_state + n);
        fl_store(gates + r, to_reset);
        fl_store(gates + u, to_update);
        fl_store(gates + n, to_new);
        fl_store(from_state + r, to_reset);
        fl_store(from_state + u, to_update);
        fl_store(from_state + n, to_new * reset);
        if (!is_first)
            fl_store(output->gradient + before + i,
                     fl_fma(gradient, update, fl_load(output->gradient + before + i)));
    }
}

static void advance_lstm(const fl_operation *operation, fl_click at) {
    const fl_recurrence *self = operation->state;
    const int64_t stride = operation->output->stride;
    const float *biases = self->sides[FL_FROM_INPUT].biases;
    const float *before = at.is_first ? NULL : self->cells + self->previous_states[at.row];
    float *gates = self->sides[FL_FROM_INPUT].gates + self->gate_rows[at.row];
    float *cells = self->cells + at.row * stride, *after = operation->output->values + at.row * stride;
    for (int64_t i = 0; i < stride; i += FL_LANES) {
        fl_vector open[FL_LSTM_GATES];
        FL_UNROLL
        for (int gate = 0; gate < FL_LSTM_GATES; gate++) {
            const fl_vector sum = fl_load(gates + gate * stride + i) + fl_load(biases + gate * stride + i);
            open[gate] = gate == FL_LSTM_CELL ? fl_tanh(sum) : fl_sigmoid(sum);
            fl_store(gates + gate * stride + i, open[gate]);
        }
        const fl_vector cell = fl_fma(open[FL_LSTM_FORGET], before ? fl_load(before + i) : fl_splat(0),
                                      open[FL_LSTM_INPUT] * open[FL_LSTM_CELL]);
        fl_store(cells + i, cell);
        fl_store(after + i, open[FL_LSTM_OUTPUT] * fl_tanh(cell));
    }
}

static void retreat_lstm(const fl_operation *operation, fl_click at) {
    const fl_recurrence *self = operation->state;
    const int64_t stride = operation->output->stride;
    const float *before = at.is_first ? NULL : self->cells + self->previous_states[at.row];
    const float *cells = self->cells + at.row * stride,
                *gradients = operation->output->gradient + at.row * stride;
    float *gates = self->sides[FL_FROM_INPUT].gates + self->gate_rows[at.row];
    float *carried = self->cell_gradients + at.slot * stride;
    for (int64_t i = 0; i < stride; i += FL_LANES, gates += FL_LANES) {
        const fl_vector in = fl_load(gates + FL_LSTM_INPUT * stride),
                        fresh = fl_load(gates + FL_LSTM_CELL * stride);
        const fl_vector keep = fl_load(gates + FL_LSTM_FORGET * stride),
                        out = fl_load(gates + FL_LSTM_OUTPUT * stride);
        const fl_vector squashed = fl_tanh(fl_load(cells + i)), let_out = fl_load(gradients + i) * out;
        const fl_vector to_cell = fl_fma(let_out, fl_fma(-squashed, squashed, fl_splat(1)),
                                         at.is_last ? fl_splat(0) : fl_load(carried + i));
        const fl_vector kept = to_cell * keep, let_in = to_cell * in;
        fl_store(gates + FL_LSTM_INPUT * stride, let_in * fresh * (1 - in));
        fl_store(gates + FL_LSTM_FORGET * stride,
                 before ? kept * fl_load(before + i) * (1 - keep) : fl_splat(0));
        fl_store(gates + FL_LSTM_CELL * stride, let_in * fl_fma(-fresh, fresh, fl_splat(1)));
        fl_store(gates + FL_LSTM_OUTPUT * stride, let_out * squashed * (1 - out));
        fl_store(carried + i, kept);
    }
}

static void step_rnn(const fl_operation *operation, int64_t row, bool is_backward) {
    const fl_recurrence *self = operation->state;
    const fl_recurrent_side *input = &self->sides[FL_FROM_INPUT];
    const fl_activation *output = operation->output;
    float *sums = input->gates + self->gate_rows[row];
    for (int64_t i = 0, at = row * output->stride; i < output->stride; i += FL_LANES, at += FL_LANES) {
        if (is_backward) {
            const fl_vector state = fl_load(output->values + at);
            fl_store(sums + i, fl_load(output->gradient + at) * fl_fma(-state, state, fl_splat(1)));
        } else {
            fl_store(output->values + at, fl_tanh(fl_load(sums + i) + fl_load(input->biases + i)));
        }
    }
}

void fl_cell_advance(const fl_operation *operation, fl_click at) {
    const fl_recurrence *self = operation->state;
    if (operation->nodes->layer.kind == FL_LAYER_GRU)
        advance_gru(operation, at.row,
                    at.is_first ? NULL : operation->output->values + self->previous_states[at.row]);
    else if (operation->nodes->layer.kind == FL_LAYER_LSTM)
        advance_lstm(operation, at);
    else
        step_rnn(operation, at.row, false);
}

void fl_cell_retreat(const fl_operation *operation, fl_click at) {
    if (operation->nodes->layer.kind == FL_LAYER_GRU)
        retreat_gru(operation, at.row, at.is_first);
    else if (operation->nodes->layer.kind == FL_LAYER_LSTM)
        retreat_lstm(operation, at);
    else
        step_rnn(operation, at.row, true);
}
