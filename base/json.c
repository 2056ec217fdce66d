#include "base/json.h"

#include "base/file.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

fl_status fl_json_parse(const char *text, size_t size, const char *name, json_t **object, fl_error *error) {
    size_t mark = size >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    json_error_t problem;
    *object = json_loadb(text + mark, size - mark, JSON_REJECT_DUPLICATES, &problem);
    if (!*object)
        return FL_REJECT(error, "%s:%d: not valid JSON: %s", name, problem.line, problem.text);
    if (json_is_object(*object))
        return FL_OK;
    json_decref(*object);
    *object = NULL;
    return FL_REJECT(error, "%s does not hold a JSON object", name);
}

fl_status fl_json_read(const char *path, size_t limit, json_t **object, fl_error *error) {
    fl_text content = {0};
    FL_TRY(fl_file_read(path, limit, &content, error));
    fl_status status = fl_json_parse(content.data, content.size, path, object, error);
    fl_text_free(&content);
    return status;
}

static int collect(const char *piece, size_t size, void *text) {
    fl_text_add(text, piece, size);
    return 0;
}

enum { SHORT = JSON_REAL_PRECISION(10), EXACT = JSON_REAL_PRECISION(17) };

static fl_status write_file(const char *path, const json_t *value, size_t precision, fl_error *error) {
    fl_text text = {0};
    bool dumped = value && json_dump_callback(value, collect, &text, JSON_INDENT(2) | precision) == 0;
    fl_text_add(&text, "\n", 1);
    fl_status status =
        dumped && !text.failed ? fl_file_write(path, text.data, text.size, error) : FL_NO_MEMORY(error);
    fl_text_free(&text);
    return status;
}

fl_status fl_json_write(const char *path, const json_t *value, fl_error *error) {
    return write_file(path, value, SHORT, error);
}

fl_status fl_json_write_exactly(const char *path, const json_t *value, fl_error *error) {
    return write_file(path, value, EXACT, error);
}

static void format_line(fl_text *text, const json_t *value, size_t precision) {
    if (!value || json_dump_callback(value, collect, text, JSON_ENCODE_ANY | precision) != 0)
        text->failed = true;
}

void fl_json_format(fl_text *text, const json_t *value) {
    format_line(text, value, SHORT);
}

static fl_status print_line(json_t *value, size_t precision, fl_error *error) {
    fl_text text = {0};
    format_line(&text, value, precision);
    json_decref(value);
    fl_status status = text.failed ? FL_NO_MEMORY(error) : FL_OK;
    if (status == FL_OK)
        puts(text.data);
    fl_text_free(&text);
    return status;
}

fl_status fl_json_print(json_t *value, fl_error *error) {
    return print_line(value, SHORT, error);
}

fl_status fl_json_print_exactly(json_t *value, fl_error *error) {
    return print_line(value, EXACT, error);
}

json_t *fl_json_text(const char *text) {
    json_t *string = json_string(text);
    char *copy = string ? NULL : strdup(text);
    if (copy) {
        fl_make_printable(copy);
        string = json_string(copy);
        free(copy);
    }
    return string;
}

json_t *fl_json_number(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

fl_status fl_format_check(const char *what, int64_t found, int64_t known, fl_error *error) {
    if (found > known)
        return FL_REJECT(error,
                         "%s has format version %" PRId64 ", but Flurry %s reads up to version %" PRId64
                         "; upgrade Flurry",
                         what, found, FL_VERSION, known);
    return found >= 1 ? FL_OK : FL_REJECT(error, "%s has no valid format version", what);
}

json_t *fl_shape_to_json(const fl_tensor *tensor) {
    json_t *shape = json_array();
    for (int i = 0; i < tensor->rank; i++) {
        if (json_array_append_new(shape, json_integer(tensor->shape[i])) != 0) {
            json_decref(shape);
            return NULL;
        }
    }
    return shape;
}

static const char *const kind_names[] = {[FL_TENSOR_PARAMETER] = "parameter",
                                         [FL_TENSOR_STATISTIC] = "statistic",
                                         [FL_TENSOR_FROZEN] = "frozen",
                                         [FL_TENSOR_COUNTER] = "counter",
                                         [FL_TENSOR_PRIVATE] = "private"};

json_t *fl_layout_to_json(const fl_layout *layout) {
    json_t *tensors = json_array();
    for (size_t i = 0; i < layout->count; i++) {
        const fl_tensor *tensor = &layout->tensors[i];
        json_t *entry =
            json_pack("{s:s, s:s, s:s, s:o}", "name", tensor->name, "dtype", fl_dtype_name(tensor->dtype),
                      "kind", kind_names[tensor->kind], "shape", fl_shape_to_json(tensor));
        if (json_array_append_new(tensors, entry) != 0) {
            json_decref(tensors);
            return NULL;
        }
    }
    return tensors;
}

fl_status fl_layout_add_json(fl_layout *layout, const char *name, const json_t *shape, fl_error *error) {
    int64_t sizes[FL_MAX_RANK] = {0};
    size_t rank = json_array_size(shape);
    bool valid = json_is_array(shape) && rank <= FL_MAX_RANK;
    for (size_t i = 0; valid && i < rank; i++) {
        valid = json_is_integer(json_array_get(shape, i));
        sizes[i] = json_integer_value(json_array_get(shape, i));
    }
    if (!valid)
        return FL_REJECT(error, "the shape of %s is not a list of at most %d sizes", name, FL_MAX_RANK);
    return fl_layout_add(layout, name, (int)rank, sizes, error);
}

static fl_status classify(fl_tensor *tensor, const char *dtype, const char *kind, fl_error *error) {
    size_t found = 0;
    while (found < FL_COUNT(kind_names) && strcmp(kind_names[found], kind) != 0)
        found++;
    tensor->dtype = fl_dtype_find(dtype);
    if (found < FL_COUNT(kind_names) && tensor->dtype != FL_DTYPE_UNKNOWN) {
        tensor->kind = (fl_tensor_kind)found;
        if (!fl_tensor_is_shared(tensor) ||
            fl_dtype_is_float(tensor->dtype) != (tensor->kind == FL_TENSOR_COUNTER))
            return FL_OK;
    }
    return FL_REJECT(error, "%s is a %s %s, which Flurry %s cannot train", tensor->name, dtype, kind,
                     FL_VERSION);
}

fl_status fl_layout_from_json(fl_layout *layout, const json_t *tensors, fl_error *error) {
    *layout = (fl_layout){0};
    for (size_t i = 0; i < json_array_size(tensors); i++) {
        const char *name = NULL;
        const char *dtype = NULL;
        const char *kind = NULL;
        json_t *shape = NULL;
        if (json_unpack(json_array_get(tensors, i), "{s:s, s:s, s:s, s:o}", "name", &name, "dtype", &dtype,
                        "kind", &kind, "shape", &shape) != 0)
            return FL_REJECT(error, "tensor %zu lacks a name, dtype, kind or shape", i);
        FL_TRY(fl_layout_add_json(layout, name, shape, error));
        FL_TRY(classify(&layout->tensors[i], dtype, kind, error));
    }
    return layout->size > 0 ? FL_OK : FL_REJECT(error, "the model has no parameters");
}
