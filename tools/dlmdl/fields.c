#include "tools/dlmdl/fields.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

static bool is_absent(const json_t *value) {
    return !value || json_is_null(value) || (json_is_string(value) && json_string_length(value) == 0);
}

void fl_reading_check(fl_reading *reading, bool succeeded) {
    if (!succeeded && reading->status == FL_OK)
        reading->status = FL_NO_MEMORY(reading->error);
}

void fl_reading_skip(fl_reading *reading, const char *name) {
    fl_reading_check(reading, json_object_set_new(reading->file->unused, name, json_null()) == 0);
}

void fl_fields_reject(const fl_fields *fields, const char *format, ...) {
    fl_reading *reading = fields->reading;
    if (reading->status != FL_OK)
        return;
    char cause[sizeof reading->error->message];
    va_list arguments;
    va_start(arguments, format);
    fl_vformat(cause, sizeof cause, format, arguments);
    va_end(arguments);
    reading->status = FL_REJECT(reading->error, "%s: %s%s%s", reading->file->path, fields->place,
                                fields->place[0] ? ": " : "", cause);
}

static void reject_as(const fl_fields *fields, const char *key, const char *wanted) {
    const json_t *given = json_object_get(fields->object, key);
    if (is_absent(given)) {
        fl_fields_reject(fields, "%s%s is missing; it must be %s", fields->prefix, key, wanted);
        return;
    }
    fl_text text = {0};
    fl_json_format(&text, given);
    char shown[64];
    bool whole = fl_format(shown, sizeof shown, "%s", text.failed ? "that" : text.data);
    fl_text_free(&text);
    fl_fields_reject(fields, "%s%s must be %s, not %s%s", fields->prefix, key, wanted, shown,
                     whole ? "" : "...");
}

fl_fields fl_fields_open(fl_reading *reading, json_t *object, const char *place) {
    fl_fields fields = {.reading = reading};
    fl_format(fields.place, sizeof fields.place, "%s", place);
    if (json_is_object(object)) {
        fields.object = object;
        fields.unread = json_copy(object);
        fl_reading_check(reading, fields.unread);
    } else if (object) {
        fl_fields_reject(&fields, "this must be an object, in { }");
    }
    return fields;
}

fl_fields fl_fields_child(fl_fields *parent, const char *key) {
    json_t *value = fl_field(parent, key);
    if (value && !json_is_object(value))
        reject_as(parent, key, "an object, in { }");
    fl_fields child = fl_fields_open(parent->reading, value, parent->place);
    fl_format(child.prefix, sizeof child.prefix, "%s%s.", parent->prefix, key);
    return child;
}

void fl_fields_close(fl_fields *fields) {
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(fields->unread, key, value) {
        char name[128];
        fl_format(name, sizeof name, "%s%s", fields->prefix, key);
        if (!is_absent(value))
            fl_reading_skip(fields->reading, name);
    }
    json_decref(fields->unread);
    fields->unread = NULL;
}

json_t *fl_field(fl_fields *fields, const char *key) {
    json_t *value = json_object_get(fields->object, key);
    json_object_del(fields->unread, key);
    return fields->reading->status != FL_OK || is_absent(value) ? NULL : value;
}

/* IDLE takes a number in quotes too. */
static bool to_number(const json_t *value, double min, double max, double *number) {
    *number = json_number_value(value);
    return (json_is_number(value) ||
            (json_is_string(value) && fl_parse_number(json_string_value(value), number))) &&
           *number >= min && *number <= max;
}

static bool to_integer(const json_t *value, int64_t min, int64_t max, int64_t *integer) {
    double number = 0;
    if (!to_number(value, (double)min, (double)max, &number) || number != floor(number))
        return false;
    *integer = (int64_t)number;
    return true;
}

double fl_field_number(fl_fields *fields, const char *key, double initial, double min, double max) {
    const json_t *value = fl_field(fields, key);
    double number = initial;
    if (value ? to_number(value, min, max, &number) : !isnan(initial))
        return number;
    char wanted[96];
    fl_format(wanted, sizeof wanted, "a number from %.10g to %.10g", min, max);
    reject_as(fields, key, wanted);
    return min;
}

int64_t fl_field_integer(fl_fields *fields, const char *key, double initial, int64_t min, int64_t max) {
    const json_t *value = fl_field(fields, key);
    int64_t integer = isnan(initial) ? min : (int64_t)initial;
    if (value ? to_integer(value, min, max, &integer) : !isnan(initial))
        return integer;
    char wanted[96];
    fl_format(wanted, sizeof wanted, "a whole number from %" PRId64 " to %" PRId64, min, max);
    reject_as(fields, key, wanted);
    return min;
}

int fl_field_integers(fl_fields *fields, const char *key, int64_t *values, int room, int64_t min,
                      int64_t max) {
    const json_t *value = fl_field(fields, key);
    if (!value)
        return 0;
    size_t count = json_is_array(value) ? json_array_size(value) : 1;
    bool valid = count >= 1 && count <= (size_t)room;
    for (size_t i = 0; valid && i < count; i++)
        valid = to_integer(json_is_array(value) ? json_array_get(value, i) : value, min, max, &values[i]);
    if (valid)
        return (int)count;
    char wanted[128];
    fl_format(wanted, sizeof wanted, "a list of at most %d whole numbers from %" PRId64 " to %" PRId64, room,
              min, max);
    reject_as(fields, key, wanted);
    return 0;
}

bool fl_field_flag(fl_fields *fields, const char *key, bool initial) {
    const json_t *value = fl_field(fields, key);
    if (!value || json_is_boolean(value))
        return value ? json_is_true(value) : initial;
    int64_t bit = 0;
    if (to_integer(value, 0, 1, &bit))
        return bit;
    return fl_field_choice(fields, key, initial, FL_CHOICES("false", "true"));
}

const char *fl_field_text(fl_fields *fields, const char *key) {
    const json_t *value = fl_field(fields, key);
    if (value && !json_is_string(value))
        reject_as(fields, key, "text, in quotes");
    return json_string_value(value);
}

int fl_field_choice(fl_fields *fields, const char *key, int initial, const char *const *choices) {
    const json_t *value = fl_field(fields, key);
    if (!value && initial >= 0)
        return initial;
    char wanted[160] = "";
    for (int i = 0; choices[i]; i++) {
        if (json_is_string(value) && strcasecmp(json_string_value(value), choices[i]) == 0)
            return i;
        fl_append(wanted, sizeof wanted, "%s%s", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    }
    reject_as(fields, key, wanted);
    return 0;
}
