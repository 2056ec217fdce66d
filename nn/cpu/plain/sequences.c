/* A recurrent layer whose rows are whole sequences. It packs their steps as sessions of one length, and runs
 * on them the operation that the path has for sessions. */
#include "nn/cpu/plain/plain.h"

typedef struct {
    fl_operation inner;
    fl_activation input, output; /* a row for each step */
    fl_sessions sessions;
} sequences;

static size_t match(const fl_engine *engine, const fl_node *chain, size_t length) {
    (void)length;
    return fl_is_recurrent(chain->layer.kind) && engine->graph->sample_kind != FL_SAMPLE_SESSION;
}

static void reserve_steps(fl_memory *memory, fl_activation *steps, int64_t rows, int64_t size,
                          bool needs_gradient) {
    fl_activation_resize(steps, (fl_extent){rows, {size, 1, 1}});
    steps->needs_gradient = needs_gradient;
    steps->values = fl_memory_floats(memory, rows * steps->stride);
    steps->gradient = needs_gradient ? fl_memory_floats(memory, rows * steps->stride) : NULL;
}

static fl_status plan(fl_operation *operation, fl_error *error) {
    fl_engine *engine = operation->engine;
    const fl_activation *input = operation->input;
    const int64_t steps = input->shape.height, rows = input->rows * steps;
    if (rows > INT32_MAX)
        return FL_REJECT(error, "layer %s: a batch has too many steps; use a smaller one",
                         operation->nodes->name);
    sequences *self = operation->state = fl_memory_reserve(&engine->memory, 1, sizeof *self);
    if (!self)
        return FL_OK;
    reserve_steps(&engine->memory, &self->input, rows, input->size / steps, input->needs_gradient);
    reserve_steps(&engine->memory, &self->output, rows, operation->nodes->layer.outputs,
                  operation->goes_back);
    self->sessions.steps = steps;
    self->sessions.starts = fl_memory_reserve(&engine->memory, steps + 1, sizeof(int32_t));
    self->sessions.lengths = fl_memory_reserve(&engine->memory, input->rows, sizeof(int32_t));
    for (int64_t i = 0; self->sessions.lengths && i < input->rows; i++)
        self->sessions.lengths[i] = (int32_t)steps;

    fl_operation_keep_nothing(operation);
    self->inner = *operation;
    self->inner.type = engine->path->recurrence;
    self->inner.input = self->inner.inputs[0] = &self->input;
    self->inner.output = &self->output;
    self->inner.sessions = &self->sessions;
    return self->inner.type->plan(&self->inner, error);
}

/* Moves values or gradients between an activation of the graph and the steps that it stands for. */
static void exchange(const sequences *self, const fl_activation *outer, const fl_activation *steps,
                     bool of_gradients, bool inwards) {
    const bool is_last_step = steps == &self->output && self->inner.nodes->layer.last_step;
    const int64_t step = self->sessions.count * steps->stride;
    const fl_view rows = fl_view_of(outer, of_gradients ? outer->gradient : outer->values);
    fl_view packed = {
        of_gradients ? steps->gradient : steps->values, steps->stride, {outer->shape.width, step, 1}};
    if (is_last_step)
        packed.values += (self->sessions.steps - 1) * step;
    fl_view_move(inwards ? packed : rows, inwards ? rows : packed, outer->rows, outer->shape, of_gradients);
}

static void forward(fl_operation *operation) {
    sequences *self = operation->state;
    fl_sessions *sessions = &self->sessions;
    sessions->count = operation->input->rows;
    self->input.rows = self->output.rows = sessions->rows = sessions->count * sessions->steps;
    for (int64_t step = 0; step <= sessions->steps; step++)
        sessions->starts[step] = (int32_t)(step * sessions->count);
    exchange(self, operation->input, &self->input, false, true);
    self->inner.type->forward(&self->inner);
    fl_activation_clear_padding(operation->output);
    exchange(self, operation->output, &self->output, false, false);
}

static void backward(fl_operation *operation) {
    sequences *self = operation->state;
    self->input.gradient_begun = self->output.gradient_begun = false;
    fl_activation_begin_gradient(&self->output);
    exchange(self, operation->output, &self->output, true, true);
    self->inner.type->backward(&self->inner);
    fl_activation_begin_gradient(operation->input);
    if (operation->input->gradient)
        exchange(self, operation->input, &self->input, true, false);
}

const fl_operation_type fl_plain_sequences = {match, plan, forward, backward, NULL};
