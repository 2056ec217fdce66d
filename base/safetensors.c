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
    json_t *indices; /* name -> place in `layout` */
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
    file->indices = json_object();
    json_object_foreach(file->header, name, value) {
        if (strcmp(name, "__metadata__") == 0)
            continue;
        entry found;
        if (!unpack_entry(value, &found) || found.begin < 0 || found.end < found.begin)
            return FL_REJECT(error, "the header's entry for %s is malformed", name);
        if (found.end > file->data_size)
            return FL_REJECT(error, "the file is truncated: %s lies past its end", name);
        FL_TRY(fl_layout_add_json(&file->layout, name, found.shape, error));
        fl_tensor *tensor = &file->layout.tensors[file->layout.count - 1];
        tensor->dtype = fl_dtype_find(found.dtype);
        if (tensor->dtype != FL_DTYPE_UNKNOWN && (size_t)(found.end - found.begin) != fl_tensor_bytes(tensor))
            return FL_REJECT(error, "the bytes of %s do not match its shape", name);
        if (json_object_set_new(file->indices, name, json_integer(tensor - file->layout.tensors)) != 0)
            return FL_NO_MEMORY(error);
    }
    return FL_OK;
}

static fl_status reject_other_format(const char *path, const unsigned char *start, fl_error *error) {
    if (memcmp(start, "PK\3\4", 4) == 0 || (start[0] == 0x80 && start[1] >= 2 && start[1] <= 5))
        return FL_REJECT(error,
                         "%s is not a safetensors file but a pickle or a zip archive, as torch.save writes; "
                         "load it in PyTorch, and write it with safetensors.torch.save_file",
                         path);
    if (memcmp(start, "version h", 9) == 0)
        return FL_REJECT(
            error, "%s is not a safetensors file but a Git LFS pointer to one; run `git lfs pull`", path);
    if (start[0] == '<')
        return FL_REJECT(error, "%s is not a safetensors file but a web page; download the file itself",
                         path);
    return FL_REJECT(error, "%s is not a safetensors file", path);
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
        return reject_other_format(path, start, error);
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
    json_decref(file->indices);
    fl_layout_free(&file->layout);
    free(file);
}

const fl_layout *fl_safetensors_layout(const fl_safetensors *file) {
    return &file->layout;
}

const char *fl_safetensors_metadata(const fl_safetensors *file, const char *key) {
    return json_string_value(json_object_get(json_object_get(file->header, "__metadata__"), key));
}

const fl_tensor *fl_safetensors_find(const fl_safetensors *file, const char *name) {
    const json_t *index = json_object_get(file->indices, name);
    return index ? &file->layout.tensors[json_integer_value(index)] : NULL;
}

static entry entry_of(const fl_safetensors *file, const fl_tensor *stored) {
    entry found = {0};
    unpack_entry(json_object_get(file->header, stored->name), &found); /* it was checked on opening */
    return found;
}

const char *fl_safetensors_type(const fl_safetensors *file, const fl_tensor *stored) {
    return entry_of(file, stored).dtype;
}

fl_status fl_safetensors_read_bytes(const fl_safetensors *file, const fl_tensor *stored, void *bytes,
                                    fl_error *error) {
    return fl_file_read_at(file->descriptor, file->path.text, file->data_start + entry_of(file, stored).begin,
                           bytes, fl_tensor_bytes(stored), error);
}

fl_status fl_safetensors_read_floats(const fl_safetensors *file, const fl_tensor *stored, float *values,
                                     fl_error *error) {
    if (!fl_dtype_is_float(stored->dtype))
        return FL_REJECT(error, "%s: %s is %s; save it as float32", file->path.text, stored->name,
                         fl_safetensors_type(file, stored));
    if (stored->dtype == FL_F32)
        return fl_safetensors_read_bytes(file, stored, values, error);
    void *bytes = malloc(fl_tensor_bytes(stored) + 1);
    fl_status status = bytes ? fl_safetensors_read_bytes(file, stored, bytes, error) : FL_NO_MEMORY(error);
    if (status == FL_OK)
        fl_floats_decode(values, stored->dtype, bytes, (size_t)stored->size);
    free(bytes);
    return status;
}

fl_status fl_safetensors_read(const fl_safetensors *file, const fl_layout *layout, float *values,
                              fl_error *error) {
    const char *path = file->path.text;
    for (size_t i = 0; i < layout->count; i++) {
        const fl_tensor *wanted = &layout->tensors[i];
        const fl_tensor *stored = fl_safetensors_find(file, wanted->name);
        if (!stored)
            return FL_REJECT(error, "%s has no tensor %s", path, wanted->name);
        if (!fl_same_shape(stored, wanted))
            return fl_safetensors_reject_shape(file, stored, wanted, error);
        FL_TRY(fl_safetensors_read_floats(file, stored, values + wanted->offset, error));
    }
    return FL_OK;
}

fl_status fl_safetensors_reject_shape(const fl_safetensors *file, const fl_tensor *stored,
                                      const fl_tensor *wanted, fl_error *error) {
    char have[FL_SHAPE_TEXT];
    char want[FL_SHAPE_TEXT];
    fl_shape_format(have, stored->rank, stored->shape);
    fl_shape_format(want, wanted->rank, wanted->shape);
    return FL_REJECT(error, "%s: %s has shape %s, but the model needs %s", file->path.text, stored->name,
                     have, want);
}

enum { HEADER_SPANS = 3, WIDEST_TYPE = 8 };

/* Lists the tensors in the layout's order, but stores wider types first, so that readers which map the file
 * find every value aligned. Appends to `spans`. NULL if out of memory. */
static char *format_header(const fl_layout *layout, const void *const *values, const json_t *metadata,
                           fl_span *spans, size_t *span_count) {
    json_t *header = json_object();
    bool built = !metadata || json_object_set_new(header, "__metadata__", json_deep_copy(metadata)) == 0;
    for (size_t i = 0; i < layout->count && built; i++)
        built = !values[i] || json_object_set_new(header, layout->tensors[i].name, json_null()) == 0;
    json_int_t end = 0;
    for (size_t width = WIDEST_TYPE; width > 0; width /= 2) {
        for (size_t i = 0; i < layout->count && built; i++) {
            const fl_tensor *tensor = &layout->tensors[i];
            if (!values[i] || fl_dtype_size(tensor->dtype) != width)
                continue;
            json_int_t begin = end;
            end += (json_int_t)fl_tensor_bytes(tensor);
            spans[(*span_count)++] = (fl_span){values[i], fl_tensor_bytes(tensor)};
            built = json_object_set_new(header, tensor->name,
                                        json_pack("{s:s, s:o, s:[II]}", "dtype", fl_dtype_name(tensor->dtype),
                                                  "shape", fl_shape_to_json(tensor), "data_offsets", begin,
                                                  end)) == 0;
        }
    }
    char *text = built ? json_dumps(header, JSON_COMPACT) : NULL;
    json_decref(header);
    return text;
}

fl_status fl_safetensors_write_tensors(const char *path, const fl_layout *layout, const void *const *values,
                                       const json_t *metadata, fl_error *error) {
    fl_span *spans = calloc(HEADER_SPANS + layout->count, sizeof *spans);
    size_t count = HEADER_SPANS;
    char *text = spans ? format_header(layout, values, metadata, spans, &count) : NULL;
    fl_status status = text ? FL_OK : FL_NO_MEMORY(error);
    if (status == FL_OK) {
        size_t length = strlen(text);
        uint64_t padded = (length + WIDEST_TYPE - 1) / WIDEST_TYPE * WIDEST_TYPE;
        spans[0] = (fl_span){&padded, sizeof padded};
        spans[1] = (fl_span){text, length};
        spans[2] = (fl_span){"        ", padded - length};
        status = fl_file_write_spans(path, spans, count, 0666, error);
    }
    free(text);
    free(spans);
    return status;
}

fl_status fl_safetensors_write(const char *path, const fl_layout *layout, const float *values,
                               const json_t *metadata, fl_error *error) {
    const void **starts = calloc(layout->count + 1, sizeof *starts);
    if (!starts)
        return FL_NO_MEMORY(error);
    for (size_t i = 0; i < layout->count; i++)
        starts[i] = values + layout->tensors[i].offset;
    fl_status status = fl_safetensors_write_tensors(path, layout, starts, metadata, error);
    free((void *)starts);
    return status;
}
