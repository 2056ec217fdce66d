#include "base/safetensors.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files and frames hold little-endian values");

struct fl_safetensors {
    fl_path path;
    int descriptor;
    json_t *header;
    int64_t data_start, data_size;
    fl_layout layout;
};

typedef struct {
    const char *dtype;
    json_t *shape;
    json_int_t begin, end;
} entry;

static bool unpack_entry(json_t *value, entry *found) {
    return json_unpack(value, "{s:s, s:o, s:[II!]}", "dtype", &found->dtype, "shape", &found->shape,
                       "data_offsets", &found->begin, &found->end) == 0;
}

static fl_status check_entries(fl_safetensors *file, fl_error *error) {
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(file->header, name, value) {
        if (strcmp(name, "__metadata__") == 0)
            continue;
        entry found;
        if (!unpack_entry(value, &found) || found.begin < 0 || found.end < found.begin)
            return FL_REJECT(error, "the header's entry for %s is malformed", name);
        if (found.end > file->data_size)
            return FL_REJECT(error, "the file is truncated: %s lies past its end", name);
        FL_TRY(fl_layout_add_json(&file->layout, name, found.shape, error));
        int64_t size = file->layout.tensors[file->layout.count - 1].size;
        if (strcmp(found.dtype, "F32") == 0 && found.end - found.begin != size * (int64_t)sizeof(float))
            return FL_REJECT(error, "the bytes of %s do not match its shape", name);
    }
    return FL_OK;
}

static fl_status read_header(fl_safetensors *file, fl_error *error) {
    const char *path = file->path.text;
    struct stat about;
    if (file->descriptor < 0 || fstat(file->descriptor, &about) != 0)
        return FL_REJECT(error, "cannot read %s: %s", path, strerror(errno));
    unsigned char start[9];
    FL_TRY(fl_file_read_at(file->descriptor, path, 0, start, sizeof start, error));
    uint64_t size = 0;
    memcpy(&size, start, sizeof size);
    if (start[8] != '{')
        return FL_REJECT(error, "%s is not a safetensors file", path);
    if (size > FL_SAFETENSORS_MAX_HEADER)
        return FL_REJECT(error, "%s has a header past the limit of %d bytes", path,
                         FL_SAFETENSORS_MAX_HEADER);
    file->data_start = 8 + (int64_t)size;
    file->data_size = about.st_size - file->data_start;
    if (file->data_size < 0)
        return FL_REJECT(error, "%s is truncated", path);
    char *text = malloc(size + 1);
    fl_status status =
        text ? fl_file_read_at(file->descriptor, path, 8, text, size, error) : FL_NO_MEMORY(error);
    if (status == FL_OK)
        status = fl_json_parse(text, size, path, &file->header, error);
    free(text);
    if (status == FL_OK && (status = check_entries(file, error)) != FL_OK)
        fl_error_prefix(error, "%s", path);
    return status;
}

fl_status fl_safetensors_open(const char *path, fl_safetensors **file, fl_error *error) {
    *file = calloc(1, sizeof **file);
    if (!*file)
        return FL_NO_MEMORY(error);
    fl_status status = fl_path_format(&(*file)->path, error, "%s", path);
    (*file)->descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (status == FL_OK)
        status = read_header(*file, error);
    if (status != FL_OK) {
        fl_safetensors_close(*file);
        *file = NULL;
    }
    return status;
}

void fl_safetensors_close(fl_safetensors *file) {
    if (!file)
        return;
    if (file->descriptor >= 0)
        close(file->descriptor);
    json_decref(file->header);
    fl_layout_free(&file->layout);
    free(file);
}

const fl_layout *fl_safetensors_layout(const fl_safetensors *file) {
    return &file->layout;
}

const char *fl_safetensors_metadata(const fl_safetensors *file, const char *key) {
    return json_string_value(json_object_get(json_object_get(file->header, "__metadata__"), key));
}

fl_status fl_safetensors_read(const fl_safetensors *file, const fl_layout *layout, float *values,
                              fl_error *error) {
    const char *path = file->path.text;
    for (size_t i = 0; i < layout->count; i++) {
        const fl_tensor *wanted = &layout->tensors[i];
        const fl_tensor *stored = fl_layout_find(&file->layout, wanted->name);
        entry found;
        if (!stored || !unpack_entry(json_object_get(file->header, wanted->name), &found))
            return FL_REJECT(error, "%s has no tensor %s", path, wanted->name);
        char have[FL_SHAPE_TEXT];
        char want[FL_SHAPE_TEXT];
        fl_shape_format(have, stored->rank, stored->shape);
        fl_shape_format(want, wanted->rank, wanted->shape);
        if (strcmp(have, want) != 0)
            return FL_REJECT(error, "%s: %s has shape %s, but the model needs %s", path, wanted->name, have,
                             want);
        if (strcmp(found.dtype, "F32") != 0)
            return FL_REJECT(error, "%s: %s is %s; save it as float32", path, wanted->name, found.dtype);
        FL_TRY(fl_file_read_at(file->descriptor, path, file->data_start + found.begin,
                               values + wanted->offset, (size_t)wanted->size * sizeof(float), error));
    }
    return FL_OK;
}

fl_status fl_safetensors_write(const char *path, const fl_layout *layout, const float *values,
                               const json_t *metadata, fl_error *error) {
    json_t *header = json_object();
    bool built = !metadata || json_object_set_new(header, "__metadata__", json_deep_copy(metadata)) == 0;
    for (size_t i = 0; i < layout->count && built; i++) {
        const fl_tensor *tensor = &layout->tensors[i];
        json_int_t begin = tensor->offset * (json_int_t)sizeof(float);
        json_int_t end = begin + tensor->size * (json_int_t)sizeof(float);
        built = json_object_set_new(header, tensor->name,
                                    json_pack("{s:s, s:o, s:[II]}", "dtype", "F32", "shape",
                                              fl_shape_to_json(tensor), "data_offsets", begin, end)) == 0;
    }
    char *text = built ? json_dumps(header, JSON_COMPACT) : NULL;
    json_decref(header);
    if (!text)
        return FL_NO_MEMORY(error);
    size_t length = strlen(text);
    uint64_t padded = (length + 7) / 8 * 8; /* so that readers can map the values in place */
    fl_span spans[] = {{&padded, sizeof padded},
                       {text, length},
                       {"        ", padded - length},
                       {values, (size_t)layout->size * sizeof(float)}};
    fl_status status = fl_file_write_spans(path, spans, FL_COUNT(spans), 0666, error);
    free(text);
    return status;
}
