#include "base/yaml.h"

#include "base/file.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>
#include <yaml.h>

typedef struct {
    yaml_parser_t parser;
    yaml_event_t event; /* the one being read */
    const char *text, *name;
    size_t size;
    json_t *lines;
    json_t *anchors; /* name -> [value, nodes, bytes, height] */
    int64_t nodes, bytes, max_expanded;
    int deepest;
    fl_error *error;
} reader;

static bool is_one_of(const char *text, const char *const *words) {
    for (; *words; words++)
        if (strcasecmp(text, *words) == 0)
            return true;
    return false;
}

json_t *fl_yaml_plain_scalar(const char *text) {
    if (is_one_of(text, (const char *const[]){"", "~", "null", NULL}))
        return json_null();
    if (is_one_of(text, (const char *const[]){"true", "yes", "on", NULL}))
        return json_true();
    if (is_one_of(text, (const char *const[]){"false", "no", "off", NULL}))
        return json_false();
    char digits[64]; /* without the underscores of 1_000 */
    size_t length = 0;
    const char *next = text;
    for (; *next && length + 1 < sizeof digits; next++)
        if (*next != '_' || length == 0)
            digits[length++] = *next;
    digits[length] = '\0';
    int64_t integer = 0;
    double number = 0;
    if (!*next && fl_parse_integer(digits, &integer))
        return json_integer(integer);
    if (!*next && fl_parse_number(digits, &number))
        return json_real(number);
    return json_string(text);
}

static fl_status reject(const reader *in, const char *problem) {
    return FL_REJECT(in->error, "%s:%zu: %s", in->name, in->event.start_mark.line + 1, problem);
}

static fl_status explain_failure(const reader *in) {
    const yaml_parser_t *parser = &in->parser;
    if (parser->error == YAML_MEMORY_ERROR)
        return FL_NO_MEMORY(in->error);
    size_t line = 1;
    const char *start = in->text; /* of the line at fault */
    const char *end = in->text + in->size;
    bool encoding = parser->error == YAML_READER_ERROR;
    const char *stop = encoding ? in->text + FL_MIN(parser->problem_offset, in->size) : end;
    for (const char *at = start; at < stop && (encoding || line <= parser->problem_mark.line); at++) {
        if (*at == '\n') {
            line++;
            start = at + 1;
        }
    }
    if (encoding)
        return FL_REJECT(in->error, "%s:%zu: not UTF-8 text (%s); save the file as UTF-8", in->name, line,
                         parser->problem);
    while (start < end && *start == ' ')
        start++;
    bool tab = start < end && *start == '\t';
    if (memmem(in->text, in->size, "\xC2\xA0", 2))
        return FL_REJECT(
            in->error, "%s:%zu: not valid YAML: %s. The file has no-break spaces; retype them as plain ones",
            in->name, parser->problem_mark.line + 1, parser->problem);
    const char *line_end = memchr(start, '\n', (size_t)(end - start));
    if (!tab && memmem(start, (size_t)((line_end ? line_end : end) - start), "{id}", 4))
        return FL_REJECT(in->error, "%s:%zu: not valid YAML: put the path that holds {id} in quotes",
                         in->name, line);
    if (parser->context &&
        (fl_ends_with(parser->context, "an alias") || fl_ends_with(parser->context, " tag")))
        return FL_REJECT(in->error, "%s:%zu: not valid YAML: put a value that starts with * or ! in quotes",
                         in->name, line);
    if (end - start >= 3 && memcmp(start, "```", 3) == 0)
        return FL_REJECT(in->error, "%s:%zu: not valid YAML: remove the Markdown fence", in->name, line);
    return FL_REJECT(in->error, "%s:%zu: not valid YAML: %s", in->name, parser->problem_mark.line + 1,
                     tab ? "the line is indented with a tab; use spaces" : parser->problem);
}

static fl_status advance(reader *in) {
    yaml_event_delete(&in->event);
    return yaml_parser_parse(&in->parser, &in->event) ? FL_OK : explain_failure(in);
}

static fl_status count(reader *in, int64_t nodes, int64_t bytes, int depth) {
    in->nodes += nodes;
    in->bytes += bytes;
    in->deepest = FL_MAX(in->deepest, depth);
    char problem[80] = "";
    if (depth > FL_YAML_MAX_DEPTH)
        fl_format(problem, sizeof problem, "nested deeper than the limit of %d", FL_YAML_MAX_DEPTH);
    else if (in->nodes > FL_YAML_MAX_NODES)
        fl_format(problem, sizeof problem, "holds more than the limit of %d values", FL_YAML_MAX_NODES);
    else if (in->bytes > in->max_expanded)
        fl_format(problem, sizeof problem, "aliases expand past the limit of %" PRId64 " bytes",
                  in->max_expanded);
    return problem[0] ? reject(in, problem) : FL_OK;
}

static fl_status read_node(reader *in, const char *path, int depth, json_t **value);

/* `path` is NULL inside lists, whose keys get no line numbers. */
static fl_status read_pair(reader *in, const char *path, int depth, json_t *mapping) {
    if (in->event.type != YAML_SCALAR_EVENT)
        return reject(in, "a key must be plain text; put a value that starts with { or [ in quotes");
    char key[256];
    if (!fl_format(key, sizeof key, "%s", (const char *)in->event.data.scalar.value))
        return reject(in, "a key is longer than the limit of 255 bytes");
    size_t line = in->event.start_mark.line + 1;
    if (json_object_get(mapping, key))
        return FL_REJECT(in->error, "%s:%zu: %s is given twice", in->name, line, key);
    char dotted[256];
    bool named = path && fl_format(dotted, sizeof dotted, "%s%s%s", path, path[0] ? "." : "", key);
    if (named && in->lines && json_object_set_new(in->lines, dotted, json_integer((json_int_t)line)) != 0)
        return FL_NO_MEMORY(in->error);
    FL_TRY(count(in, 0, (int64_t)strlen(key), depth));
    FL_TRY(advance(in));
    json_t *value = NULL;
    FL_TRY(read_node(in, named ? dotted : NULL, depth + 1, &value));
    return json_object_set_new(mapping, key, value) == 0 ? FL_OK : FL_NO_MEMORY(in->error);
}

static fl_status read_item(reader *in, const char *path, int depth, json_t *list) {
    enum { NUMBERED_ITEMS = 4096 };
    const size_t index = json_array_size(list);
    char dotted[256];
    if (path && in->lines && index < NUMBERED_ITEMS &&
        fl_format(dotted, sizeof dotted, "%s.%zu", path, index) &&
        json_object_set_new(in->lines, dotted, json_integer((json_int_t)in->event.start_mark.line + 1)) != 0)
        return FL_NO_MEMORY(in->error);
    json_t *item = NULL;
    FL_TRY(read_node(in, NULL, depth + 1, &item));
    return json_array_append_new(list, item) == 0 ? FL_OK : FL_NO_MEMORY(in->error);
}

static fl_status read_items(reader *in, const char *path, int depth, json_t *collection) {
    for (;;) {
        FL_TRY(advance(in));
        if (in->event.type == YAML_MAPPING_END_EVENT || in->event.type == YAML_SEQUENCE_END_EVENT)
            break;
        FL_TRY(json_is_object(collection) ? read_pair(in, path, depth, collection)
                                          : read_item(in, path, depth, collection));
    }
    json_t *merged = json_object_get(collection, "<<");
    if (json_is_object(merged)) {
        if (json_object_update_missing(collection, merged) != 0)
            return FL_NO_MEMORY(in->error);
        json_object_del(collection, "<<");
    }
    return FL_OK;
}

static fl_status read_alias(reader *in, int depth, json_t **value) {
    json_t *target = NULL;
    json_int_t nodes = 0;
    json_int_t bytes = 0;
    int height = 0;
    json_t *anchor = json_object_get(in->anchors, (const char *)in->event.data.alias.anchor);
    if (!anchor || json_unpack(anchor, "[oIIi]", &target, &nodes, &bytes, &height) != 0)
        return reject(in, "an alias has no anchor; put a value that starts with * in quotes");
    FL_TRY(count(in, nodes, bytes, depth + height));
    *value = json_deep_copy(target);
    return *value ? FL_OK : FL_NO_MEMORY(in->error);
}

/* Reads the node that starts at the current event. */
static fl_status read_node(reader *in, const char *path, int depth, json_t **value) {
    const yaml_event_t *event = &in->event;
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(in, depth, value);
    bool scalar = event->type == YAML_SCALAR_EVENT;
    bool mapping = event->type == YAML_MAPPING_START_EVENT;
    const yaml_char_t *label = scalar    ? event->data.scalar.anchor
                               : mapping ? event->data.mapping_start.anchor
                                         : event->data.sequence_start.anchor;
    char anchor[128];
    fl_format(anchor, sizeof anchor, "%s", label ? (const char *)label : "");
    json_int_t nodes = in->nodes;
    json_int_t bytes = in->bytes;
    int deepest = in->deepest;
    in->deepest = depth;
    FL_TRY(count(in, 1, scalar ? (int64_t)event->data.scalar.length : 0, depth));
    if (scalar) {
        const char *text = (const char *)event->data.scalar.value;
        if (strlen(text) != event->data.scalar.length)
            return reject(in, "a value holds a zero byte");
        *value = event->data.scalar.plain_implicit ? fl_yaml_plain_scalar(text) : json_string(text);
    } else {
        *value = mapping ? json_object() : json_array();
    }
    fl_status status = !*value  ? FL_NO_MEMORY(in->error)
                       : scalar ? FL_OK
                                : read_items(in, path, depth, *value);
    if (status == FL_OK && anchor[0] &&
        json_object_set_new(
            in->anchors, anchor,
            json_pack("[OIIi]", *value, in->nodes - nodes, in->bytes - bytes, in->deepest - depth)) != 0)
        status = FL_NO_MEMORY(in->error);
    in->deepest = FL_MAX(in->deepest, deepest);
    if (status != FL_OK) {
        json_decref(*value);
        *value = NULL;
    }
    return status;
}

static fl_status read_stream(reader *in, json_t **document) {
    FL_TRY(advance(in));
    *document = json_null();
    for (;;) {
        FL_TRY(advance(in));
        if (in->event.type == YAML_STREAM_END_EVENT)
            return FL_OK;
        FL_TRY(advance(in));
        bool empty = in->event.type == YAML_SCALAR_EVENT && in->event.data.scalar.length == 0 &&
                     in->event.data.scalar.plain_implicit;
        if (!empty && !json_is_null(*document))
            return reject(in, "a second document starts here; keep one");
        if (!empty)
            FL_TRY(read_node(in, "", 0, document));
        FL_TRY(advance(in));
    }
}

fl_status fl_yaml_parse(const char *text, size_t size, const char *name, json_t **document, json_t *lines,
                        fl_error *error) {
    return fl_yaml_parse_within(FL_YAML_MAX_BYTES, text, size, name, document, lines, error);
}

fl_status fl_yaml_parse_within(size_t max_bytes, const char *text, size_t size, const char *name,
                               json_t **document, json_t *lines, fl_error *error) {
    *document = NULL;
    if (size > max_bytes)
        return FL_REJECT(error, "%s is larger than the limit of %zu bytes", name, max_bytes);
    reader in = {.text = text,
                 .size = size,
                 .name = name,
                 .lines = lines,
                 .error = error,
                 .max_expanded = 4 * (int64_t)FL_MAX(size, FL_YAML_MAX_BYTES)};
    if (!yaml_parser_initialize(&in.parser))
        return FL_NO_MEMORY(error);
    yaml_parser_set_input_string(&in.parser, (const unsigned char *)text, size);
    in.anchors = json_object();
    fl_status status = in.anchors ? read_stream(&in, document) : FL_NO_MEMORY(error);
    if (status != FL_OK) {
        json_decref(*document);
        *document = NULL;
    }
    json_decref(in.anchors);
    yaml_event_delete(&in.event);
    yaml_parser_delete(&in.parser);
    return status;
}

fl_status fl_yaml_read(const char *path, json_t **document, json_t *lines, fl_error *error) {
    fl_text content = {0};
    FL_TRY(fl_file_read(path, FL_YAML_MAX_BYTES, &content, error));
    fl_status status = fl_yaml_parse(content.data, content.size, path, document, lines, error);
    fl_text_free(&content);
    return status;
}
