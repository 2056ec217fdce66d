/* The layers that compute, with Caffe's meanings. */
#include "tools/dlmdl/translate.h"

#include <inttypes.h>

typedef struct {
    int64_t kernel[2], stride[2], padding[2];
    bool lopsided; /* SAME needs one more row or column after the image than before it */
    fl_dlmdl_shape output;
} window;

static bool needs_image(fl_dlmdl_node *node, fl_flow input) {
    if (input.shape.rank != 3)
        fl_fields_reject(&node->attributes, "%s needs an image, but gets %s", node->type->name,
                         fl_dlmdl_shape_text(input.shape).text);
    return node->attributes.reading->status == FL_OK;
}

static void read_pair(fl_dlmdl_node *node, const char *key, bool required, int64_t pair[2]) {
    int count = fl_field_integers(&node->attributes, key, pair, 2, 1, 4096);
    if (count == 0)
        pair[0] = fl_field_integer(&node->attributes, key, required ? FL_NO_DEFAULT : 1, 1, 4096);
    if (count < 2)
        pair[1] = pair[0];
}

static json_t *pair_to_json(const int64_t pair[2]) {
    return pair[0] == pair[1] ? json_integer(pair[0])
                              : json_pack("[II]", (json_int_t)pair[0], (json_int_t)pair[1]);
}

/* SAME pads both sides alike, by what gives size / stride rounded up. Pooling rounds its size up too. */
static window read_window(fl_dlmdl_node *node, fl_dlmdl_shape input, bool pooling) {
    window it = {.output = input};
    read_pair(node, "kernel_size", true, it.kernel);
    read_pair(node, "stride", false, it.stride);
    bool same = fl_field_choice(&node->attributes, "padding", 0, FL_CHOICES("VALID", "SAME"));
    for (int i = 0; i < 2; i++) {
        int64_t size = input.size[i + 1];
        int64_t stride = it.stride[i];
        int64_t most = (size + stride - 1) / stride;
        int64_t total = FL_MAX((most - 1) * stride + it.kernel[i] - size, 0);
        it.padding[i] = same ? (total + !pooling) / 2 : 0;
        it.lopsided |= same && stride == 1 && total % 2 == 1;
        it.output.size[i + 1] =
            same ? most : FL_MIN((size - it.kernel[i] + (pooling ? stride - 1 : 0)) / stride + 1, most);
        if (!same && it.kernel[i] > size)
            fl_fields_reject(&node->attributes,
                             "its kernel, %" PRId64 "x%" PRId64 ", does not fit its input, %s", it.kernel[0],
                             it.kernel[1], fl_dlmdl_shape_text(input).text);
    }
    return it;
}

static json_t *window_to_json(const window *it, json_t *more) {
    json_t *settings =
        json_pack("{s:o, s:o, s:o}", "kernel", pair_to_json(it->kernel), "stride", pair_to_json(it->stride),
                  "padding", it->lopsided ? json_string("same") : pair_to_json(it->padding));
    if (json_object_update_new(settings, more) == 0)
        return settings;
    json_decref(settings);
    return NULL;
}

FL_TRANSLATOR(conv) {
    if (!needs_image(node, input))
        return input;
    window it = read_window(node, input.shape, false);
    int64_t outputs = fl_field_integer(&node->attributes, "num_output", FL_NO_DEFAULT, 1, FL_DLMDL_MAX_SIZE);
    int64_t groups = fl_field_integer(&node->attributes, "group", 1, 1, FL_DLMDL_MAX_SIZE);
    bool bias = fl_field_flag(&node->attributes, "bias_term", true);
    if (outputs % groups != 0 || input.shape.size[0] % groups != 0)
        fl_fields_reject(&node->attributes,
                         "group is %" PRId64 ", which must divide its %" PRId64 " input and %" PRId64
                         " output channels",
                         groups, input.shape.size[0], outputs);
    it.output.size[0] = outputs;
    json_t *more = json_pack("{s:I, s:I, s:b}", "outputs", (json_int_t)outputs, "groups", (json_int_t)groups,
                             "bias", bias);
    return fl_flow_then(node, NULL, "conv", input, it.output,
                        fl_dlmdl_add_weights(node, bias, window_to_json(&it, more)));
}

FL_TRANSLATOR(pooling) {
    if (!needs_image(node, input))
        return input;
    bool average = fl_field_choice(&node->attributes, "pool_type", -1, FL_CHOICES("MAX", "AVG"));
    window it = {
        {input.shape.size[1], input.shape.size[2]}, {1, 1}, .output = {3, {input.shape.size[0], 1, 1}}};
    if (!fl_field_flag(&node->attributes, "global_pooling", false))
        it = read_window(node, input.shape, true);
    return fl_flow_then(node, NULL, average ? "avg_pool" : "max_pool", input, it.output,
                        window_to_json(&it, json_pack("{s:b}", "ceil", !it.lopsided)));
}

FL_TRANSLATOR(fc) {
    input = fl_flow_settle(node, input);
    int64_t outputs = fl_field_integer(&node->attributes, "num_output", FL_NO_DEFAULT, 1, FL_DLMDL_MAX_SIZE);
    bool bias = fl_field_flag(&node->attributes, "bias_term", true);
    fl_dlmdl_shape shape = {1, {outputs}};
    if (input.shape.rank == 2)
        shape = (fl_dlmdl_shape){2, {input.shape.size[0], outputs}};
    json_t *settings = json_pack("{s:I, s:b}", "outputs", (json_int_t)outputs, "bias", bias);
    return fl_flow_then(node, NULL, "linear", input, shape, fl_dlmdl_add_weights(node, bias, settings));
}

static fl_flow map_values(fl_dlmdl_node *node, const char *type, fl_flow input, json_t *settings) {
    return fl_flow_then(node, NULL, type, input, input.shape, settings);
}

FL_TRANSLATOR(relu) {
    double slope = fl_field_number(&node->attributes, "slope", 0, 0, 1);
    return map_values(node, "relu", input, json_pack("{s:f}", "slope", slope));
}

FL_TRANSLATOR(prelu) {
    bool shared = fl_field_flag(&node->attributes, "channel_shared", false);
    if (!shared)
        input = fl_flow_settle(node, input);
    return map_values(node, "prelu", input,
                      fl_dlmdl_add_weights(node, false, json_pack("{s:b}", "shared", shared)));
}

FL_TRANSLATOR(elu) {
    double alpha = fl_field_number(&node->attributes, "alpha", 1, 0, 1e6);
    return map_values(node, "elu", input, json_pack("{s:f}", "alpha", alpha));
}

FL_TRANSLATOR(sigmoid) {
    return map_values(node, "sigmoid", input, json_object());
}

FL_TRANSLATOR(dropout) {
    double rate = fl_field_number(&node->attributes, "dropout_ratio", 0, 0, 0.999);
    return rate == 0 ? input : map_values(node, "dropout", input, json_pack("{s:f}", "rate", rate));
}

FL_TRANSLATOR(lrn) {
    fl_fields *attributes = &node->attributes;
    needs_image(node, input);
    int64_t size = fl_field_integer(attributes, "local_size", 5, 1, 15);
    double alpha = fl_field_number(attributes, "alpha", 1, 0, 1e6);
    double beta = fl_field_number(attributes, "beta", 0.75, 0.01, 100);
    double k = fl_field_number(attributes, "bias", 1, 1e-5, 1e6);
    bool within =
        fl_field_choice(attributes, "norm_region", 0, FL_CHOICES("ACROSS_CHANNELS", "WITHIN_CHANNEL"));
    if (size % 2 == 0)
        fl_fields_reject(attributes, "local_size must be odd, not %" PRId64, size);
    return map_values(node, "lrn", input,
                      json_pack("{s:I, s:f, s:f, s:f, s:b}", "size", (json_int_t)size, "alpha", alpha, "beta",
                                beta, "k", k, "within_channel", within));
}

FL_TRANSLATOR(batchnorm) {
    input = fl_flow_settle(node, input);
    double epsilon = fl_field_number(&node->attributes, "epsilon", 1e-5, 1e-12, 1);
    double kept = fl_field_number(&node->attributes, "moving_average", 0.999, 0, 1);
    double momentum = round((1 - kept) * 1e12) / 1e12;
    return map_values(node, "batch_norm", input,
                      json_pack("{s:f, s:f}", "epsilon", epsilon, "momentum", momentum));
}
