#include "nn/cuda/kernels/stem.h"
#include "nn/cuda/operations/tail.h"

typedef struct {
    fl_stem stem;
    uint8_t *winners;
    float *sums;
} stem_state;

static fl_stem stem_of(const fl_cuda_operation *operation) {
    const fl_shape input = fl_cuda_input_extent(operation).shape,
                   output = fl_cuda_output_extent(operation).shape;
    const fl_window window = operation->node->layer.window;
    const int64_t items_in_row = output.width * fl_divide_up(output.channels, FL_WIDE);
    const int64_t band = FL_MIN(output.height, FL_MAX(1, FL_THREADS / items_in_row));
    return (fl_stem){.channels = (int32_t)input.channels,
                     .height = (int32_t)input.height,
                     .width = (int32_t)input.width,
                     .kernel = (int32_t)window.kernel,
                     .padding = (int32_t)window.padding,
                     .outputs = (int32_t)output.channels,
                     .side = (int32_t)operation->engine->graph->nodes[operation->last].layer.window.kernel,
                     .down = (int32_t)output.height,
                     .across = (int32_t)output.width,
                     .band = (int32_t)band,
                     .bands = (int32_t)fl_divide_up(output.height, band)};
}

static bool fits(fl_stem s) {
    const int64_t padded = (int64_t)(s.band * s.side + s.kernel - 1) * (s.width + 2 * s.padding) * s.channels;
    const int64_t weights = fl_divide_up(s.outputs, FL_WIDE) * FL_WIDE * s.kernel * s.kernel * s.channels;
    return padded <= FL_STEM_ROOM && weights <= FL_STEM_ROOM &&
           (int64_t)s.band * s.across * s.outputs <= FL_STEM_ROOM;
}

static bool match(fl_cuda_operation *operation) {
    operation->keeps_inputs = true;
    return operation->engine->graph->sample_kind == FL_SAMPLE_IMAGE && fl_cuda_match_pooled(operation) &&
           operation->node->layer.window.stride == 1 && !fl_cuda_input(operation)->needs_gradient &&
           fits(stem_of(operation));
}

/* The weight and the bias are summed as the one stretch that they fill in a plane. */
static fl_cuda_stem_back_arguments sums_of(const fl_cuda_operation *operation) {
    const size_t first = operation->node->first_tensor, last = first + operation->node->tensor_count - 1;
    const fl_placement *placements = operation->engine->planes.placements;
    const int32_t offset = (int32_t)(placements[last].device_offset - placements[first].device_offset);
    const int32_t pitch = offset + (int32_t)operation->engine->graph->layout.tensors[last].size;
    return (fl_cuda_stem_back_arguments){.bias_offset = last > first ? offset : pitch, .pitch = pitch};
}

static void plan(fl_cuda_operation *operation) {
    stem_state *state = operation->state;
    const fl_extent extent = fl_cuda_output_extent(operation);
    state->stem = stem_of(operation);
    fl_cuda_ask_kept(operation, &state->winners, (size_t)fl_extent_size(extent));
    if (operation->goes_back)
        fl_cuda_ask_brief(operation, &state->sums,
                          fl_cuda_floats(extent.rows * state->stem.bands * sums_of(operation).pitch), true);
}

static int64_t blocks_of(const fl_cuda_operation *operation) {
    return fl_cuda_output_extent(operation).rows * ((const stem_state *)operation->state)->stem.bands;
}

static void forward(fl_cuda_operation *operation) {
    const stem_state *state = operation->state;
    const fl_cuda_stem_arguments stem = {.input = fl_cuda_input(operation)->values,
                                         .weights =
                                             fl_cuda_tensor(operation->engine, operation->node->first_tensor),
                                         .bias = fl_cuda_bias(operation),
                                         .output = fl_cuda_output(operation)->values,
                                         .winners = state->winners,
                                         .stem = state->stem};
    fl_cuda_launch(operation->engine->main, &fl_cuda_stem, blocks_of(operation), &stem);
}

static void backward(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    const stem_state *state = operation->state;
    const size_t weight = operation->node->first_tensor;
    fl_cuda_stem_back_arguments back = sums_of(operation);
    back.input = fl_cuda_input(operation)->values;
    back.gradient = fl_cuda_output(operation)->gradient;
    back.winners = state->winners;
    back.sums = state->sums;
    back.stem = state->stem;
    fl_cuda_bias_sink(operation);
    const fl_cuda_sink both = {fl_cuda_tensor_gradient(engine, weight),
                               fl_cuda_tensor_sink(engine, weight).adds};
    fl_cuda_launch(engine->main, &fl_cuda_stem_back, blocks_of(operation), &back);
    fl_cuda_run_gate(engine->main, (fl_cuda_gate_arguments){.from = state->sums}, blocks_of(operation),
                     back.pitch, both);
}

const fl_cuda_operation_type fl_cuda_stem_operation = {
    .match = match, .plan = plan, .forward = forward, .backward = backward, .state_size = sizeof(stem_state)};
