/* A recurrent layer over packed sessions. Only the products with the state go step by step; those with the
 * input, and the weights' gradients, take all clicks at once. Threads share the sessions for the former, and
 * rows for the latter, so no value depends on their number. */
#include "nn/cpu/vector/recurrent.h"

/* So many rows of a product's right-hand side stay in the first-level cache. */
enum { DEPTH_BLOCK = 128 };

static size_t match(const fl_engine *engine, const fl_node *chain, size_t length) {
    (void)length;
    return fl_is_recurrent(chain->layer.kind) && engine->graph->sample_kind == FL_SAMPLE_SESSION;
}

/* Whether the two sides' products, and their biases, are simply added. */
static bool adds_sides(const fl_operation *operation) {
    return operation->nodes->layer.kind != FL_LAYER_GRU;
}

static int64_t gate_stride(const fl_operation *operation) {
    return ((const fl_recurrence *)operation->state)->gate_stride;
}

static void plan_side(const fl_operation *operation, int index) {
    fl_recurrence *self = operation->state;
    fl_engine *engine = operation->engine;
    const fl_activation *source = index == FL_FROM_INPUT ? operation->input : operation->output;
    const int64_t clicks = source->rows, rows = self->gate_count * operation->output->size;
    fl_recurrent_side *side = &self->sides[index];
    *side = (fl_recurrent_side){
        .weight = &operation->weight[index],
        .bias = index == FL_FROM_STATE && operation->nodes->layer.one_bias ? NULL : &operation->bias[index],
        .source = source,
        .transposed = fl_memory_floats(&engine->memory, source->size * self->gate_stride),
        .biases = fl_memory_floats(&engine->memory, self->gate_stride),
        .source_rows = fl_memory_steps(&engine->memory, FL_MAX(clicks, rows), source->stride),
        .gates = index == FL_FROM_STATE && adds_sides(operation)
                     ? self->sides[FL_FROM_INPUT].gates
                     : fl_memory_floats(&engine->memory, clicks * self->gate_stride),
    };
    fl_engine_reserve(engine, side->weight, fl_packing_by_rows(rows, source->size, 1, source->stride), true);
    if (side->bias)
        fl_engine_reserve(engine, side->bias, fl_packing_plain(side->bias->tensor), true);
}

static fl_status plan(fl_operation *operation, fl_error *error) {
    (void)error;
    fl_engine *engine = operation->engine;
    fl_memory *memory = &engine->memory;
    const int64_t clicks = operation->input->rows, stride = operation->output->stride;
    fl_recurrence *self = operation->state = fl_memory_reserve(memory, 1, sizeof *self);
    if (!self)
        return FL_OK;
    self->gate_count = fl_recurrent_gates(operation->nodes->layer.kind);
    self->gate_stride = self->gate_count * stride | FL_LINE; /* an odd number of lines uses every cache set */
    for (int i = 0; i < FL_GRU_SOURCES; i++)
        plan_side(operation, i);
    const int64_t most_rows = FL_MAX(clicks, FL_MAX(operation->input->size, operation->output->size));
    self->gate_rows = fl_memory_steps(memory, most_rows, self->gate_stride);
    self->previous_states = fl_memory_reserve(memory, clicks, sizeof(int64_t));
    if (operation->nodes->layer.kind == FL_LAYER_LSTM) {
        self->cells = fl_memory_floats(memory, clicks * stride);
        self->cell_gradients = fl_memory_floats(memory, clicks * stride);
    }
    return FL_OK;
}

static void transpose_weights(const fl_operation *operation) {
    const fl_recurrence *self = operation->state;
    const int64_t size = operation->output->size, stride = operation->output->stride;
    for (const fl_recurrent_side *from = self->sides; from < self->sides + FL_GRU_SOURCES; from++) {
        for (int gate = 0; gate < self->gate_count; gate++) {
            fl_transpose(from->transposed + gate * stride, self->gate_stride,
                         fl_parameter_row(from->weight, gate * size), from->source->stride, size,
                         from->source->size);
            if (from->bias)
                memcpy(from->biases + gate * stride, from->bias->planes[FL_WEIGHTS] + gate * size,
                       fl_float_bytes(size));
        }
    }
    float *biases = self->sides[FL_FROM_INPUT].biases;
    if (adds_sides(operation))
        fl_add_floats(biases, self->sides[FL_FROM_STATE].biases, self->gate_stride);
    for (int64_t i = 0; self->cells && i < size; i++)
        biases[FL_LSTM_FORGET * stride + i] += (float)operation->nodes->layer.forget_bias;
}

static void run_in_parts(fl_operation *operation, int64_t items, fl_task task) {
    const int64_t cost =
        fl_operation_sessions(operation)->rows * gate_stride(operation) * operation->output->size;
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

static fl_click click_at(const fl_sessions *sessions, int64_t step, int64_t row) {
    const int64_t slot = row - sessions->starts[step];
    return (fl_click){row, slot, step == 0, step == sessions->lengths[slot] - 1};
}

/* Finds the side's products, without biases, for these clicks, from its source's rows from `first` on. */
static void project(const fl_operation *operation, const fl_recurrent_side *from, fl_range rows,
                    int64_t first) {
    const fl_recurrence *self = operation->state;
    fl_multiply(&(fl_product){
        .rows = rows.end - rows.begin,
        .depth = from->source->size,
        .columns = self->gate_count * operation->output->stride,
        .a = from->source->values + first * from->source->stride,
        .a_row_step = from->source->stride,
        .a_depth_step = 1,
        .b = from->transposed,
        .b_rows = self->gate_rows,
        .c = from->gates,
        .c_rows = self->gate_rows + rows.begin,
        .adds = from == &self->sides[FL_FROM_STATE] && adds_sides(operation),
        .scale = 1,
    });
}

/* Adds what these clicks' gates pass back to the gradient of the source's rows from `first` on. */
static void project_back(const fl_operation *operation, const fl_recurrent_side *from, fl_range rows,
                         int64_t first) {
    const fl_recurrence *self = operation->state;
    for (int gate = 0; gate < self->gate_count; gate++)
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

static void project_inputs(void *context, fl_part part) {
    const fl_operation *operation = context;
    const fl_recurrence *self = operation->state;
    const fl_range rows = fl_part_range(part, fl_operation_sessions(operation)->rows, 1);
    project(operation, &self->sides[FL_FROM_INPUT], rows, rows.begin);
}

static void run_sessions(void *context, fl_part part) {
    const fl_operation *operation = context;
    const fl_recurrence *self = operation->state;
    const fl_sessions *sessions = fl_operation_sessions(operation);
    const fl_range slots = share_slots(sessions, part);
    for (int64_t step = 0; slots.begin < slots.end && step < sessions->lengths[slots.begin]; step++) {
        const fl_range rows = rows_of_step(sessions, step, slots);
        const int64_t distance = step ? fl_sessions_width(sessions, step - 1) : 0;
        if (step)
            project(operation, &self->sides[FL_FROM_STATE], rows, rows.begin - distance);
        for (int64_t row = rows.begin; row < rows.end; row++) {
            self->previous_states[row] = (row - distance) * operation->output->stride;
            fl_cell_advance(operation, click_at(sessions, step, row));
        }
    }
}

static void forward(fl_operation *operation) {
    fl_recurrence *self = operation->state;
    if (self->weights_version != operation->engine->weights_version)
        transpose_weights(operation);
    self->weights_version = operation->engine->weights_version;
    run_in_parts(operation, fl_operation_sessions(operation)->rows, project_inputs);
    run_in_parts(operation, fl_operation_sessions(operation)->count, run_sessions);
}

/* The output's gradient gathers what each later step passes back to its state. */
static void run_sessions_back(void *context, fl_part part) {
    const fl_operation *operation = context;
    const fl_recurrence *self = operation->state;
    const fl_sessions *sessions = fl_operation_sessions(operation);
    const fl_range slots = share_slots(sessions, part);
    for (int64_t step = slots.begin < slots.end ? sessions->lengths[slots.begin] : 0; step-- > 0;) {
        const fl_range rows = rows_of_step(sessions, step, slots);
        for (int64_t row = rows.begin; row < rows.end; row++)
            fl_cell_retreat(operation, click_at(sessions, step, row));
        if (step)
            project_back(operation, &self->sides[FL_FROM_STATE], rows,
                         rows.begin - fl_sessions_width(sessions, step - 1));
    }
}

/* The gradients of the weight and bias for some units of one gate. `sources` has an offset for each click,
 * and the clicks before `first` had a source of zero. */
static void find_gradients(const fl_operation *operation, const fl_recurrent_side *from, int gate,
                           fl_range units, const int64_t *sources, int64_t first) {
    const int64_t clicks = fl_operation_sessions(operation)->rows,
                  row = gate * operation->output->size + units.begin;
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
    for (int64_t i = 0; from->bias && i < count; i += FL_LANES) {
        fl_vector sums = fl_splat(0);
        for (int64_t click = 0; click < clicks; click++)
            sums += fl_load(gates + click * step + i);
        memcpy(from->bias->gradient + row + i, &sums, fl_float_bytes(FL_MIN(FL_LANES, count - i)));
    }
}

static void finish_backward(void *context, fl_part part) {
    const fl_operation *operation = context;
    const fl_recurrence *self = operation->state;
    const fl_recurrent_side *input = &self->sides[FL_FROM_INPUT], *state = &self->sides[FL_FROM_STATE];
    const fl_sessions *sessions = fl_operation_sessions(operation);
    const fl_range rows = fl_part_range(part, sessions->rows, 1);
    const fl_range units = fl_part_range(part, operation->output->size, FL_LINE);
    if (operation->input->gradient)
        project_back(operation, input, rows, rows.begin);
    for (int gate = 0; gate < self->gate_count && units.begin < units.end; gate++) {
        find_gradients(operation, input, gate, units, input->source_rows, 0);
        find_gradients(operation, state, gate, units, self->previous_states, sessions->count);
    }
}

static void backward(fl_operation *operation) {
    fl_activation_begin_gradient(operation->input);
    run_in_parts(operation, fl_operation_sessions(operation)->count, run_sessions_back);
    run_in_parts(operation, fl_operation_sessions(operation)->rows, finish_backward);
}

const fl_operation_type fl_fast_recurrence = {match, plan, forward, backward, NULL};
