/* The types of layer that have no tensors. One that would change nothing adds no node. */
#include "nn/description/builder.h"
#include "nn/layers/layer.h"

#include <inttypes.h>

static fl_status add_sloped(fl_builder *builder, fl_layer_kind kind, double slope, fl_error *error) {
    return fl_builder_add(builder, (fl_layer){.kind = kind, .slope = slope}, NULL, error);
}

fl_status fl_add_relu(fl_builder *builder, const fl_entry *entry, fl_error *error) {
    const double slope = fl_entry_number(entry, FL_SET_SLOPE);
    return add_sloped(builder, slope == 0 ? FL_LAYER_RELU : FL_LAYER_LEAKY_RELU, slope, error);
}

fl_status fl_add_elu(fl_builder *builder, const fl_entry *entry, fl_error *error) {
    return add_sloped(builder, FL_LAYER_ELU, fl_entry_number(entry, FL_SET_ALPHA), error);
}

fl_status fl_add_scale(fl_builder *builder, const fl_entry *entry, fl_error *error) {
    return add_sloped(builder, FL_LAYER_SCALE, fl_entry_number(entry, FL_SET_FACTOR), error);
}

fl_status fl_add_tanh(fl_builder *builder, const fl_entry *entry, fl_error *error) {
    (void)entry;
    return add_sloped(builder, FL_LAYER_TANH, 0, error);
}

/* The losses hold their own softmax and sigmoid, so one that ends a classifier only chooses the loss. */
static bool ends_with_loss(fl_builder *builder, fl_loss loss) {
    if (builder->step->readers > 0 || builder->data->regression)
        return false;
    builder->objective.loss = loss;
    builder->loss_is_chosen = true;
    return true;
}

static fl_status add_sigmoid(fl_builder *builder, const char *suffix, fl_error *error) {
    if (ends_with_loss(builder, FL_SIGMOID_CROSS_ENTROPY))
        return FL_OK;
    return fl_builder_add(builder, (fl_layer){.kind = FL_LAYER_SIGMOID}, suffix, error);
}

fl_status fl_add_sigmoid(fl_builder *builder, const fl_entry *entry, fl_error *error) {
    (void)entry;
    return add_sigmoid(builder, NULL, error);
}

fl_status fl_add_softmax(fl_builder *builder, const fl_entry *entry, fl_error *error) {
    (void)entry;
    if (ends_with_loss(builder, FL_SOFTMAX_CROSS_ENTROPY))
        return FL_OK;
    return FL_REJECT(error,
                     "a softmax can only be a classifier's last entry; the loss holds one, so leave it out");
}

fl_status fl_add_activation(fl_builder *builder, const fl_entry *entry, fl_error *error) {
    switch (fl_entry_whole(entry, FL_SET_ACTIVATION)) {
    case FL_ACTIVATION_RELU:
        return fl_builder_add(builder, (fl_layer){.kind = FL_LAYER_RELU}, "relu", error);
    case FL_ACTIVATION_TANH:
        return fl_builder_add(builder, (fl_layer){.kind = FL_LAYER_TANH}, "tanh", error);
    case FL_ACTIVATION_SIGMOID:
        return add_sigmoid(builder, "sigmoid", error);
    case FL_ACTIVATION_SOFTMAX:
        return fl_add_softmax(builder, entry, error);
    default:
        return FL_OK;
    }
}

fl_status fl_add_dropout(fl_builder *builder, const fl_entry *entry, fl_error *error) {
    const fl_layer layer = {.kind = FL_LAYER_DROPOUT, .fraction = fl_entry_number(entry, FL_SET_RATE)};
    return layer.fraction == 0 ? FL_OK : fl_builder_add(builder, layer, NULL, error);
}

fl_status fl_add_lrn(fl_builder *builder, const fl_entry *entry, fl_error *error) {
    const fl_lrn lrn = {fl_entry_whole(entry, FL_SET_SIZE), fl_entry_number(entry, FL_SET_ALPHA),
                        fl_entry_number(entry, FL_SET_BETA), fl_entry_number(entry, FL_SET_K),
                        fl_entry_whole(entry, FL_SET_WITHIN_CHANNEL)};
    return fl_builder_add(builder, (fl_layer){.kind = FL_LAYER_LRN, .lrn = lrn}, NULL, error);
}

void fl_entry_window(const fl_entry *entry, fl_setting_id stride, fl_layer *layer) {
    const double *kernels = entry->settings[FL_SET_KERNEL].list, *strides = entry->settings[stride].list;
    const double *paddings = entry->settings[FL_SET_PADDING].list;
    const bool same = paddings[0] == FL_PADDING_SAME;
    const bool square = kernels[0] == kernels[1] && strides[0] == strides[1] && paddings[0] == paddings[1];
    fl_window *windows[] = {&layer->window, &layer->across};
    for (size_t i = 0; i < (square ? 1 : 2); i++)
        *windows[i] = (fl_window){(int64_t)kernels[i], (int64_t)strides[i], same ? 0 : (int64_t)paddings[i]};
    layer->fit = same ? FL_FIT_SAME : fl_entry_whole(entry, FL_SET_CEIL) ? FL_FIT_CEIL : FL_FIT_FLOOR;
}

fl_status fl_add_pool(fl_builder *builder, const fl_entry *entry, fl_error *error) {
    fl_layer layer = {.kind = (fl_layer_kind)entry->type->variant};
    fl_entry_window(entry, fl_entry_has(entry, FL_SET_STRIDE) ? FL_SET_STRIDE : FL_SET_KERNEL, &layer);
    const fl_window window = layer.window;
    if (window.kernel == 1 && window.stride == 1 && window.padding == 0 && !layer.across.kernel)
        return FL_OK;
    return fl_builder_add(builder, layer, NULL, error);
}

fl_status fl_add_global_pool(fl_builder *builder, const fl_entry *entry, fl_error *error) {
    const double *sides = entry->settings[FL_SET_OUTPUT_SIZE].list;
    const fl_shape input = builder->step->shape,
                   output = {input.channels, (int64_t)sides[0], (int64_t)sides[1]};
    if (input.height % output.height != 0 || input.width % output.width != 0)
        return FL_REJECT(error, "%s cannot be pooled to %s in equal windows", fl_shape_words(input).text,
                         fl_shape_words(output).text);
    const int64_t down = input.height / output.height, across = input.width / output.width;
    const fl_layer layer = {.kind = (fl_layer_kind)entry->type->variant,
                            .window = {down, down, 0},
                            .across = {across, across, 0},
                            .fit = output.height * output.width == 1 ? FL_FIT_GLOBAL : FL_FIT_FLOOR};
    return fl_builder_add(builder, layer, NULL, error);
}

static bool is_vector(fl_shape shape) {
    return shape.height == 1 && shape.width == 1;
}

/* As in PyTorch, axis 0 is the batch, and -1 is the last: of a vector, its only one. */
static fl_status read_axis(const fl_builder *builder, double given, fl_axis *axis, fl_error *error) {
    const fl_shape shape = builder->step->shape;
    const int place = (int)given + (given > 0 ? -1 : is_vector(shape) ? 1 : FL_AXES);
    if (given == 0 || place < 0)
        return FL_REJECT(
            error, "axis %g is not one of a sample of %s: 1 is its channels, 2 its height and 3 its width",
            given, fl_shape_words(shape).text);
    *axis = (fl_axis)place;
    return FL_OK;
}

static fl_status read_one_axis(const fl_builder *builder, const fl_entry *entry, fl_axis *axis,
                               fl_error *error) {
    if (entry->settings[FL_SET_AXIS].count != 1)
        return FL_REJECT(error, "it takes one axis");
    return read_axis(builder, fl_entry_number(entry, FL_SET_AXIS), axis, error);
}

fl_status fl_add_elementwise(fl_builder *builder, const fl_entry *entry, fl_error *error) {
    const fl_layer layer = {.kind = FL_LAYER_ELEMENTWISE,
                            .combination = (fl_combination)entry->type->variant};
    return fl_builder_add(builder, layer, NULL, error);
}

fl_status fl_add_concat(fl_builder *builder, const fl_entry *entry, fl_error *error) {
    fl_layer layer = {.kind = FL_LAYER_CONCAT};
    FL_TRY(read_one_axis(builder, entry, &layer.axis, error));
    return fl_builder_add(builder, layer, NULL, error);
}

/* A linear layer flattens its own input, and the fast kernels want it right after a pooling. */
static fl_status flatten(fl_builder *builder, const char *suffix, fl_error *error) {
    fl_step *step = builder->step;
    if (!is_vector(step->shape) && (step->readers == 0 || step->linear_readers < step->readers))
        return fl_builder_add(builder, (fl_layer){.kind = FL_LAYER_RESHAPE, .shape = {-1, 1, 1}}, suffix,
                              error);
    step->shape = (fl_shape){fl_shape_size(step->shape), 1, 1};
    return FL_OK;
}

fl_status fl_add_flatten(fl_builder *builder, const fl_entry *entry, fl_error *error) {
    (void)entry;
    return flatten(builder, NULL, error);
}

fl_status fl_add_reshape(fl_builder *builder, const fl_entry *entry, fl_error *error) {
    return fl_builder_add(builder, (fl_layer){.kind = FL_LAYER_RESHAPE, .shape = fl_entry_shape(entry)}, NULL,
                          error);
}

fl_status fl_add_slice(fl_builder *builder, const fl_entry *entry, fl_error *error) {
    fl_layer layer = {.kind = FL_LAYER_SLICE};
    FL_TRY(read_one_axis(builder, entry, &layer.axis, error));
    const int64_t side = fl_shape_side(builder->step->shape, layer.axis),
                  start = fl_entry_whole(entry, FL_SET_START);
    const int64_t end = fl_entry_has(entry, FL_SET_END) ? fl_entry_whole(entry, FL_SET_END) : side;
    layer.first = start < 0 ? start + side : start;
    layer.outputs = (end < 0 ? end + side : end) - layer.first;
    return fl_builder_add(builder, layer, NULL, error);
}

fl_status fl_add_reduction(fl_builder *builder, const fl_entry *entry, fl_error *error) {
    static const fl_combination operations[] = {FL_COMBINE_SUM, FL_COMBINE_MEAN, FL_COMBINE_MAX,
                                                FL_COMBINE_ABSOLUTE_SUM, FL_COMBINE_SQUARE_SUM};
    fl_layer layer = {.kind = FL_LAYER_REDUCTION,
                      .combination = operations[fl_entry_whole(entry, FL_SET_OPERATION)]};
    const fl_setting_value *axes = &entry->settings[FL_SET_AXIS];
    for (size_t i = 0; i < axes->count; i++) {
        fl_axis axis = FL_AXIS_CHANNELS;
        FL_TRY(read_axis(builder, axes->list[i], &axis, error));
        layer.axes |= 1U << axis;
    }
    return fl_builder_add(builder, layer, NULL, error);
}

fl_status fl_add_last_step(fl_builder *builder, const fl_entry *entry, fl_error *error) {
    (void)entry;
    const fl_layer last = {.kind = FL_LAYER_SLICE,
                           .axis = FL_AXIS_HEIGHT,
                           .first = builder->step->shape.height - 1,
                           .outputs = 1};
    if (last.first > 0)
        FL_TRY(fl_builder_add(builder, last, NULL, error));
    return flatten(builder, "flatten", error);
}

fl_status fl_add_identity(fl_builder *builder, const fl_entry *entry, fl_error *error) {
    (void)builder, (void)entry, (void)error;
    return FL_OK;
}
