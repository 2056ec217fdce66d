#include "nn/cpu/clipping.h"

#include "nn/cpu/gradient.h"
#include "nn/cpu/passes.h"

#include <math.h>
#include <string.h>

/* Storing, measuring and adding one weight's gradient takes about as long as this many operations of a
 * convolution. */
enum { STORING_COST = 100 };

/* A linear layer of the head, with copies of what its weights' gradients are made from. */
typedef struct {
    fl_operation *operation;
    bool trains_weight, trains_bias;
    float *inputs, *gradients; /* as its input's values, and its output's gradient */
} ghost;

struct fl_clipping {
    size_t head; /* the first of its operations */
    ghost *ghosts;
    size_t ghost_count;
    float **handed;     /* by node: the gradient that the head hands to the trunk, or NULL */
    fl_extent *extents; /* of one example */
    double *squares;    /* by example: the head's part of the square of its norm */
    float *factors;     /* by example: what its gradient is multiplied by */
};

static int64_t count_trained(const fl_operation *operation) {
    int64_t count = 0;
    for (const fl_node *node = operation->nodes; node < operation->nodes + operation->node_count; node++) {
        const fl_parameter *tensors = fl_engine_tensors(operation->engine, node);
        for (size_t i = 0; i < node->tensor_count; i++)
            count += tensors[i].trains ? tensors[i].tensor->size : 0;
    }
    return count;
}

static bool is_linear(const fl_operation *operation) {
    return operation->nodes->layer.kind == FL_LAYER_LINEAR && operation->node_count == 1;
}

/* With a head, the trunk must go forward twice. So a head with few weights is left in the trunk. */
static size_t choose_head(const fl_engine *engine) {
    const size_t count = engine->operation_count;
    if (engine->graph->sample_kind == FL_SAMPLE_SESSION)
        return count;
    size_t head = count;
    double weights = 0, flops = 0;
    for (; head > 0; head--) {
        const fl_operation *operation = &engine->operations[head - 1];
        if (!is_linear(operation) && count_trained(operation) > 0)
            break;
        weights += (double)count_trained(operation);
    }
    if (head == 0 || head == count)
        return head;
    for (const fl_node *node = engine->graph->nodes + 1; node < engine->operations[head].nodes; node++)
        flops += fl_node_flops(engine->graph, node);
    return weights * STORING_COST > flops ? head : count;
}

static float *reserve_like(fl_engine *engine, const fl_activation *activation) {
    return fl_memory_floats(&engine->memory, activation->rows * activation->stride);
}

static void plan_head(fl_engine *engine, fl_clipping *self) {
    for (size_t i = self->head; i < engine->operation_count; i++) {
        fl_operation *operation = &engine->operations[i];
        for (size_t k = 0; k < operation->input_count; k++) {
            const ptrdiff_t node = operation->inputs[k] - engine->activations;
            const bool in_trunk = engine->graph->nodes + node < engine->operations[self->head].nodes;
            if (in_trunk && operation->inputs[k]->needs_gradient && !self->handed[node])
                self->handed[node] = reserve_like(engine, operation->inputs[k]);
        }
        if (count_trained(operation) > 0)
            self->ghosts[self->ghost_count++] =
                (ghost){operation, operation->weight->trains, operation->bias && operation->bias->trains,
                        reserve_like(engine, operation->input), reserve_like(engine, operation->output)};
    }
}

void fl_clipping_plan(fl_engine *engine) {
    fl_memory *memory = &engine->memory;
    const int64_t nodes = (int64_t)engine->graph->count;
    fl_clipping *self = engine->clipping = fl_memory_reserve(memory, 1, sizeof *self);
    if (!self)
        return;
    *self = (fl_clipping){.head = choose_head(engine),
                          .ghosts = fl_memory_reserve(memory, nodes, sizeof(ghost)),
                          .handed = fl_memory_reserve(memory, nodes, sizeof(float *)),
                          .extents = fl_memory_reserve(memory, nodes, sizeof(fl_extent)),
                          .squares = fl_memory_reserve(memory, engine->settings.max_batch, sizeof(double)),
                          .factors = fl_memory_floats(memory, engine->settings.max_batch)};
    if (memory->failed)
        return;
    fl_graph_measure(engine->graph, 1, self->extents);
    plan_head(engine, self);
    for (size_t i = 0; i < engine->graph->layout.count; i++)
        if (engine->parameters[i].trains)
            engine->parameters[i].sum = fl_memory_floats(memory, engine->parameters[i].size);
}

/* While the head's tensors are held, its operations and the sweeps over gradients take them as frozen. */
static void hold_ghosts(const fl_clipping *self, bool held) {
    for (const ghost *layer = self->ghosts; layer < self->ghosts + self->ghost_count; layer++) {
        layer->operation->weight->trains = layer->trains_weight && !held;
        if (layer->operation->bias)
            layer->operation->bias->trains = layer->trains_bias && !held;
    }
}

/* In double, since a tiny input may have a huge gradient. */
static double sum_squares(const float *values, int64_t count) {
    double sums[FL_LINE] = {0}, total = 0;
    int64_t at = 0;
    for (; at + FL_LINE <= count; at += FL_LINE)
        for (int lane = 0; lane < FL_LINE; lane++)
            sums[lane] += (double)values[at + lane] * values[at + lane];
    for (; at < count; at++)
        total += (double)values[at] * values[at];
    for (int lane = 0; lane < FL_LINE; lane++)
        total += sums[lane];
    return total;
}

static void measure_ghost(const ghost *layer, double *squares) {
    const fl_activation *input = layer->operation->input, *output = layer->operation->output;
    memcpy(layer->inputs, input->values, fl_float_bytes(input->rows * input->stride));
    memcpy(layer->gradients, output->gradient, fl_float_bytes(output->rows * output->stride));
    for (int64_t row = 0; row < output->rows; row++) {
        const double inputs = sum_squares(layer->inputs + row * input->stride, input->stride);
        squares[row] += sum_squares(layer->gradients + row * output->stride, output->size) *
                        (inputs * layer->trains_weight + layer->trains_bias);
    }
}

/* The batch's whole forward pass, and the head's backward one. It leaves the head's tensors held. */
static void measure_head(fl_engine *engine, const fl_batch_pass *pass) {
    const fl_clipping *self = engine->clipping;
    const fl_activation *logits = &engine->activations[engine->graph->count - 1];
    fl_pass_forward(engine, pass, engine->operation_count);
    for (int64_t i = 0; logits->gradient && i < logits->rows * logits->stride; i++)
        logits->gradient[i] *= (float)logits->rows; /* the loss was the batch's mean */
    hold_ghosts(self, true);
    for (size_t i = engine->operation_count, left = self->ghost_count; i-- > self->head;) {
        if (left > 0 && self->ghosts[left - 1].operation == &engine->operations[i])
            measure_ghost(&self->ghosts[--left], self->squares);
        fl_pass_backward(engine, i, i + 1);
    }
    for (size_t i = 0; i < engine->graph->count; i++) {
        const fl_activation *border = &engine->activations[i];
        if (self->handed[i])
            memcpy(self->handed[i], border->gradient, fl_float_bytes(border->rows * border->stride));
    }
}

/* Leaves the trunk's gradient for one example of a batch of images or of a table's rows. */
static void run_trunk_on_row(fl_engine *engine, const fl_batch_pass *pass, int64_t row) {
    const fl_clipping *self = engine->clipping;
    const fl_graph *graph = engine->graph;
    const fl_batch *batch = pass->batch;
    const int64_t inputs =
        graph->sample_kind == FL_SAMPLE_TABLE ? graph->features : fl_shape_size(graph->nodes[0].shape);
    const fl_batch example = {.size = 1,
                              .inputs = batch->inputs ? batch->inputs + row * inputs : NULL,
                              .labels = batch->labels ? batch->labels + row : NULL,
                              .items = batch->items ? batch->items + row * graph->id_columns : NULL};
    const fl_batch_pass alone = {
        .purpose = FL_TO_TRAIN,
        .batch = &example,
        .extents = self->extents,
        .dropout_key = pass->dropout_key + (uint64_t)row, /* which gives it the masks of its row */
        .wanted = pass->wanted ? pass->wanted + row * fl_shape_size(fl_graph_output(graph)->shape) : NULL,
        .loss_weight = 1};
    fl_pass_forward(engine, &alone, self->head);
    for (size_t i = 0; i < graph->count; i++) {
        fl_activation *border = &engine->activations[i];
        if (self->handed[i]) {
            memcpy(border->gradient, self->handed[i] + row * border->stride, fl_float_bytes(border->stride));
            border->gradient_begun = true;
        }
    }
    fl_pass_backward(engine, 0, self->head);
    engine->pass = pass;
}

/* Adds the example's trunk to the sum, and gives its factor, which is 0 if its norm is not finite. */
static float add_trunk(fl_engine *engine, const fl_batch_pass *pass, int64_t row, double clip) {
    const fl_clipping *self = engine->clipping;
    if (pass->sessions) {
        fl_pass_forward(engine, pass, self->head);
        fl_pass_backward(engine, 0, self->head);
    } else if (self->head > 0) {
        run_trunk_on_row(engine, pass, row);
    }
    const double trunk = fl_gradient_norm(engine), norm = sqrt(trunk * trunk + self->squares[row]);
    if (!isfinite(norm))
        return 0;
    const float factor = norm > clip ? (float)(clip / norm) : 1;
    for (size_t i = 0; i < engine->graph->layout.count; i++)
        fl_gradient_add_to_sum(engine, &engine->parameters[i], factor);
    return factor;
}

/* Runs the layer backward once more, now for its weights alone. An example that is left out must be zero in
 * both factors, since it may hold NaN. */
static void add_ghost(fl_engine *engine, const ghost *layer, int64_t rows) {
    fl_operation *operation = layer->operation;
    fl_activation *input = operation->input, *output = operation->output;
    const fl_activation whole = *input;
    input->rows = output->rows = rows;
    memset(output->gradient, 0, fl_float_bytes(rows * output->stride));
    for (int64_t row = 0; row < rows; row++) {
        const float factor = engine->clipping->factors[row];
        if (factor == 0)
            memset(layer->inputs + row * input->stride, 0, fl_float_bytes(input->stride));
        for (int64_t i = 0, at = row * output->stride; factor != 0 && i < output->size; i++)
            output->gradient[at + i] = factor * layer->gradients[at + i];
    }
    input->values = layer->inputs;
    input->gradient = NULL;
    const size_t index = (size_t)(operation - engine->operations);
    fl_pass_backward(engine, index, index + 1);
    *input = whole;
    fl_gradient_add_to_sum(engine, operation->weight, 1);
    if (operation->bias)
        fl_gradient_add_to_sum(engine, operation->bias, 1);
}

void fl_clipping_add(fl_engine *engine, const fl_batch_pass *pass, double clip) {
    const fl_clipping *self = engine->clipping;
    const int64_t rows = pass->batch->size;
    const fl_totals totals = engine->totals; /* a loss has no noise, so it is not kept */
    memset(self->squares, 0, (size_t)rows * sizeof *self->squares);
    if (self->head < engine->operation_count)
        measure_head(engine, pass);
    for (int64_t row = 0; row < rows; row++)
        self->factors[row] = add_trunk(engine, pass, row, clip);
    hold_ghosts(self, false);
    for (size_t i = 0; i < self->ghost_count; i++)
        add_ghost(engine, &self->ghosts[i], rows);
    engine->totals = totals;
}

void fl_clipping_release(fl_engine *engine, const float *noise, double divisor) {
    const float share = (float)(1 / divisor);
    for (size_t i = 0; i < engine->graph->layout.count; i++) {
        fl_parameter *parameter = &engine->parameters[i];
        if (!parameter->trains)
            continue;
        fl_parameter_touch_all(parameter);
        fl_parameter_write_gradient(parameter, noise);
        for (int64_t at = 0; at < parameter->size; at++)
            parameter->gradient[at] = (parameter->gradient[at] + parameter->sum[at]) * share;
    }
    engine->gradient_scale = 1;
    fl_clipping_clear(engine);
}

void fl_clipping_clear(fl_engine *engine) {
    for (size_t i = 0; i < engine->graph->layout.count; i++)
        if (engine->parameters[i].sum)
            memset(engine->parameters[i].sum, 0, fl_float_bytes(engine->parameters[i].size));
}
