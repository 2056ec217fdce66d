/* The layers that join, cut and reshape rows. */
#include "nn/cuda/operations/operations.h"

/* How far apart an axis's places are. */
static int64_t step_along(fl_shape shape, fl_axis axis) {
    return axis == FL_AXIS_CHANNELS ? 1
           : axis == FL_AXIS_WIDTH  ? shape.channels
                                    : shape.width * shape.channels;
}

/* A node whose values are some of another's: those from `first` on, along the layer's axis. */
typedef struct {
    size_t part, whole;
    int64_t first;
} portion;

static void splice(const fl_cuda_operation *operation, portion it, const float *from, fl_cuda_sink to,
                   bool to_whole) {
    if (!to.values)
        return;
    const fl_extent part = operation->engine->extents[it.part];
    const fl_axis axis = operation->node->layer.axis;
    const int64_t step = step_along(part.shape, axis), skipped = it.first * step;
    const uint32_t length = (uint32_t)(fl_shape_side(part.shape, axis) * step);
    const uint32_t pitch = (uint32_t)(fl_shape_side(operation->engine->extents[it.whole].shape, axis) * step);
    const fl_cuda_splice_arguments arguments = {.from = to_whole ? from : from + skipped,
                                                .to = to_whole ? to.values + skipped : to.values,
                                                .count = (uint32_t)fl_extent_size(part),
                                                .length = length,
                                                .from_pitch = to_whole ? length : pitch,
                                                .to_pitch = to_whole ? pitch : length,
                                                .adds = to.adds};
    fl_cuda_launch(operation->engine->main, &fl_cuda_splice, fl_blocks_for(arguments.count), &arguments);
}

static bool match_concat(fl_cuda_operation *operation) {
    return operation->node->layer.kind == FL_LAYER_CONCAT;
}

static portion portion_of_input(const fl_cuda_operation *operation, size_t input) {
    portion it = {operation->inputs[input], operation->last, 0};
    for (size_t i = 0; i < input; i++)
        it.first += fl_shape_side(operation->engine->extents[operation->inputs[i]].shape,
                                  operation->node->layer.axis);
    return it;
}

static void concatenate(fl_cuda_operation *operation) {
    for (size_t i = 0; i < operation->input_count; i++)
        splice(operation, portion_of_input(operation, i),
               operation->engine->values[operation->inputs[i]].values,
               (fl_cuda_sink){fl_cuda_output(operation)->values, false}, true);
}

static void concatenate_back(fl_cuda_operation *operation) {
    for (size_t i = 0; i < operation->input_count; i++)
        splice(operation, portion_of_input(operation, i), fl_cuda_output(operation)->gradient,
               fl_cuda_gradient_sink(operation->engine, operation->inputs[i]), false);
}

const fl_cuda_operation_type fl_cuda_concat_operation = {
    .match = match_concat, .forward = concatenate, .backward = concatenate_back};

static bool match_slice(fl_cuda_operation *operation) {
    return operation->node->layer.kind == FL_LAYER_SLICE;
}

static portion portion_sliced(const fl_cuda_operation *operation) {
    return (portion){operation->last, operation->inputs[0], operation->node->layer.first};
}

static void slice(fl_cuda_operation *operation) {
    splice(operation, portion_sliced(operation), fl_cuda_input(operation)->values,
           (fl_cuda_sink){fl_cuda_output(operation)->values, false}, false);
}

static void slice_back(fl_cuda_operation *operation) {
    splice(operation, portion_sliced(operation), fl_cuda_output(operation)->gradient,
           (fl_cuda_sink){fl_cuda_gradient_to_add_to(operation->engine, operation->inputs[0]), true}, true);
}

const fl_cuda_operation_type fl_cuda_slice_operation = {
    .match = match_slice, .forward = slice, .backward = slice_back};

static bool match_reshape(fl_cuda_operation *operation) {
    return operation->node->layer.kind == FL_LAYER_RESHAPE;
}

static void reorder(const fl_cuda_operation *operation, const float *from, fl_extent read, fl_cuda_sink to,
                    fl_extent written) {
    const fl_cuda_reshape_arguments arguments = {.from = from,
                                                 .to = to.values,
                                                 .count = (uint32_t)fl_extent_size(written),
                                                 .size = (uint32_t)fl_shape_size(written.shape),
                                                 .channels = (uint32_t)written.shape.channels,
                                                 .from_channels = (uint32_t)read.shape.channels,
                                                 .adds = to.adds};
    fl_cuda_launch(operation->engine->main, &fl_cuda_reshape, fl_blocks_for(arguments.count), &arguments);
}

static void reshape(fl_cuda_operation *operation) {
    reorder(operation, fl_cuda_input(operation)->values, fl_cuda_input_extent(operation),
            (fl_cuda_sink){fl_cuda_output(operation)->values, false}, fl_cuda_output_extent(operation));
}

static void reshape_back(fl_cuda_operation *operation) {
    reorder(operation, fl_cuda_output(operation)->gradient, fl_cuda_output_extent(operation),
            fl_cuda_gradient_sink(operation->engine, operation->inputs[0]), fl_cuda_input_extent(operation));
}

const fl_cuda_operation_type fl_cuda_reshape_operation = {
    .match = match_reshape, .forward = reshape, .backward = reshape_back};
