/* A GRU layer over packed sessions. Only the products with the state go step by step; those with the input,
 * and the weights' gradients, take all clicks at once. Threads share the sessions for the former, and rows
 * for the latter, so no value depends on their number. */
#include "nn/layers/gru.h"
#include "nn/cpu/vector/functions.h"
#include "nn/cpu/vector/kernels.h"

/* So many rows of a product's right-hand side stay in the first-level cache. */
enum { DEPTH_BLOCK = 128 };

/* The input's side or the state's. A row of gates is FL_GATES runs of the output's stride. */
typedef struct {
    fl_parameter *weight, *bias;
    const fl_activation *source;
    float *transposed;    /* (source size + 1) rows of gates: the weight's columns, then the bias */
    int64_t *source_rows; /* offsets of rows of the source's stride */

    /* A row of gates for each click. The forward pass leaves the three gates on the input's side, and on the
     * state's side what the reset gate multiplies. The backward pass leaves the gradients of both sums. */
    float *gates;
} side;

typedef struct {
    side sides[FL_GRU_SOURCES];
    int64_t *gate_rows;       /* offsets of rows of gates */
    int64_t *previous_states; /* by click after the first step: the offset of the state before it */
    uint64_t weights_version; /* of `transposed` */
} gru;

static size_t match(const fl_engine *engine, const fl_node *chain, size_t length) {
    (void)engine, (void)length;
    return chain->layer.kind == FL_LAYER_GRU;
}

static int64_t gate_stride(const fl_operation *operation) {
    return FL_GATES * operation->output->stride;
}

static const fl_sessions *sessions_of(const fl_operation *operation) {
    return operation->engine->pass->sessions;
}

static fl_status plan(fl_operation *operation, fl_error *error) {
    (void)error;
    fl_engine *engine = operation->engine;
    fl_memory *memory = &engine->memory;
    const int64_t clicks = engine->settings.max_batch, rows = FL_GATES * operation->output->size;
    gru *self = operation->state = fl_memory_reserve(memory, 1, sizeof *self);
    if (!self)
        return FL_OK;
    for (int i = 0; i < FL_GRU_SOURCES; i++) {
        const fl_activation *source = i == FL_FROM_INPUT ? operation->input : operation->output;
        self->sides[i] = (side){
            .weight = &operation->weight[i],
            .bias = &operation->bias[i],
            .source = source,
            .transposed = fl_memory_floats(memory, (source->size + 1) * gate_stride(operation)),
            .source_rows = fl_memory_steps(memory, FL_MAX(clicks, rows), source->stride),
            .gates = fl_memory_floats(memory, clicks * gate_stride(operation)),
        };
        fl_engine_reserve(engine, &operation->weight[i],
                          fl_packing_by_rows(rows, source->size, 1, source->stride), true);
        fl_engine_reserve(engine, &operation->bias[i], fl_packing_plain(operation->bias[i].tensor), true);
    }
    const int64_t most_rows = FL_MAX(clicks, FL_MAX(operation->input->size, operation->output->size));
    self->gate_rows = fl_memory_steps(memory, most_rows, gate_stride(operation));
    self->previous_states = fl_memory_reserve(memory, clicks, sizeof(int64_t));
    return FL_OK;
}

static float *gate_biases(const fl_operation *operation, const side *from) {
    return from->transposed + from->source->size * gate_stride(operation);
}

static void transpose_weights(const fl_operation *operation, const side *from) {
    const int64_t size = operation->output->size, stride = operation->output->stride;
    for (int gate = 0; gate < FL_GATES; gate++) {
        fl_transpose(from->transposed + gate * stride, gate_stride(operation),
                     fl_parameter_row(from->weight, gate * size), from->source->stride, size,
                     from->source->size);
        memcpy(gate_biases(operation, from) + gate * stride, from->bias->planes[FL_WEIGHTS] + gate * size,
               fl_float_bytes(size));
    }
}

static void run_in_parts(fl_operation *operation, int64_t items, fl_task task) {
    const int64_t cost = sessions_of(operation)->rows * gate_stride(operation) * operation->output->size;
    fl_team *team = operation->engine->team;
    fl_team_run(team, fl_team_parts(team, items, cost / items), task, operation);
}

/* The part's slots, which hold about its share of the clicks. */
static fl_range share_slots(const fl_sessions *sessions, fl_part part) {
    const fl_range clicks = fl_part_range(part, sessions->rows, 1);
    fl_range slots = {0, 0};
    for (int64_t before = 0; before < clicks.end; before += sessions->lengths[slots.end++])
        slots.begin += before < clicks.begin;
    return slots;
}

/* The rows that these slots have in a step. */
static fl_range rows_of_step(const fl_sessions *sessions, int64_t step, fl_range slots) {
    return (fl_range){sessions->starts[step] + slots.begin,
                      sessions->starts[step] + FL_MIN(slots.end, fl_sessions_width(sessions, step))};
}

/* Writes the side's products, without biases, for these clicks, from its source's rows from `first` on. */
static void project(const fl_operation *operation, const side *from, fl_range rows, int64_t first) {
    const gru *self = operation->state;
    fl_multiply(&(fl_product){
        .rows = rows.end - rows.begin,
        .depth = from->source->size,
        .columns = gate_stride(operation),
        .a = from->source->values + first * from->source->stride,
        .a_row_step = from->source->stride,
        .a_depth_step = 1,
        .b = from->transposed,
        .b_rows = self->gate_rows,
        .c = from->gates,
        .c_rows = self->gate_rows + rows.begin,
    });
}

/* Adds what these clicks' gates pass back to the gradient of the source's rows from `first` on. */
static void project_back(const fl_operation *operation, const side *from, fl_range rows, int64_t first) {
    for (int gate = 0; gate < FL_GATES; gate++)
        fl_multiply(&(fl_product){
            .rows = rows.end - rows.begin,
            .depth = operation->output->size,
            .columns = from->source->stride,
            .a = from->gates + rows.begin * gate_stride(operation) + gate * operation->output->stride,
            .a_row_step = gate_stride(operation),
            .a_depth_step = 1,
            .b = fl_parameter_row(from->weight, gate * operation->output->size),
            .b_rows = from->source_rows,
            .c = from->source->gradient,
            .c_rows = from->source_rows + first,
            .adds = true,
            .scale = 1,
        });
}

/* In the padding every sum is zero, and so the state stays zero. `before` is NULL in the first step. */
static void advance(const fl_operation *operation, int64_t row, const float *before) {
    const gru *self = operation->state;
    const side *input = &self->sides[FL_FROM_INPUT], *state = &self->sides[FL_FROM_STATE];
    const int64_t stride = operation->output->stride;
    const float *input_biases = gate_biases(operation, input), *state_biases = gate_biases(operation, state);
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

/* Replaces a click's gates by the gradients of their sums, and passes back what skipped the gates. */
static void retreat(const fl_operation *operation, int64_t row, bool is_first) {
    const gru *self = operation->state;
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

static void project_inputs(void *context, fl_part part) {
    const fl_operation *operation = context;
    const gru *self = operation->state;
    const fl_range rows = fl_part_range(part, sessions_of(operation)->rows, 1);
    project(operation, &self->sides[FL_FROM_INPUT], rows, rows.begin);
}

static void run_sessions(void *context, fl_part part) {
    const fl_operation *operation = context;
    const gru *self = operation->state;
    const fl_sessions *sessions = sessions_of(operation);
    const fl_range slots = share_slots(sessions, part);
    for (int64_t step = 0; slots.begin < slots.end && step < sessions->lengths[slots.begin]; step++) {
        const fl_range rows = rows_of_step(sessions, step, slots);
        const int64_t distance = step ? fl_sessions_width(sessions, step - 1) : 0;
        if (step)
            project(operation, &self->sides[FL_FROM_STATE], rows, rows.begin - distance);
        for (int64_t row = rows.begin; row < rows.end; row++) {
            self->previous_states[row] = (row - distance) * operation->output->stride;
            advance(operation, row, step ? operation->output->values + self->previous_states[row] : NULL);
        }
    }
}

static void forward(fl_operation *operation) {
    gru *self = operation->state;
    for (int i = 0; i < FL_GRU_SOURCES && self->weights_version != operation->engine->weights_version; i++)
        transpose_weights(operation, &self->sides[i]);
    self->weights_version = operation->engine->weights_version;
    run_in_parts(operation, sessions_of(operation)->rows, project_inputs);
    run_in_parts(operation, sessions_of(operation)->count, run_sessions);
}

/* The output's gradient gathers what each later step passes back to its state. */
static void run_sessions_back(void *context, fl_part part) {
    const fl_operation *operation = context;
    const gru *self = operation->state;
    const fl_sessions *sessions = sessions_of(operation);
    const fl_range slots = share_slots(sessions, part);
    for (int64_t step = slots.begin < slots.end ? sessions->lengths[slots.begin] : 0; step-- > 0;) {
        const fl_range rows = rows_of_step(sessions, step, slots);
        for (int64_t row = rows.begin; row < rows.end; row++)
            retreat(operation, row, step == 0);
        if (step)
            project_back(operation, &self->sides[FL_FROM_STATE], rows,
                         rows.begin - fl_sessions_width(sessions, step - 1));
    }
}

/* The gradients of the weight and bias for some units of one gate. `sources` has an offset for each click,
 * and the clicks before `first` had a source of zero. */
static void find_gradients(const fl_operation *operation, const side *from, int gate, fl_range units,
                           const int64_t *sources, int64_t first) {
    const int64_t clicks = sessions_of(operation)->rows, row = gate * operation->output->size + units.begin;
    const int64_t count = units.end - units.begin, step = gate_stride(operation);
    const float *gates = from->gates + gate * operation->output->stride + units.begin;
    memset(fl_parameter_row_gradient(from->weight, row), 0, fl_float_bytes(count * from->source->stride));
    for (int64_t click = first; click < clicks; click += DEPTH_BLOCK)
        fl_multiply(&(fl_product){
            .rows = count,
            .depth = FL_MIN(DEPTH_BLOCK, clicks - click),
            .columns = from->source->stride,
            .a = gates + click * step,
            .a_row_step = 1,
            .a_depth_step = step,
            .b = from->source->values,
            .b_rows = sources + click,
            .c = from->weight->gradient,
            .c_rows = from->source_rows + row,
            .adds = true,
            .scale = 1,
        });
    for (int64_t i = 0; i < count; i += FL_LANES) {
        fl_vector sums = fl_splat(0);
        for (int64_t click = 0; click < clicks; click++)
            sums += fl_load(gates + click * step + i);
        memcpy(from->bias->gradient + row + i, &sums, fl_float_bytes(FL_MIN(FL_LANES, count - i)));
    }
}

static void finish_backward(void *context, fl_part part) {
    const fl_operation *operation = context;
    const gru *self = operation->state;
    const side *input = &self->sides[FL_FROM_INPUT], *state = &self->sides[FL_FROM_STATE];
    const fl_sessions *sessions = sessions_of(operation);
    const fl_range rows = fl_part_range(part, sessions->rows, 1);
    const fl_range units = fl_part_range(part, operation->output->size, FL_LINE);
    if (operation->input->gradient) {
        memset(operation->input->gradient + rows.begin * operation->input->stride, 0,
               fl_float_bytes((rows.end - rows.begin) * operation->input->stride));
        project_back(operation, input, rows, rows.begin);
    }
    for (int gate = 0; gate < FL_GATES && units.begin < units.end; gate++) {
        find_gradients(operation, input, gate, units, input->source_rows, 0);
        find_gradients(operation, state, gate, units, self->previous_states, sessions->count);
    }
}

static void backward(fl_operation *operation) {
    run_in_parts(operation, sessions_of(operation)->count, run_sessions_back);
    run_in_parts(operation, sessions_of(operation)->rows, finish_backward);
}

const fl_operation_type fl_fast_gru = {match, plan, forward, backward, NULL};
