/* The convolutions that no fused kernel covers. Threads share the samples. */
#include "nn/cpu/onednn/onednn.h"
#include "nn/cpu/plain/plain.h"

#include <string.h>

/* One thread's. Both gradients are the weight's, then the bias's. */
typedef struct {
    fl_pass *passes[FL_PASS_COUNT];
    float *sample_gradient, *gradient;
    bool failed;
} worker;

static int count_parts(const fl_operation *operation, int64_t batch) {
    const fl_shape output = operation->output->shape;
    return fl_team_parts(operation->engine->team, batch,
                         output.height * output.width * operation->weight->tensor->size);
}

static size_t match(const fl_engine *engine, const fl_node *chain, size_t length) {
    (void)length;
    return fl_is_simple_convolution(engine->graph, chain);
}

static fl_status plan(fl_operation *operation, fl_error *error) {
    fl_engine *engine = operation->engine;
    FL_TRY(fl_operation_plan_plain(operation, error));
    const int parts = count_parts(operation, engine->settings.max_batch);
    const int64_t size = operation->weight->size + operation->bias->size;
    worker *workers = operation->state = fl_memory_reserve(&engine->memory, parts, sizeof *workers);
    for (int i = 0; workers && i < parts; i++) {
        fl_pass **passes = workers[i].passes;
        FL_TRY(fl_pass_new(operation, FL_PASS_FORWARD, &passes[FL_PASS_FORWARD], error));
        if (!operation->goes_back)
            continue;
        workers[i].sample_gradient = fl_memory_floats(&engine->memory, size);
        workers[i].gradient = fl_memory_floats(&engine->memory, size);
        FL_TRY(fl_pass_new(operation, FL_PASS_TO_WEIGHTS, &passes[FL_PASS_TO_WEIGHTS], error));
        if (operation->input->needs_gradient)
            FL_TRY(fl_pass_new(operation, FL_PASS_TO_INPUT, &passes[FL_PASS_TO_INPUT], error));
    }
    return FL_OK;
}

static void release(fl_operation *operation) {
    const worker *workers = operation->state;
    for (int i = 0; workers && i < count_parts(operation, operation->engine->settings.max_batch); i++)
        for (int kind = 0; kind < FL_PASS_COUNT; kind++)
            fl_pass_free(workers[i].passes[kind]);
}

static void add(float *total, const float *values, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        total[i] += values[i];
}

static void run_pass(const fl_operation *operation, fl_part part, fl_pass_kind kind) {
    worker *self = (worker *)operation->state + part.index;
    const fl_activation *input = operation->input, *output = operation->output;
    const fl_parameter *weight = operation->weight, *bias = operation->bias;
    const fl_range samples = fl_part_range(part, operation->output->rows, 1);
    const bool to_weights = kind == FL_PASS_TO_WEIGHTS;
    for (int64_t sample = samples.begin; sample < samples.end; sample++) {
        float *const operands[FL_PASS_OPERANDS] = {
            (kind == FL_PASS_TO_INPUT ? input->gradient : input->values) + sample * input->stride,
            to_weights ? self->sample_gradient : weight->planes[FL_WEIGHTS],
            to_weights ? self->sample_gradient + weight->size : bias->planes[FL_WEIGHTS],
            (kind == FL_PASS_FORWARD ? output->values : output->gradient) + sample * output->stride,
        };
        self->failed |= !fl_pass_run(self->passes[kind], operands, sample > samples.begin);
        if (to_weights)
            add(self->gradient, self->sample_gradient, weight->size + bias->size);
    }
}

static void forward_part(void *operation, fl_part part) {
    run_pass(operation, part, FL_PASS_FORWARD);
}

static void backward_part(void *context, fl_part part) {
    const fl_operation *operation = context;
    const worker *self = (const worker *)operation->state + part.index;
    memset(self->gradient, 0, fl_float_bytes(operation->weight->size + operation->bias->size));
    if (operation->weight->trains || operation->bias->trains)
        run_pass(operation, part, FL_PASS_TO_WEIGHTS);
    if (operation->input->gradient)
        run_pass(operation, part, FL_PASS_TO_INPUT);
}

/* Returns the number of parts. */
static int run_parts(fl_operation *operation, fl_task task) {
    fl_engine *engine = operation->engine;
    const worker *workers = operation->state;
    const int parts = count_parts(operation, operation->output->rows);
    fl_team_run(engine->team, parts, task, operation);
    for (int i = 0; i < parts; i++) {
        if (workers[i].failed) {
            engine->failed = true;
            fl_error_set(&engine->error, "layer %s: oneDNN failed to run it", operation->nodes->name);
        }
    }
    return parts;
}

static void forward(fl_operation *operation) {
    run_parts(operation, forward_part);
}

static void backward(fl_operation *operation) {
    const fl_parameter *weight = operation->weight, *bias = operation->bias;
    const worker *workers = operation->state;
    fl_plain_begin_gradients(operation);
    const int parts = run_parts(operation, backward_part);
    for (int i = 0; i < parts; i++) {
        add(weight->gradient, workers[i].gradient, weight->size);
        add(bias->gradient, workers[i].gradient + weight->size, bias->size);
    }
}

const fl_operation_type fl_onednn_convolution = {match, plan, forward, backward, release};
