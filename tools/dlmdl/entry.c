#include "tools/dlmdl/entry.h"

#include <string.h>

double fl_target_number(const json_t *settings, const char *key) {
    return json_number_value(json_object_get(settings, key));
}

long long fl_target_integer(const json_t *settings, const char *key) {
    return json_integer_value(json_object_get(settings, key));
}

bool fl_target_flag(const json_t *settings, const char *key) {
    return json_is_true(json_object_get(settings, key));
}

const char *fl_target_text(const json_t *settings, const char *key) {
    const char *text = json_string_value(json_object_get(settings, key));
    return text ? text : "";
}

fl_target_entry fl_target_entry_at(const fl_dlmdl *file, size_t index) {
    const json_t *settings = json_array_get(file->layers, index);
    fl_target_entry entry = {.settings = settings,
                             .type = fl_target_text(settings, "type"),
                             .name = fl_target_text(settings, "name"),
                             .inputs = json_object_get(settings, "inputs")};
    entry.output = fl_dlmdl_shape_of(file, entry.name);
    if (entry.inputs)
        entry.input = fl_dlmdl_shape_of(file, json_string_value(json_array_get(entry.inputs, 0)));
    return entry;
}

bool fl_target_entry_is(const fl_target_entry *entry, const char *type) {
    return strcmp(entry->type, type) == 0;
}

static long long side_of(const fl_target_entry *entry, const char *key, size_t side) {
    const json_t *value = json_object_get(entry->settings, key);
    return json_integer_value(json_is_array(value) ? json_array_get(value, side) : value);
}

int fl_target_entry_axis(const fl_target_entry *entry, size_t item) {
    int axis = (int)side_of(entry, "axis", item);
    return entry->input.rank != 2 ? axis : axis == 2 ? 1 : 2;
}

fl_target_entry_window fl_target_entry_window_of(const fl_target_entry *entry) {
    fl_target_entry_window window = {.same = json_is_string(json_object_get(entry->settings, "padding"))};
    for (size_t i = 0; i < 2; i++) {
        window.kernel[i] = side_of(entry, "kernel", i);
        window.stride[i] = side_of(entry, "stride", i);
        window.before[i] = window.after[i] = side_of(entry, "padding", i);
        if (window.same) {
            long long reach = (entry->output.size[i + 1] - 1) * window.stride[i] + window.kernel[i];
            long long total = FL_MAX(reach - entry->input.size[i + 1], 0);
            window.before[i] = total / 2;
            window.after[i] = total - total / 2;
        }
    }
    return window;
}

fl_numeral fl_numeral_of(double value) {
    fl_numeral numeral;
    fl_format_number(numeral.text, value);
    return numeral;
}

fl_text *fl_target_file_start(fl_target_files *out, const char *ending) {
    out->files[out->count].ending = ending;
    return &out->files[out->count++].text;
}

void fl_target_files_free(fl_target_files *out) {
    for (size_t i = 0; i < out->count; i++)
        fl_text_free(&out->files[i].text);
    *out = (fl_target_files){0};
}
