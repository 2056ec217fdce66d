/* The description's layers as Caffe's. Each writes a blob of its own name. */
#include "tools/dlmdl/prototxt.h"

#include <inttypes.h>
#include <string.h>

void fl_prototxt_text(const fl_prototxt *to, const char *key, const char *text) {
    PUT("%s: \"", key);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        PUT(*at == '"' || *at == '\\' ? "\\%c" : *at < ' ' || *at > '~' ? "\\%03o" : "%c", *at);
    PUT("\"\n");
}

fl_blob_name fl_prototxt_name(const fl_prototxt *to, const char *name, const char *role) {
    fl_blob_name made;
    fl_format(made.text, sizeof made.text, "%s_%s", name, role);
    while (json_object_get(to->file->shapes, made.text))
        fl_append(made.text, sizeof made.text, "_");
    return made;
}

void fl_prototxt_open(const fl_prototxt *to, const char *name, const char *type, const char *bottom) {
    PUT("layer {\n");
    fl_prototxt_text(to, "  name", name);
    fl_prototxt_text(to, "  type", type);
    if (bottom)
        fl_prototxt_text(to, "  bottom", bottom);
}

fl_status fl_prototxt_refuse(const fl_prototxt *to, const char *name, const char *what) {
    return FL_REJECT(to->error,
                     "%s: layer %s: the Caffe target has no %s; change that, or use --framework=tf",
                     to->file->path, name, what);
}

static void open_entry(const fl_prototxt *to, const fl_target_entry *entry, const char *type,
                       const char *top) {
    fl_prototxt_open(to, entry->name, type, NULL);
    for (size_t i = 0; i < json_array_size(entry->inputs); i++)
        fl_prototxt_text(to, "  bottom", json_string_value(json_array_get(entry->inputs, i)));
    if (top)
        fl_prototxt_text(to, "  top", top);
}

static fl_status put_filler(const fl_prototxt *to, const fl_target_entry *entry, const char *field,
                            const char *key) {
    const json_t *init = json_object_get(entry->settings, key);
    const char *type = fl_target_text(init, "type");
    const char *mode = fl_target_text(init, "mode");
    if (!init)
        return FL_OK;
    PUT("    %s { type: ", field);
    if (strcmp(type, "constant") == 0)
        PUT("\"constant\" value: %s }\n", FL_SETTING(init, "value"));
    else if (strcmp(type, "uniform") == 0)
        PUT("\"uniform\" min: %s max: %s }\n", FL_SETTING(init, "min"), FL_SETTING(init, "max"));
    else if (strcmp(type, "normal") == 0)
        PUT("\"gaussian\" mean: %s std: %s }\n", FL_SETTING(init, "mean"), FL_SETTING(init, "std"));
    else if (mode[0])
        PUT("\"%s\" variance_norm: %s }\n", type,
            mode[0] == 'i'   ? "FAN_IN"
            : mode[0] == 'o' ? "FAN_OUT"
                             : "AVERAGE");
    else
        return fl_prototxt_refuse(to, entry->name, "truncated_normal initialiser");
    return FL_OK;
}

/* The solver's weight_decay is 1, so a tensor's multiplier is its coefficient. */
static fl_status put_decay(fl_prototxt *to, const fl_target_entry *entry, const char *l2_key,
                           const char *l1_key) {
    double l2 = fl_target_number(entry->settings, l2_key);
    double l1 = fl_target_number(entry->settings, l1_key);
    const char *norm = l1 > 0 ? "L1" : l2 > 0 ? "L2" : to->norm;
    if ((l1 > 0 && l2 > 0) || (to->norm && strcmp(norm, to->norm) != 0))
        return fl_prototxt_refuse(to, entry->name, "L1 and L2 regularisers in one model");
    to->norm = norm;
    PUT("  param { lr_mult: 1 decay_mult: %s }\n", fl_numeral_of(l1 + l2).text);
    return FL_OK;
}

static fl_status put_window(const fl_prototxt *to, const fl_target_entry *entry) {
    fl_target_entry_window it = fl_target_entry_window_of(entry);
    if (it.before[0] != it.after[0] || it.before[1] != it.after[1])
        return fl_prototxt_refuse(to, entry->name, "SAME padding for an even kernel at stride 1");
    PUT("    kernel_h: %lld\n    kernel_w: %lld\n    stride_h: %lld\n    stride_w: %lld\n"
        "    pad_h: %lld\n    pad_w: %lld\n",
        it.kernel[0], it.kernel[1], it.stride[0], it.stride[1], it.before[0], it.before[1]);
    return FL_OK;
}

static fl_status put_weighted(fl_prototxt *to, const fl_target_entry *entry) {
    bool conv = fl_target_entry_is(entry, "conv");
    bool bias = fl_target_flag(entry->settings, "bias");
    open_entry(to, entry, conv ? "Convolution" : "InnerProduct", entry->name);
    FL_TRY(put_decay(to, entry, "l2", "l1"));
    if (bias)
        FL_TRY(put_decay(to, entry, "bias_l2", "bias_l1"));
    PUT("  %s_param {\n    num_output: %lld\n    bias_term: %s\n", conv ? "convolution" : "inner_product",
        fl_target_integer(entry->settings, "outputs"), bias ? "true" : "false");
    if (conv) {
        FL_TRY(put_window(to, entry));
        PUT("    group: %lld\n", fl_target_integer(entry->settings, "groups"));
    }
    FL_TRY(put_filler(to, entry, "weight_filler", "init"));
    FL_TRY(put_filler(to, entry, "bias_filler", "bias_init"));
    PUT("  }\n");
    return FL_OK;
}

static fl_status put_pool(fl_prototxt *to, const fl_target_entry *entry) {
    fl_target_entry_window it = fl_target_entry_window_of(entry);
    for (int i = 0; i < 2; i++) /* only along a padded side do both Caffe and OpenCV drop an empty window */
        if (it.before[i] == 0 &&
            (entry->input.size[i + 1] - it.kernel[i] + it.stride[i] - 1) / it.stride[i] + 1 >
                entry->output.size[i + 1])
            return fl_prototxt_refuse(to, entry->name, "pooling whose stride steps past the image's edge");
    open_entry(to, entry, "Pooling", entry->name);
    PUT("  pooling_param {\n    pool: %s\n", fl_target_entry_is(entry, "max_pool") ? "MAX" : "AVE");
    FL_TRY(put_window(to, entry));
    PUT("  }\n");
    return FL_OK;
}

static fl_status put_prelu(fl_prototxt *to, const fl_target_entry *entry) {
    open_entry(to, entry, "PReLU", entry->name);
    FL_TRY(put_decay(to, entry, "l2", "l1"));
    PUT("  prelu_param {\n    channel_shared: %s\n",
        fl_target_flag(entry->settings, "shared") ? "true" : "false");
    FL_TRY(put_filler(to, entry, "filler", "init"));
    PUT("  }\n");
    return FL_OK;
}

static fl_status put_lrn(fl_prototxt *to, const fl_target_entry *entry) {
    const json_t *it = entry->settings;
    bool within = fl_target_flag(it, "within_channel");
    if (within && fl_target_number(it, "k") != 1)
        return fl_prototxt_refuse(to, entry->name, "bias other than 1 for WITHIN_CHANNEL");
    open_entry(to, entry, "LRN", entry->name);
    PUT("  lrn_param { local_size: %lld alpha: %s beta: %s k: %s norm_region: %s }\n",
        fl_target_integer(it, "size"), FL_SETTING(it, "alpha"), FL_SETTING(it, "beta"), FL_SETTING(it, "k"),
        within ? "WITHIN_CHANNEL" : "ACROSS_CHANNELS");
    return FL_OK;
}

/* Caffe's BatchNorm only normalises; a Scale layer holds what is learnt. */
static fl_status put_batch_norm(fl_prototxt *to, const fl_target_entry *entry) {
    fl_blob_name normal = fl_prototxt_name(to, entry->name, "normal");
    open_entry(to, entry, "BatchNorm", normal.text);
    PUT("  batch_norm_param { eps: %s moving_average_fraction: %.12g }\n}\n",
        FL_SETTING(entry->settings, "epsilon"), 1 - fl_target_number(entry->settings, "momentum"));
    fl_prototxt_open(to, fl_prototxt_name(to, entry->name, "scale").text, "Scale", normal.text);
    fl_prototxt_text(to, "  top", entry->name);
    PUT("  param { decay_mult: 0 }\n  param { decay_mult: 0 }\n  scale_param { bias_term: true }\n");
    return FL_OK;
}

static void put_new_shape(const fl_prototxt *to, fl_dlmdl_shape shape) {
    PUT("  reshape_param { shape { dim: 0");
    for (int i = 0; i < shape.rank; i++)
        PUT(" dim: %" PRId64, shape.size[i]);
    PUT(" } }\n");
}

static fl_status put_reshape(fl_prototxt *to, const fl_target_entry *entry) {
    open_entry(to, entry, "Reshape", entry->name);
    put_new_shape(to, entry->output);
    return FL_OK;
}

static fl_status put_reduce(fl_prototxt *to, const fl_target_entry *entry) {
    const char *operation = fl_target_text(entry->settings, "operation");
    int first = fl_target_entry_axis(entry, 0);
    if (first + (int)json_array_size(json_object_get(entry->settings, "axis")) <= entry->input.rank)
        return fl_prototxt_refuse(to, entry->name, "reduction that keeps a later axis");
    fl_blob_name reduced = fl_prototxt_name(to, entry->name, "reduced");
    open_entry(to, entry, "Reduction", reduced.text);
    PUT("  reduction_param { operation: %s axis: %d }\n}\n",
        strcmp(operation, "abs_sum") == 0      ? "ASUM"
        : strcmp(operation, "square_sum") == 0 ? "SUMSQ"
        : strcmp(operation, "mean") == 0       ? "MEAN"
                                               : "SUM",
        first);
    fl_prototxt_open(to, fl_prototxt_name(to, entry->name, "kept").text, "Reshape", reduced.text);
    fl_prototxt_text(to, "  top", entry->name);
    put_new_shape(to, entry->output);
    return FL_OK;
}

static fl_status put_concat(fl_prototxt *to, const fl_target_entry *entry) {
    open_entry(to, entry, "Concat", entry->name);
    PUT("  concat_param { axis: %d }\n", fl_target_entry_axis(entry, 0));
    return FL_OK;
}

/* Caffe's Slice gives every part, and Silence takes those that nothing reads. */
static fl_status put_slice(fl_prototxt *to, const fl_target_entry *entry) {
    long long axis = fl_target_entry_axis(entry, 0);
    long long points[] = {fl_target_integer(entry->settings, "start"),
                          fl_target_integer(entry->settings, "end")};
    bool cut[] = {points[0] > 0, points[1] < entry->input.size[axis - 1]};
    fl_blob_name rest[] = {fl_prototxt_name(to, entry->name, "before"),
                           fl_prototxt_name(to, entry->name, "after")};
    open_entry(to, entry, "Slice", cut[0] ? rest[0].text : NULL);
    fl_prototxt_text(to, "  top", entry->name);
    if (cut[1])
        fl_prototxt_text(to, "  top", rest[1].text);
    PUT("  slice_param { axis: %lld", axis);
    for (int i = 0; i < 2; i++)
        if (cut[i])
            PUT(" slice_point: %lld", points[i]);
    PUT(" }\n");
    for (int i = 0; i < 2; i++) {
        if (cut[i]) {
            PUT("}\n");
            fl_prototxt_open(to, rest[i].text, "Silence", rest[i].text);
        }
    }
    return FL_OK;
}

/* A type has a function, or else Caffe's type and a format for its one setting. */
static const struct {
    const char *type;
    fl_status (*put)(fl_prototxt *to, const fl_target_entry *entry);
    const char *caffe_type, *format, *setting;
} writers[] = {
    {"conv", .put = put_weighted},
    {"linear", .put = put_weighted},
    {"max_pool", .put = put_pool},
    {"avg_pool", .put = put_pool},
    {"prelu", .put = put_prelu},
    {"lrn", .put = put_lrn},
    {"batch_norm", .put = put_batch_norm},
    {"reshape", .put = put_reshape},
    {"reduce", .put = put_reduce},
    {"concat", .put = put_concat},
    {"slice", .put = put_slice},
    {"relu", NULL, "ReLU", "  relu_param { negative_slope: %s }\n", "slope"},
    {"elu", NULL, "ELU", "  elu_param { alpha: %s }\n", "alpha"},
    {"sigmoid", NULL, "Sigmoid", "%.0s", ""},
    {"dropout", NULL, "Dropout", "  dropout_param { dropout_ratio: %s }\n", "rate"},
    {"scale", NULL, "Power", "  power_param { scale: %s }\n", "factor"},
    {"add", NULL, "Eltwise", "  eltwise_param { operation: SUM }\n%.0s", ""},
    {"multiply", NULL, "Eltwise", "  eltwise_param { operation: PROD }\n%.0s", ""},
    {"maximum", NULL, "Eltwise", "  eltwise_param { operation: MAX }\n%.0s", ""},
};

static fl_status put_layer(fl_prototxt *to, const fl_target_entry *entry) {
    for (size_t i = 0; i < FL_COUNT(writers); i++) {
        if (!fl_target_entry_is(entry, writers[i].type))
            continue;
        if (writers[i].put)
            return writers[i].put(to, entry);
        open_entry(to, entry, writers[i].caffe_type, entry->name);
        PUT(writers[i].format, FL_SETTING(entry->settings, writers[i].setting));
        return FL_OK;
    }
    return fl_prototxt_refuse(to, entry->name, entry->type);
}

fl_status fl_prototxt_layers(fl_prototxt *to) {
    for (size_t i = 1; i + 1 < json_array_size(to->file->layers); i++) {
        fl_target_entry entry = fl_target_entry_at(to->file, i);
        FL_TRY(put_layer(to, &entry));
        PUT("}\n");
    }
    return FL_OK;
}
