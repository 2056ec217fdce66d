/* Writes the description's entries. */
#include "tools/dlmdl/translate.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_NAME = 63 };

int64_t fl_dlmdl_count(fl_dlmdl_shape shape) {
    int64_t count = 1;
    for (int i = 0; i < shape.rank; i++)
        if (__builtin_mul_overflow(count, shape.size[i], &count))
            return INT64_MAX;
    return count;
}

fl_shape_text fl_dlmdl_shape_text(fl_dlmdl_shape shape) {
    fl_shape_text out = {""};
    for (int i = 0; i < shape.rank; i++)
        fl_append(out.text, sizeof out.text, "%s%" PRId64, i ? "x" : "", shape.size[i]);
    return out;
}

fl_dlmdl_shape fl_dlmdl_shape_of(const fl_dlmdl *file, const char *name) {
    const json_t *sizes = json_object_get(file->shapes, name);
    fl_dlmdl_shape shape = {.rank = (int)json_array_size(sizes)};
    for (int i = 0; i < shape.rank; i++)
        shape.size[i] = json_integer_value(json_array_get(sizes, (size_t)i));
    return shape;
}

fl_flow fl_flow_of(const fl_dlmdl_node *node, size_t link) {
    const fl_dlmdl_link *it = &node->links[link];
    const fl_dlmdl_node *from = it->from;
    if (it->output < from->output_count)
        return from->outputs[it->output];
    if (from->type->part == FL_PART_CELL)
        fl_fields_reject(&node->attributes, "port %s links to the cell %s; put a static_rnn between them",
                         it->port, from->name);
    else if (!from->type->outputs[0])
        fl_fields_reject(&node->attributes, "port %s links to %s.output%d, but %s has %d parts", it->port,
                         from->name, it->output, from->name, from->output_count);
    else
        fl_fields_reject(&node->attributes, "port %s links to %s.%s, which no layer can read", it->port,
                         from->name, from->type->outputs[it->output]);
    return (fl_flow){0};
}

/* The layer's own name where that fits a description and is free. */
static json_t *make_name(const fl_dlmdl *file, fl_dlmdl_node *node, const char *suffix, bool input) {
    for (;; node->namesakes++) {
        char ending[32] = "";
        char name[MAX_NAME + 1];
        if (suffix)
            fl_append(ending, sizeof ending, "_%s", suffix);
        if (node->namesakes > 0)
            fl_append(ending, sizeof ending, "_%zu", node->namesakes + 1);
        fl_format(name, sizeof name - strlen(ending), "%s", node->name);
        fl_append(name, sizeof name, "%s", ending);
        fl_make_printable(name);
        if (!json_object_get(file->shapes, name) && (input || strcmp(name, "input") != 0))
            return json_string(name);
    }
}

fl_flow fl_flow_join(fl_dlmdl_node *node, const char *suffix, const char *type, const fl_flow *inputs,
                     size_t count, fl_dlmdl_shape shape, json_t *settings) {
    fl_reading *reading = node->attributes.reading;
    fl_dlmdl *file = reading->file;
    if (json_array_size(file->layers) >= FL_DLMDL_MAX_LAYERS)
        fl_fields_reject(&node->attributes, "the model has more than %d layers", FL_DLMDL_MAX_LAYERS);
    if (fl_dlmdl_count(shape) > INT32_MAX)
        fl_fields_reject(&node->attributes, "its output, %s, is too large", fl_dlmdl_shape_text(shape).text);
    if (reading->status != FL_OK) {
        json_decref(settings);
        return (fl_flow){0};
    }
    json_t *entry = json_pack("{s:s, s:o}", "type", type, "name", make_name(file, node, suffix, count == 0));
    const char *name = json_string_value(json_object_get(entry, "name"));
    int failed = count > 0 ? json_object_set_new(entry, "inputs", json_array()) : 0;
    for (size_t i = 0; i < count; i++)
        failed |= json_array_append_new(json_object_get(entry, "inputs"), json_string(inputs[i].name));
    json_t *sizes = json_array();
    for (int i = 0; i < shape.rank; i++)
        failed |= json_array_append_new(sizes, json_integer(shape.size[i]));
    failed |= json_object_set_new(file->shapes, name, sizes);
    failed |= json_object_update(entry, settings);
    failed |= json_array_append_new(file->layers, entry);
    json_decref(settings);
    fl_reading_check(reading, !failed);
    return failed ? (fl_flow){0} : (fl_flow){name, shape};
}

fl_flow fl_flow_then(fl_dlmdl_node *node, const char *suffix, const char *type, fl_flow input,
                     fl_dlmdl_shape shape, json_t *settings) {
    return fl_flow_join(node, suffix, type, &input, 1, shape, settings);
}

static json_t *read_initializer(fl_fields *initializer, const char *tensor, bool bias) {
    enum { CONSTANT, NORMAL, TRUNCATED, UNIFORM, XAVIER, MSRA };
    const char *const *types =
        FL_CHOICES("constant", "normal", "truncated_normal", "uniform", "xavier", "msra");
    const double most = 1e6;
    fl_fields it = fl_fields_child(initializer, tensor);
    int type = fl_field_choice(&it, "type", bias ? CONSTANT : NORMAL, types);
    json_t *init = NULL;
    if (type == CONSTANT) {
        init = json_pack("{s:s, s:f}", "type", types[type], "value",
                         fl_field_number(&it, "value", 0, -most, most));
    } else if (type == UNIFORM) {
        double min = fl_field_number(&it, "min", 0, -most, most);
        init = json_pack("{s:s, s:f, s:f}", "type", types[type], "min", min, "max",
                         fl_field_number(&it, "max", FL_NO_DEFAULT, min, most));
    } else if (type == NORMAL || type == TRUNCATED) {
        double mean = fl_field_number(&it, "mean", 0, -most, most);
        init = json_pack("{s:s, s:f, s:f}", "type", types[type], "mean", mean, "std",
                         fl_field_number(&it, "std", 0.01, 0, most));
    } else {
        int mode = fl_field_choice(&it, "mode", 0, FL_CHOICES("IN", "OUT", "AVG"));
        init = json_pack("{s:s, s:s}", "type", types[type], "mode", FL_CHOICES("in", "out", "avg")[mode]);
    }
    fl_fields_close(&it);
    return init;
}

json_t *fl_dlmdl_add_weights(fl_dlmdl_node *node, bool bias, json_t *settings) {
    static const char *const keys[2][4] = {{"weight", "init", "l2", "l1"},
                                           {"bias", "bias_init", "bias_l2", "bias_l1"}};
    fl_fields initializer = fl_fields_child(&node->attributes, "initializer");
    fl_fields regularizer = fl_fields_child(&node->attributes, "regularizer");
    int norm = fl_field_choice(&regularizer, "type", 0, FL_CHOICES("L2", "L1", "L1_L2"));
    int failed = 0;
    for (int i = 0; i < (bias ? 2 : 1); i++) {
        failed |=
            json_object_set_new(settings, keys[i][1], read_initializer(&initializer, keys[i][0], i == 1));
        double coefficient = fl_field_number(&regularizer, keys[i][0], 0, 0, 1e6);
        if (coefficient > 0 && norm != 1)
            failed |= json_object_set_new(settings, keys[i][2], json_real(coefficient));
        if (coefficient > 0 && norm != 0)
            failed |= json_object_set_new(settings, keys[i][3], json_real(coefficient));
    }
    fl_field(&initializer, "bias");
    fl_field(&regularizer, "bias");
    fl_fields_close(&initializer);
    fl_fields_close(&regularizer);
    if (fl_field_number(&node->attributes, "lr_mult", 1, 0, 1e6) != 1) /* IDLE does not apply it either */
        fl_reading_skip(node->attributes.reading, "lr_mult");
    fl_reading_check(node->attributes.reading, !failed);
    return settings;
}
