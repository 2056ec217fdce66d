#include "nn/layers/gru.h"
#include "nn/cpu/plain/plain.h"

#include <math.h>

/* One row of the batch. */
typedef struct {
    const float *values[FL_GRU_SOURCES]; /* the input, and the state before it; NULL for a zero state */
    float *gradients[FL_GRU_SOURCES];    /* of the same */
    int64_t output;                      /* its offset in the output */
} click;

/* One value of the state, at one click. */
typedef struct {
    double reset, update, fresh; /* the gates */
    double before;
    double fresh_from_state; /* what `reset` multiplies */
} unit;

static size_t match(const fl_engine *engine, const fl_node *chain, size_t length) {
    (void)engine, (void)length;
    return chain->layer.kind == FL_LAYER_GRU;
}

static click click_at(const fl_operation *operation, int64_t step, int64_t slot) {
    const int32_t *starts = operation->engine->pass->sessions->starts;
    const fl_activation *input = operation->input, *output = operation->output;
    const int64_t row = starts[step] + slot, before = step ? (starts[step - 1] + slot) * output->stride : 0;
    click at = {.values = {input->values + row * input->stride, step ? output->values + before : NULL},
                .output = row * output->stride};
    if (input->gradient)
        at.gradients[FL_FROM_INPUT] = input->gradient + row * input->stride;
    if (output->gradient && step)
        at.gradients[FL_FROM_STATE] = output->gradient + before;
    return at;
}

static double project(const fl_operation *operation, const click *at, int source, int gate, int64_t index) {
    const fl_parameter *weight = &operation->weight[source];
    const int64_t row = gate * operation->output->size + index, columns = weight->tensor->shape[1];
    double sum = operation->bias[source].planes[FL_WEIGHTS][row];
    for (int64_t i = 0; at->values[source] && i < columns; i++)
        sum += (double)weight->planes[FL_WEIGHTS][row * columns + i] * at->values[source][i];
    return sum;
}

static void project_back(const fl_operation *operation, const click *at, int source, int gate, int64_t index,
                         double gradient) {
    const fl_parameter *weight = &operation->weight[source];
    const int64_t row = gate * operation->output->size + index, columns = weight->tensor->shape[1];
    operation->bias[source].gradient[row] += (float)gradient;
    for (int64_t i = 0; at->values[source] && i < columns; i++) {
        weight->gradient[row * columns + i] += (float)(gradient * at->values[source][i]);
        if (at->gradients[source])
            at->gradients[source][i] += (float)(gradient * weight->planes[FL_WEIGHTS][row * columns + i]);
    }
}

static double open_gate(const fl_operation *operation, const click *at, int gate, int64_t index) {
    const double sum = project(operation, at, FL_FROM_INPUT, gate, index) +
                       project(operation, at, FL_FROM_STATE, gate, index);
    return 1 / (1 + exp(-sum));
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

static void forward(fl_operation *operation) {
    const fl_sessions *sessions = operation->engine->pass->sessions;
    for (int64_t slot = 0; slot < sessions->count; slot++) {
        for (int64_t step = 0; step < sessions->lengths[slot]; step++) {
            const click at = click_at(operation, step, slot);
            for (int64_t i = 0; i < operation->output->size; i++) {
                const unit it = unit_at(operation, &at, i);
                operation->output->values[at.output + i] =
                    (float)(it.fresh + it.update * (it.before - it.fresh));
            }
        }
    }
}

static void pass_back(const fl_operation *operation, const click *at, int64_t index) {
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

/* The output's gradient gathers what each later step passes back to its state. */
static void backward(fl_operation *operation) {
    const fl_sessions *sessions = operation->engine->pass->sessions;
    fl_plain_begin_gradients(operation);
    for (int64_t slot = 0; slot < sessions->count; slot++) {
        for (int64_t step = sessions->lengths[slot]; step-- > 0;) {
            const click at = click_at(operation, step, slot);
            for (int64_t i = 0; i < operation->output->size; i++)
                pass_back(operation, &at, i);
        }
    }
}

const fl_operation_type fl_plain_gru = {match, fl_operation_plan_plain, forward, backward, NULL};
