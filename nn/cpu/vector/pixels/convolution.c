#include "nn/cpu/vector/pixels/convolution.h"

#include "nn/cpu/gradient.h"
#include "nn/cpu/normalisation.h"

static const fl_convolution_kernels *const kernels = &FL_ON_PATH(fl_convolutions);

typedef struct {
    fl_parameter *norm;    /* the batch norm's tensors, or NULL */
    float *scale, *shift;  /* what it and the bias come to */
    uint64_t version;      /* of the weights in those */
    int64_t patches, kept; /* places in the engine's scratch; the latter is for the weight's gradient */
    fl_sink residual;      /* during a backward pass */
} layer;

static bool is_linear(const fl_operation *operation) {
    return operation->nodes->layer.kind == FL_LAYER_LINEAR;
}

static bool is_fixed_norm(const fl_engine *engine, const fl_node *node) {
    if (node->layer.kind != FL_LAYER_BATCH_NORM)
        return false;
    const fl_parameter *tensors = fl_engine_tensors(engine, node);
    return !engine->settings.trains || (fl_batch_norm_is_frozen(engine->graph, node) &&
                                        !tensors[FL_NORM_WEIGHT].trains && !tensors[FL_NORM_BIAS].trains);
}

static size_t match(const fl_engine *engine, const fl_node *chain, size_t length) {
    if ((chain->layer.kind != FL_LAYER_CONVOLUTION && chain->layer.kind != FL_LAYER_LINEAR) ||
        chain->irregular)
        return 0;
    return fl_match_tail(chain, length, length > 1 && is_fixed_norm(engine, chain + 1) ? 2 : 1);
}

/* A linear layer is a 1x1 convolution of a picture that has a pixel for each row. */
static fl_convolution describe(const fl_operation *operation) {
    const fl_activation *input = operation->input;
    fl_convolution convolution = {.rows = input->rows,
                                  .input = input->shape,
                                  .input_pitch = input->pitch,
                                  .outputs = operation->output->shape.channels,
                                  .window = operation->nodes->layer.window,
                                  .team = operation->engine->team,
                                  .scratch = operation->engine->scratch};
    if (is_linear(operation)) {
        convolution.rows = 1;
        convolution.input = (fl_shape){input->stride, 1, input->rows};
        convolution.input_pitch = input->stride;
        convolution.window = (fl_window){1, 1, 0};
    }
    return convolution;
}

static void reserve_tensors(fl_operation *operation, layer *self) {
    fl_engine *engine = operation->engine;
    const fl_activation *input = operation->input, *output = operation->output;
    const int64_t channels = input->shape.channels,
                  taps = operation->weight->tensor->size / output->shape.channels / channels;
    const int64_t span = is_linear(operation) ? input->pitch : channels;
    fl_engine_reserve(engine, operation->weight,
                      fl_packing_by_slabs(output->shape.channels, channels, taps, span),
                      operation->weight->trains && fl_shares_tensors(engine->graph, operation->nodes));
    if (operation->bias)
        fl_engine_reserve(engine, operation->bias, fl_packing_plain(operation->bias->tensor), true);
    if (operation->node_count == 1 || operation->nodes[1].layer.kind != FL_LAYER_BATCH_NORM)
        return;
    self->norm = fl_engine_tensors(engine, &operation->nodes[1]);
    for (int i = 0; i < FL_NORM_TENSORS; i++)
        fl_engine_reserve(engine, &self->norm[i], fl_packing_plain(self->norm[i].tensor), false);
    self->scale = fl_memory_floats(&engine->memory, output->pitch);
    self->shift = fl_memory_floats(&engine->memory, output->pitch);
}

static bool has_parameters(const fl_operation *operation) {
    return operation->weight->trains || (operation->bias && operation->bias->trains);
}

static fl_status plan(fl_operation *operation, fl_error *error) {
    (void)error;
    fl_engine *engine = operation->engine;
    layer *self = operation->state = fl_memory_reserve(&engine->memory, 1, sizeof *self);
    if (!self)
        return FL_OK;
    reserve_tensors(operation, self);
    fl_operation_keep_nothing(operation);
    operation->keeps_inputs[0] = has_parameters(operation);
    operation->keeps_output = fl_ends_in_relu(operation);

    const fl_convolution whole = describe(operation);
    self->kept = fl_round_up(kernels->scratch_size(&whole), FL_LINE);
    if (operation->output->support) {
        const fl_convolution patches = fl_describe_sampled_patches(operation, engine->settings.max_anchors);
        self->patches = FL_MAX(self->kept, fl_round_up(kernels->scratch_size(&patches), FL_LINE));
        self->kept = self->patches + patches.input.width * patches.input_pitch;
    }
    const bool keeps = has_parameters(operation) && !operation->weight->gradient;
    fl_engine_need_scratch(engine, self->kept + (keeps ? operation->weight->size : 0));
    return FL_OK;
}

static void fold_norm(const fl_operation *operation, layer *self) {
    const float *weights = self->norm[FL_NORM_WEIGHT].planes[FL_WEIGHTS];
    const float *biases = self->norm[FL_NORM_BIAS].planes[FL_WEIGHTS];
    for (int64_t i = 0; i < operation->output->shape.channels; i++) {
        const fl_norm_figures figures = fl_norm_running_figures(operation->engine, &operation->nodes[1], i);
        const double bias = operation->bias ? operation->bias->planes[FL_WEIGHTS][i] : 0;
        self->scale[i] = (float)(figures.scale * weights[i]);
        self->shift[i] = (float)((bias - figures.mean) * figures.scale * weights[i] + biases[i]);
    }
}

static void forward(fl_operation *operation) {
    layer *self = operation->state;
    const fl_engine *engine = operation->engine;
    const fl_activation *residual = fl_residual_of(operation);
    const fl_parameter *bias = operation->bias;
    const uint64_t version = bias && bias->trains ? engine->weights_version : engine->frozen_version;
    if (self->norm && self->version != version)
        fold_norm(operation, self);
    self->version = version;

    fl_epilogue epilogue = {.scale = self->scale,
                            .shift = self->shift,
                            .residual = residual ? residual->values : NULL,
                            .relu = fl_ends_in_relu(operation)};
    if (bias && !self->norm)
        epilogue.shift = bias->planes[FL_WEIGHTS];
    const fl_convolution convolution = describe(operation);
    kernels->forward(&convolution, operation->input->values, operation->weight->planes[FL_WEIGHTS], &epilogue,
                     operation->output->values);
}

static int64_t count_gradient_pixels(const fl_activation *output) {
    return output->support ? output->support->count : output->rows * fl_activation_pixels(output);
}

/* Takes the output's gradient back through the ReLU, the add and the batch norm, in place. */
static void undo_epilogue(void *context, fl_part part) {
    const fl_operation *operation = context;
    const layer self = *(const layer *)operation->state;
    const fl_activation output = *operation->output;
    const bool relu = fl_ends_in_relu(operation);
    const fl_range pixels = fl_part_range(part, count_gradient_pixels(&output), 1);
    for (int64_t i = pixels.begin; i < pixels.end; i++) {
        const int64_t pixel = output.support ? output.support->pixels[i] : i;
        for (int64_t channel = 0, at = i * output.pitch; channel < output.pitch;
             channel += FL_LANES, at += FL_LANES) {
            fl_vector gradient = fl_load(output.gradient + at);
            if (relu)
                gradient = fl_gate(fl_load(output.values + pixel * output.pitch + channel), gradient);
            fl_sink_put(self.residual, at, gradient);
            fl_store(output.gradient + at, self.scale ? gradient * fl_load(self.scale + channel) : gradient);
        }
    }
}

/* A weight with no buffer for its gradient has it in the scratch, until the operation has applied it. */
static float *weight_gradient(const fl_operation *operation) {
    const layer *self = operation->state;
    return operation->weight->gradient ? operation->weight->gradient
                                       : operation->engine->scratch + self->kept;
}

static void find_parameter_gradients(const fl_operation *operation, const fl_convolution *convolution,
                                     const float *input) {
    const bool adds = fl_parameter_join_gradient(operation->weight);
    float *bias_gradient = operation->bias ? operation->bias->gradient : NULL;
    if (convolution->input.width > 0) {
        kernels->weight_gradient(convolution, input, operation->output->gradient, adds,
                                 weight_gradient(operation), bias_gradient);
    } else if (!adds) {
        memset(weight_gradient(operation), 0, fl_float_bytes(operation->weight->size));
        if (bias_gradient)
            memset(bias_gradient, 0, fl_float_bytes(operation->bias->size));
    }
}

static void go_back_densely(const fl_operation *operation) {
    const fl_convolution convolution = describe(operation);
    const fl_sink sink = fl_sink_open(operation->input);
    if (has_parameters(operation))
        find_parameter_gradients(operation, &convolution, operation->input->values);
    if (sink.values)
        kernels->input_gradient(&convolution, operation->output->gradient,
                                operation->weight->planes[FL_WEIGHTS],
                                &(fl_epilogue){.residual = sink.adds ? sink.values : NULL}, sink.values);
}

static void go_back_by_patches(const fl_operation *operation) {
    const layer *self = operation->state;
    const int64_t count = operation->output->support->count;
    const fl_convolution convolution = fl_describe_sampled_patches(operation, count);
    float *patches = operation->engine->scratch + self->patches;
    if (has_parameters(operation)) {
        fl_gather_sampled_patches(operation, patches);
        find_parameter_gradients(operation, &convolution, patches);
    }
    fl_activation_begin_gradient(operation->input);
    if (operation->input->gradient && count > 0) {
        kernels->input_gradient(&convolution, operation->output->gradient,
                                operation->weight->planes[FL_WEIGHTS], &(fl_epilogue){.relu = false},
                                patches);
        fl_scatter_sampled_patches(operation, patches);
    }
}

static void backward(fl_operation *operation) {
    layer *self = operation->state;
    const fl_activation *output = operation->output;
    self->residual = fl_sink_open(fl_residual_of(operation));
    if (operation->node_count > 1)
        fl_run_sweep(operation, count_gradient_pixels(output), output->pitch, undo_epilogue, operation);
    (output->support ? go_back_by_patches : go_back_densely)(operation);
    if (operation->weight->trains && !operation->weight->gradient)
        fl_gradient_apply_now(operation->engine, operation->weight, weight_gradient(operation));
}

const fl_operation_type fl_pixel_convolution = {match, plan, forward, backward, NULL};
