/* The types of layer that have tensors. */
#include "nn/description/builder.h"
#include "nn/layers/layer.h"

#include <inttypes.h>
#include <string.h>

static fl_status read_initialiser(const fl_entry *owner, fl_setting_id id, fl_initialiser *result,
                                  fl_error *error) {
    const fl_value *given = owner->settings[id].tree;
    if (!given)
        return FL_OK;
    const fl_value *constant = &(fl_value)FL_LAYER("constant", FL_NUMBER("value", given->number));
    fl_entry entry;
    if (fl_entry_read(&fl_initialiser_table, given->kind == FL_VALUE_NUMBER ? constant : given, &entry,
                      error) != FL_OK) {
        fl_error_prefix(error, "%s", fl_first_name(fl_settings[id].names).text);
        return FL_INVALID;
    }
    *result = (fl_initialiser){.fill = (fl_fill)entry.type->variant,
                               .fan = (fl_fan)fl_entry_whole(&entry, FL_SET_MODE),
                               .value = fl_entry_number(&entry, FL_SET_VALUE),
                               .low = fl_entry_number(&entry, FL_SET_MIN),
                               .high = fl_entry_number(&entry, FL_SET_MAX),
                               .mean = fl_entry_number(&entry, FL_SET_MEAN),
                               .deviation = fl_entry_number(&entry, FL_SET_STD)};
    return FL_OK;
}

static fl_status add_with_tensors(fl_builder *builder, const fl_entry *entry, fl_layer layer,
                                  const char *suffix, fl_error *error) {
    layer.weight.penalty = (fl_penalty){fl_entry_number(entry, FL_SET_L1), fl_entry_number(entry, FL_SET_L2)};
    layer.bias.penalty =
        (fl_penalty){fl_entry_number(entry, FL_SET_BIAS_L1), fl_entry_number(entry, FL_SET_BIAS_L2)};
    FL_TRY(read_initialiser(entry, FL_SET_INIT, &layer.weight.initialiser, error));
    FL_TRY(read_initialiser(entry, FL_SET_BIAS_INIT, &layer.bias.initialiser, error));
    return fl_builder_add(builder, layer, suffix, error);
}

/* PyTorch's layers must be told the size of their input. Here it is only checked. */
static fl_status check_input(const fl_builder *builder, const fl_entry *entry, int64_t actual,
                             const char *unit, fl_error *error) {
    const int64_t stated = fl_entry_whole(entry, FL_SET_IN_SIZE);
    if (!fl_entry_has(entry, FL_SET_IN_SIZE) || stated == actual)
        return FL_OK;
    return FL_REJECT(error,
                     "it is said to take %" PRId64 " %s, but its input is %s, which has %" PRId64
                     "; correct that size, or leave it out",
                     stated, unit, fl_shape_words(builder->step->shape).text, actual);
}

static fl_status find_outputs(const fl_builder *builder, const fl_entry *entry, int64_t *outputs,
                              fl_error *error) {
    const bool given = fl_entry_has(entry, FL_SET_OUTPUTS);
    *outputs = given ? fl_entry_whole(entry, FL_SET_OUTPUTS) : builder->data->classes;
    if (!given && builder->step->feeds_outputs)
        return FL_REJECT(error, "outputs is missing; only the last layer can leave it to the data's classes");
    return FL_OK;
}

fl_status fl_add_convolution(fl_builder *builder, const fl_entry *entry, fl_error *error) {
    fl_layer layer = {.kind = FL_LAYER_CONVOLUTION,
                      .groups = fl_entry_whole(entry, FL_SET_GROUPS),
                      .unbiased = !fl_entry_whole(entry, FL_SET_BIAS)};
    fl_entry_window(entry, FL_SET_STRIDE, &layer);
    FL_TRY(find_outputs(builder, entry, &layer.outputs, error));
    FL_TRY(check_input(builder, entry, builder->step->shape.channels, "channels", error));
    FL_TRY(add_with_tensors(builder, entry, layer, NULL, error));
    return fl_add_activation(builder, entry, error);
}

static fl_status add_dense(fl_builder *builder, const fl_entry *entry, fl_layer layer, fl_error *error) {
    FL_TRY(find_outputs(builder, entry, &layer.outputs, error));
    FL_TRY(check_input(builder, entry, fl_shape_size(builder->step->shape), "values", error));
    return add_with_tensors(builder, entry, layer, NULL, error);
}

fl_status fl_add_linear(fl_builder *builder, const fl_entry *entry, fl_error *error) {
    const bool scores = builder->data->kind == FL_SAMPLE_SESSION && !builder->step->feeds_outputs;
    const fl_layer layer = {.kind = scores ? FL_LAYER_SCORES : FL_LAYER_LINEAR,
                            .unbiased = !fl_entry_whole(entry, FL_SET_BIAS)};
    FL_TRY(add_dense(builder, entry, layer, error));
    return fl_add_activation(builder, entry, error);
}

fl_status fl_add_scores(fl_builder *builder, const fl_entry *entry, fl_error *error) {
    const fl_layer layer = {.kind = FL_LAYER_SCORES,
                            .tied = fl_entry_whole(entry, FL_SET_TIED),
                            .negatives = fl_entry_whole(entry, FL_SET_NEGATIVES)};
    return add_dense(builder, entry, layer, error);
}

fl_status fl_add_embedding(fl_builder *builder, const fl_entry *entry, fl_error *error) {
    const fl_description_data *data = builder->data;
    const fl_layer layer = {.kind = FL_LAYER_EMBEDDING,
                            .outputs = fl_entry_whole(entry, FL_SET_OUTPUTS),
                            .items = data->kind == FL_SAMPLE_SESSION ? data->classes : data->items};
    FL_TRY(add_with_tensors(builder, entry, layer, NULL, error));
    if (fl_entry_has(entry, FL_SET_ITEMS) && fl_entry_whole(entry, FL_SET_ITEMS) != layer.items)
        return FL_REJECT(error,
                         "it is said to have %" PRId64 " items, but the data has %" PRId64
                         "; correct that, or leave it out",
                         fl_entry_whole(entry, FL_SET_ITEMS), layer.items);
    return FL_OK;
}

fl_status fl_add_recurrent(fl_builder *builder, const fl_entry *entry, fl_error *error) {
    const fl_step *step = builder->step;
    const int64_t levels = fl_entry_whole(entry, FL_SET_LAYERS);
    const bool by_click = builder->data->kind == FL_SAMPLE_SESSION;
    const bool sequence = fl_entry_has(entry, FL_SET_SEQUENCE) ? fl_entry_whole(entry, FL_SET_SEQUENCE)
                                                               : step->feeds_recurrence;
    const fl_layer dropout = {.kind = FL_LAYER_DROPOUT, .fraction = fl_entry_number(entry, FL_SET_DROPOUT)};
    fl_layer layer = {.kind = (fl_layer_kind)entry->type->variant,
                      .outputs = fl_entry_whole(entry, FL_SET_OUTPUTS),
                      .one_bias = fl_entry_whole(entry, FL_SET_SINGLE_BIAS),
                      .forget_bias = fl_entry_number(entry, FL_SET_FORGET_BIAS)};
    FL_TRY(check_input(builder, entry, fl_shape_size(step->shape) / (by_click ? 1 : step->shape.height),
                       "values in a step", error));
    for (; layer.level < levels; layer.level++) {
        char suffix[32];
        fl_format(suffix, sizeof suffix, "%" PRId64 ".dropout", layer.level - 1);
        if (layer.level > 0 && dropout.fraction > 0)
            FL_TRY(fl_builder_add(builder, dropout, suffix, error));
        /* The tensors are named after what precedes the last dot. */
        fl_format(suffix, sizeof suffix, "%" PRId64, layer.level);
        layer.last_step = !sequence && layer.level + 1 == levels;
        FL_TRY(add_with_tensors(builder, entry, layer, levels > 1 || strchr(step->name, '.') ? suffix : NULL,
                                error));
    }
    return FL_OK;
}

fl_status fl_add_norm(fl_builder *builder, const fl_entry *entry, fl_error *error) {
    const fl_layer layer = {.kind = (fl_layer_kind)entry->type->variant,
                            .groups = fl_entry_whole(entry, FL_SET_GROUPS),
                            .epsilon = fl_entry_number(entry, FL_SET_EPSILON),
                            .momentum = fl_entry_number(entry, FL_SET_MOMENTUM)};
    FL_TRY(check_input(builder, entry, builder->step->shape.channels, "channels", error));
    return add_with_tensors(builder, entry, layer, NULL, error);
}

fl_status fl_add_prelu(fl_builder *builder, const fl_entry *entry, fl_error *error) {
    const fl_layer layer = {.kind = FL_LAYER_PRELU, .shared = fl_entry_whole(entry, FL_SET_SHARED)};
    return add_with_tensors(builder, entry, layer, NULL, error);
}
