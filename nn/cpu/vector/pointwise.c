/* ReLU and its kin, sigmoid, tanh and scaling, in either order of a row. A "run" is a row if planar, and a
 * pixel with channels last. Threads share the runs, except on PReLU's way back, which sums over them. */
#include "nn/cpu/vector/functions.h"
#include "nn/cpu/vector/pixels/pixels.h"

typedef struct {
    const fl_operation *operation;
    int64_t runs, length, step; /* the last two are without and with the padding */
    float *slopes, *sums;       /* PReLU: for each place in a run, its weight and that weight's gradient */
    fl_sink sink;
} pointwise;

static size_t match(const fl_engine *engine, const fl_node *chain, size_t length) {
    (void)engine, (void)length;
    return fl_is_pointwise(chain->layer.kind);
}

static fl_layer_kind kind_of(const fl_operation *operation) {
    return operation->nodes->layer.kind;
}

static bool goes_back_by_input(fl_layer_kind kind) {
    return kind == FL_LAYER_LEAKY_RELU || kind == FL_LAYER_PRELU || kind == FL_LAYER_ELU;
}

static pointwise *measure(const fl_operation *operation) {
    pointwise *self = operation->state;
    const fl_activation *input = operation->input;
    self->operation = operation;
    self->runs = input->rows * (input->pitch ? fl_activation_pixels(input) : 1);
    self->length = input->pitch ? input->shape.channels : input->size;
    self->step = input->pitch ? input->pitch : input->stride;
    return self;
}

static fl_status plan(fl_operation *operation, fl_error *error) {
    fl_memory *memory = &operation->engine->memory;
    operation->keeps_inputs[0] = goes_back_by_input(kind_of(operation));
    operation->keeps_output = !operation->keeps_inputs[0];
    operation->state = fl_memory_reserve(memory, 1, sizeof(pointwise));
    if (operation->state && operation->weight) {
        pointwise *self = measure(operation);
        self->slopes = fl_memory_floats(memory, self->step);
        self->sums = fl_memory_floats(memory, self->step);
    }
    return fl_operation_plan_plain(operation, error);
}

static int64_t weight_of(const fl_operation *operation, int64_t place) {
    const fl_activation *input = operation->input;
    return operation->nodes->layer.shared ? 0 : input->pitch ? place : place / fl_activation_pixels(input);
}

/* `low` where x is at most zero, which NaN is not, and `high` elsewhere. */
FL_INLINE fl_vector by_sign(fl_vector x, fl_vector low, fl_vector high) {
    const fl_integers is_low = x <= fl_splat(0);
    return (fl_vector)((is_low & (fl_integers)low) | (~is_low & (fl_integers)high));
}

FL_INLINE fl_vector evaluate(fl_layer_kind kind, fl_vector slope, fl_vector x) {
    switch (kind) {
    case FL_LAYER_RELU:
        return fl_relu(x);
    case FL_LAYER_ELU:
        return by_sign(x, slope * fl_exp_less_one(x), x);
    case FL_LAYER_SIGMOID:
        return fl_sigmoid(x);
    case FL_LAYER_TANH:
        return fl_tanh(x);
    case FL_LAYER_SCALE:
        return slope * x;
    default:
        return by_sign(x, slope * x, x);
    }
}

/* `kept` is the input or the output, as the plan chose. */
FL_INLINE fl_vector pass_back(fl_layer_kind kind, fl_vector slope, fl_vector kept, fl_vector gradient) {
    switch (kind) {
    case FL_LAYER_RELU:
        return fl_gate(kept, gradient);
    case FL_LAYER_ELU:
        return by_sign(kept, slope * fl_exp(kept) * gradient, gradient);
    case FL_LAYER_SIGMOID:
        return kept * (1 - kept) * gradient;
    case FL_LAYER_TANH:
        return fl_fma(-kept, kept, fl_splat(1)) * gradient;
    case FL_LAYER_SCALE:
        return slope * gradient;
    default:
        return by_sign(kept, slope * gradient, gradient);
    }
}

static void forward_part(void *context, fl_part part) {
    const pointwise self = *(const pointwise *)context;
    const fl_layer_kind kind = kind_of(self.operation);
    const fl_vector slope = fl_splat((float)self.operation->nodes->layer.slope);
    const fl_range runs = fl_part_range(part, self.runs, 1);
    for (int64_t run = runs.begin; run < runs.end; run++) {
        const float *input = self.operation->input->values + run * self.step;
        float *output = self.operation->output->values + run * self.step;
        for (int64_t i = 0; i < self.step; i += FL_LANES)
            fl_store(output + i,
                     evaluate(kind, self.slopes ? fl_load(self.slopes + i) : slope, fl_load(input + i)));
        if (kind == FL_LAYER_SIGMOID)
            memset(output + self.length, 0, fl_float_bytes(self.step - self.length));
    }
}

static void forward(fl_operation *operation) {
    pointwise *self = measure(operation);
    for (int64_t i = 0; self->slopes && i < self->length; i++)
        self->slopes[i] = operation->weight->planes[FL_WEIGHTS][weight_of(operation, i)];
    fl_run_sweep(operation, self->runs, self->step, forward_part, self);
}

static void backward_part(void *context, fl_part part) {
    const pointwise self = *(const pointwise *)context;
    const fl_operation *operation = self.operation;
    const fl_layer_kind kind = kind_of(operation);
    const fl_vector slope = fl_splat((float)operation->nodes->layer.slope);
    const float *values = (goes_back_by_input(kind) ? operation->input : operation->output)->values;
    const float *gradients = operation->output->gradient;
    const fl_range runs = fl_part_range(part, self.runs, 1);
    for (int64_t run = runs.begin; run < runs.end; run++) {
        for (int64_t i = 0, at = run * self.step; i < self.step; i += FL_LANES, at += FL_LANES) {
            const fl_vector kept = fl_load(values + at), gradient = fl_load(gradients + at);
            fl_sink_put(self.sink, at,
                        pass_back(kind, self.slopes ? fl_load(self.slopes + i) : slope, kept, gradient));
            if (self.sums)
                fl_store(self.sums + i, fl_load(self.sums + i) + by_sign(kept, kept * gradient, fl_splat(0)));
        }
    }
}

static void backward(fl_operation *operation) {
    pointwise *self = operation->state;
    self->sink = fl_sink_open(operation->input);
    if (!self->sums) {
        fl_run_sweep(operation, self->runs, self->step, backward_part, self);
        return;
    }
    memset(self->sums, 0, fl_float_bytes(self->step));
    backward_part(self, (fl_part){0, 1});
    memset(operation->weight->gradient, 0, fl_float_bytes(operation->weight->size));
    for (int64_t i = 0; i < self->length; i++)
        operation->weight->gradient[weight_of(operation, i)] += self->sums[i];
}

const fl_operation_type fl_fast_pointwise = {match, plan, forward, backward, NULL};
