#include "datasets/schema.h"

#include "base/file.h"
#include "base/yaml.h"
#include "datasets/format.h"

#include <inttypes.h>
#include <string.h>

enum { SCHEMA_VERSION = 1 };

typedef enum { COUNT, FLAG, FORMAT, NOTE } field_type;

typedef struct {
    const char *key;
    field_type type;
    bool required;
    size_t offset;
    int64_t min, max;
} schema_field;

static const schema_field fields[] = {
    {.key = "version", .type = NOTE, .required = true},
    {.key = "format", .type = FORMAT, .required = true},
    {"channels", COUNT, true, offsetof(fl_schema, shape.channels), 1, FL_MAX_CHANNELS},
    {"height", COUNT, true, offsetof(fl_schema, shape.height), 1, FL_MAX_SIDE},
    {"width", COUNT, true, offsetof(fl_schema, shape.width), 1, FL_MAX_SIDE},
    {"classes", COUNT, true, offsetof(fl_schema, shape.classes), 1, FL_MAX_CLASSES},
    {"nodes", COUNT, false, offsetof(fl_schema, nodes), 0, FL_MAX_PARTS},
    {.key = "generated", .type = FLAG, .offset = offsetof(fl_schema, generated)},
    {.key = "unfinished", .type = FLAG, .offset = offsetof(fl_schema, unfinished)},
    {.key = "partition", .type = NOTE},
    {.key = "alpha", .type = NOTE},
    {.key = "seed", .type = NOTE},
};

static fl_status read_value(const schema_field *field, const json_t *value, fl_schema *schema,
                            fl_error *error) {
    void *target = (char *)schema + field->offset;
    if (field->type == COUNT) {
        int64_t count = json_integer_value(value);
        if (!json_is_integer(value) || count < field->min || count > field->max)
            return FL_REJECT(error, "%s must be a whole number from %" PRId64 " to %" PRId64, field->key,
                             field->min, field->max);
        *(int64_t *)target = count;
    } else if (field->type == FLAG) {
        if (!json_is_boolean(value))
            return FL_REJECT(error, "%s must be true or false", field->key);
        *(bool *)target = json_is_true(value);
    } else if (field->type == FORMAT) {
        const fl_data_format *format = NULL;
        if (!json_is_string(value))
            return FL_REJECT(error, "format must be a name, such as idx");
        FL_TRY(fl_data_format_find(json_string_value(value), &format, error));
        fl_format(schema->format, sizeof schema->format, "%s", format->name);
    }
    return FL_OK;
}

static fl_status read_entry(const char *key, const json_t *value, fl_schema *schema, fl_error *error) {
    fl_suggestion suggestion = {.word = key};
    for (size_t i = 0; i < FL_COUNT(fields); i++) {
        if (strcmp(fields[i].key, key) == 0)
            return read_value(&fields[i], value, schema, error);
        fl_suggestion_offer(&suggestion, fields[i].key);
    }
    if (suggestion.best)
        return FL_REJECT(error, "unknown key '%s'; did you mean %s?", key, suggestion.best);
    return FL_REJECT(error, "unknown key '%s'; remove it", key);
}

static fl_status read_document(json_t *document, const json_t *lines, const char *name, fl_schema *schema,
                               fl_error *error) {
    if (!json_is_object(document))
        return FL_REJECT(error, "%s is not a schema; `fl_data inspect PATH --schema` prints one", name);
    FL_TRY(fl_format_check(name, json_integer_value(json_object_get(document, "version")), SCHEMA_VERSION,
                           error));
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(document, key, value) {
        if (read_entry(key, value, schema, error) != FL_OK) {
            fl_error_prefix(error, "%s:%" JSON_INTEGER_FORMAT, name,
                            json_integer_value(json_object_get(lines, key)));
            return FL_INVALID;
        }
    }
    for (size_t i = 0; i < FL_COUNT(fields); i++) {
        if (fields[i].required && !json_object_get(document, fields[i].key))
            return FL_REJECT(error,
                             "%s lacks the key '%s'; `fl_data inspect PATH --schema` prints a whole schema",
                             name, fields[i].key);
    }
    return FL_OK;
}

fl_status fl_schema_parse(const char *text, size_t size, const char *name, fl_schema *schema,
                          fl_error *error) {
    *schema = (fl_schema){0};
    json_t *document = NULL;
    json_t *lines = json_object();
    fl_status status = lines ? fl_yaml_parse(text, size, name, &document, lines, error) : FL_NO_MEMORY(error);
    if (status == FL_OK) {
        status = read_document(document, lines, name, schema, error);
        json_decref(document);
    }
    json_decref(lines);
    return status;
}

fl_status fl_schema_read(const char *path, fl_schema *schema, fl_error *error) {
    fl_text content = {0};
    FL_TRY(fl_file_read(path, FL_YAML_MAX_BYTES, &content, error));
    fl_status status = fl_schema_parse(content.data, content.size, path, schema, error);
    fl_text_free(&content);
    if (status == FL_OK && schema->unfinished)
        return FL_REJECT(error, "%s is of a split that was stopped part-way; run fl_data split again", path);
    return status;
}

json_t *fl_schema_to_json(const fl_schema *schema, const fl_partition_settings *partition) {
    const fl_data_shape *shape = &schema->shape;
    json_t *document =
        json_pack("{s:i, s:s, s:I, s:I, s:I, s:I}", "version", SCHEMA_VERSION, "format", schema->format,
                  "channels", (json_int_t)shape->channels, "height", (json_int_t)shape->height, "width",
                  (json_int_t)shape->width, "classes", (json_int_t)shape->classes);
    int failed = 0;
    if (schema->nodes > 0)
        failed |= json_object_set_new(document, "nodes", json_integer(schema->nodes));
    if (partition) {
        failed |= json_object_set_new(document, "partition", json_string(partition->name));
        if (strcmp(partition->name, "dirichlet") == 0)
            failed |= json_object_set_new(document, "alpha", json_real(partition->alpha));
        failed |= json_object_set_new(document, "seed", json_integer((json_int_t)partition->seed));
    }
    if (schema->generated)
        failed |= json_object_set_new(document, "generated", json_true());
    if (schema->unfinished)
        failed |= json_object_set_new(document, "unfinished", json_true());
    if (!failed)
        return document;
    json_decref(document);
    return NULL;
}
