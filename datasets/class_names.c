#include "datasets/class_names.h"

#include "datasets/text/letters.h"
#include "datasets/text/lines.h"

#include <inttypes.h>
#include <string.h>

/* The bytes of white space at the start, which may be a no-break, ideographic or zero-width space. */
static size_t space_length(const char *text) {
    static const char *const wide[] = {"\xC2\xA0", "\xE3\x80\x80", "\xE2\x80\x8B", "\xEF\xBB\xBF"};
    for (size_t i = 0; (unsigned char)*text > 0x7F && i < FL_COUNT(wide); i++)
        if (fl_starts_with(text, wide[i]))
            return strlen(wide[i]);
    return *text && strchr(" \t\r\n", *text) ? 1 : 0;
}

void fl_class_name_tidy(char *name) {
    char *end = name;
    bool gap = false;
    for (const char *at = name; *at;) {
        size_t space = space_length(at);
        if (!space && gap && end > name)
            *end++ = ' ';
        if (!space)
            *end++ = *at++;
        at += space;
        gap = space > 0;
    }
    *end = '\0';
    fl_letters_compose(name);
}

bool fl_class_name_is_placeholder(const char *name) {
    return strcmp(name, "__background__") == 0 || strcmp(name, "_background_") == 0 ||
           strcmp(name, "__ignore__") == 0;
}

fl_status fl_class_name_add(fl_vocabulary *names, const char *name, int32_t *label, fl_error *error) {
    if (!*name || strlen(name) > FL_MAX_ID_BYTES)
        return FL_REJECT(error, "a class name must have from 1 to %d bytes, not %zu", FL_MAX_ID_BYTES,
                         strlen(name));
    FL_TRY(fl_vocabulary_add(names, name, label, error));
    return *label < FL_MAX_SCENE_CLASSES
               ? FL_OK
               : FL_REJECT(error, "there are more than the limit of %d classes", FL_MAX_SCENE_CLASSES);
}

fl_status fl_class_names_merge(fl_vocabulary *names, const fl_vocabulary *more, fl_error *error) {
    int32_t label = 0;
    for (size_t i = 0; i < fl_vocabulary_size(more); i++)
        FL_TRY(fl_class_name_add(names, fl_vocabulary_id(more, i), &label, error));
    return FL_OK;
}

fl_data_shape fl_scenes_shape(fl_vocabulary *names) {
    return (fl_data_shape){.kind = FL_SAMPLE_SCENE,
                           .channels = 3,
                           .classes = (int64_t)fl_vocabulary_size(names),
                           .vocabulary = names};
}

static fl_status start_shape(fl_data_shape *shape, fl_error *error) {
    *shape = (fl_data_shape){.kind = FL_SAMPLE_SCENE};
    FL_TRY(fl_vocabulary_new(&shape->vocabulary, error));
    *shape = fl_scenes_shape(shape->vocabulary);
    return FL_OK;
}

static fl_status add_once(fl_data_shape *shape, const char *name, fl_error *error) {
    int32_t label = 0;
    FL_TRY(fl_class_name_add(shape->vocabulary, name, &label, error));
    if (label < shape->classes)
        return FL_REJECT(error, "the class '%s' is listed twice; remove one", name);
    shape->classes++;
    return FL_OK;
}

fl_status fl_scenes_shape_from_json(const json_t *names, fl_data_shape *shape, fl_error *error) {
    FL_TRY(start_shape(shape, error));
    if (json_array_size(names) == 0)
        return FL_REJECT(error, "the classes must be a list of names, such as [cat, dog]");
    for (size_t i = 0; i < json_array_size(names); i++) {
        const json_t *given = json_array_get(names, i);
        char name[2 * FL_MAX_ID_BYTES];
        if (json_is_integer(given))
            fl_format(name, sizeof name, "%" JSON_INTEGER_FORMAT, json_integer_value(given));
        else if (json_is_string(given))
            fl_format(name, sizeof name, "%s", json_string_value(given));
        else
            return FL_REJECT(error, "class %zu of the list is not a name; put it in quotes", i + 1);
        fl_class_name_tidy(name);
        FL_TRY(add_once(shape, name, error));
    }
    return FL_OK;
}

json_t *fl_scenes_shape_to_json(const fl_data_shape *shape) {
    json_t *names = json_array();
    for (size_t i = 0; i < (size_t)shape->classes; i++) {
        if (json_array_append_new(names, json_string(fl_vocabulary_id(shape->vocabulary, i))) != 0) {
            json_decref(names);
            return NULL;
        }
    }
    return names;
}

bool fl_class_list_find(const char *folder, fl_path *list) {
    static const char *const names[] = {"label_list.txt", "labels.txt", "ImageSets/Main/label_list.txt"};
    fl_error ignored;
    for (size_t i = 0; i < FL_COUNT(names); i++)
        if (fl_path_join(list, folder, names[i], &ignored) == FL_OK && fl_exists(list->text))
            return true;
    return false;
}

static fl_status read_lines(fl_lines *lines, const char *path, fl_data_shape *shape, fl_error *error) {
    for (fl_line line;;) {
        FL_TRY(fl_lines_next(lines, &line, error));
        if (!line.text)
            return shape->classes > 0
                       ? FL_OK
                       : FL_REJECT(error, "%s is empty; it needs a class name on each line", path);
        fl_class_name_tidy(line.text);
        fl_status status = *line.text && !fl_class_name_is_placeholder(line.text)
                               ? add_once(shape, line.text, error)
                               : FL_OK;
        if (status != FL_OK) {
            fl_error_prefix(error, "%s:%" PRId64, path, line.number);
            return status;
        }
    }
}

fl_status fl_class_list_read(const char *path, fl_data_shape *shape, fl_error *error) {
    fl_lines *lines = NULL;
    FL_TRY(start_shape(shape, error));
    FL_TRY(fl_lines_open(path, &lines, error));
    fl_status status = read_lines(lines, path, shape, error);
    fl_lines_close(lines);
    return status;
}
