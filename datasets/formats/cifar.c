/* The binary version of CIFAR: records of a label and 3 x 32 x 32 bytes. Those of CIFAR-100 start with one
 * more byte, the coarse label. */
#include "datasets/class_names.h"
#include "datasets/format.h"
#include "datasets/formats/scenes/finder.h"
#include "datasets/images.h"
#include "datasets/split_files.h"
#include "datasets/storage.h"
#include "datasets/text/lines.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = 32, PIXELS = 3 * SIDE * SIDE, BLOCK = 1 << 16 };

#define USUAL_FILES "CIFAR files such as data_batch_1.bin and test_batch.bin"

/* The Python and MATLAB versions count, so that they are refused by name. */
static bool is_batch_name(const char *name) {
    return fl_starts_with(name, "data_batch") || fl_starts_with(name, "test_batch");
}

static bool wants(const char *name) {
    return is_batch_name(name) || strcmp(name, "train") == 0 || strcmp(name, "test") == 0 ||
           fl_has_ending(name, ".bin") || fl_has_ending(name, ".bin.gz");
}

static fl_status read_start(const char *path, char start[16], fl_error *error) {
    fl_stream *stream = NULL;
    size_t got = 0;
    memset(start, 0, 16);
    FL_TRY(fl_stream_open(path, &stream, error));
    fl_status status = fl_stream_read(stream, start, 15, &got, error);
    fl_stream_close(stream);
    return status;
}

/* No label is as large as the first byte of a pickle, unless the classes are a user's own. */
static const char *other_version(const char start[16]) {
    if (start[0] == '\x80' && start[1] >= 2 && start[1] <= 5 && (start[2] == '}' || start[2] == '\x95'))
        return "Python version of CIFAR, a pickle";
    return fl_starts_with(start, "MATLAB") ? "MATLAB version of CIFAR" : NULL;
}

static bool looks_like_cifar(const char *path) {
    const char *name = fl_path_name(path);
    char start[16];
    fl_error ignored;
    if (!wants(name) || read_start(path, start, &ignored) != FL_OK)
        return false;
    if (other_version(start))
        return true;
    return strstr(name, ".bin") && (is_batch_name(name) || fl_split_role_of(name) != FL_ROLE_UNNAMED);
}

static fl_status read_bytes(const char *path, fl_text *bytes, fl_error *error) {
    fl_stream *stream = NULL;
    FL_TRY(fl_stream_open(path, &stream, error));
    char block[BLOCK];
    fl_status status = FL_OK;
    for (size_t got = BLOCK; status == FL_OK && got == BLOCK;) {
        status = fl_stream_read(stream, block, BLOCK, &got, error);
        if (status == FL_OK && (int64_t)(bytes->size + got) > FL_MAX_DATA_BYTES)
            status = FL_REJECT(error, "%s takes its split past the limit of %" PRId64 " GiB", path,
                               FL_MAX_DATA_BYTES >> 30);
        if (status == FL_OK)
            fl_text_add(bytes, block, got);
        if (bytes->failed)
            status = FL_NO_MEMORY(error);
    }
    fl_stream_close(stream);
    return status;
}

typedef struct {
    fl_text pixels, labels; /* int32_t */
    size_t label_bytes;     /* of a record: 1 or 2 */
} split;

/* The size tells the two kinds apart, unless it suits both. */
static fl_status count_label_bytes(const char *path, size_t size, size_t *label_bytes, fl_error *error) {
    size_t usual = is_batch_name(fl_path_name(path)) ? 1 : 2;
    *label_bytes = size % (PIXELS + usual) == 0 || usual == 1 ? usual : 1;
    if (size % (PIXELS + *label_bytes) == 0)
        return FL_OK;
    return FL_REJECT(error,
                     "%s is truncated, or is not CIFAR data: its %zu bytes are no whole number of records of "
                     "%zu; copy or download it again",
                     path, size, PIXELS + usual);
}

/* The file lands after the pixels so far, and its own close up over the labels. */
static fl_status add_file(split *self, const char *path, fl_error *error) {
    char start[16];
    FL_TRY(read_start(path, start, error));
    if (other_version(start))
        return FL_REJECT(error,
                         "%s is of the %s, which Flurry does not load; download the binary version, "
                         "cifar-10-binary.tar.gz or cifar-100-binary.tar.gz, and unpack it",
                         path, other_version(start));
    size_t end = self->pixels.size;
    FL_TRY(read_bytes(path, &self->pixels, error));
    FL_TRY(count_label_bytes(path, self->pixels.size - end, &self->label_bytes, error));
    uint8_t *bytes = (uint8_t *)self->pixels.data;
    for (size_t at = end + self->label_bytes; at < self->pixels.size; at += PIXELS + self->label_bytes) {
        int32_t label = bytes[at - 1];
        fl_text_add(&self->labels, &label, sizeof label);
        memmove(bytes + end, bytes + at, PIXELS);
        end += PIXELS;
    }
    self->pixels.size = end;
    return self->labels.failed ? FL_NO_MEMORY(error) : FL_OK;
}

static fl_status read_names(const char *batch, size_t label_bytes, fl_data_shape *shape, fl_error *error) {
    fl_path list;
    fl_path_parent(&list, batch);
    FL_TRY(fl_path_join(&list, list.text, label_bytes == 1 ? "batches.meta.txt" : "fine_label_names.txt",
                        error));
    fl_error ignored;
    fl_text start = {0};
    bool empty = fl_require_file(list.text, &ignored) != FL_OK ||
                 (fl_text_file_read(list.text, 1, &start, &ignored) == FL_OK && start.size == 0);
    fl_text_free(&start);
    if (empty)
        return FL_OK;
    fl_data_shape listed = {0};
    fl_status status = fl_class_list_read(list.text, &listed, error);
    shape->vocabulary = listed.vocabulary;
    shape->classes = listed.classes;
    return status;
}

/* A model's classes are matched by name if it has all of the data's, and otherwise by place. */
static bool knows_names(const fl_data_shape *expected, const fl_vocabulary *names) {
    bool known = expected->vocabulary && names;
    for (size_t i = 0; known && i < fl_vocabulary_size(names); i++)
        known = fl_vocabulary_find(expected->vocabulary, fl_vocabulary_id(names, i)) >= 0;
    return known;
}

static fl_status check_labels(const split *self, size_t first, const char *path,
                              const fl_data_shape *expected, fl_data_shape *shape, fl_error *error) {
    const int32_t *labels = (const int32_t *)(const void *)self->labels.data;
    int64_t limit = shape->vocabulary ? shape->classes : UINT8_MAX + 1;
    if (expected)
        limit = FL_MIN(limit, expected->classes);
    for (size_t i = first; i < self->labels.size / sizeof *labels; i++) {
        if (labels[i] >= limit)
            return FL_REJECT(error,
                             "%s: sample %zu has label %d, out of range for %" PRId64
                             " classes; correct the label, or the list of classes",
                             path, i - first, labels[i], limit);
        shape->classes = FL_MAX(shape->classes, labels[i] + 1);
    }
    return FL_OK;
}

static fl_status read_files(split *self, const fl_text *paths, const fl_data_shape *expected,
                            fl_data_shape *shape, fl_error *error) {
    for (size_t at = 0; at < paths->size; at += strlen(paths->data + at) + 1) {
        const char *path = paths->data + at;
        size_t first = self->labels.size / sizeof(int32_t);
        FL_TRY(add_file(self, path, error));
        FL_TRY(fl_images_check_size(path, shape, expected, error));
        if (at == 0)
            FL_TRY(read_names(path, self->label_bytes, shape, error));
        FL_TRY(check_labels(self, first, path, expected, shape, error));
    }
    return FL_OK;
}

static fl_status read_split(const fl_text *paths, const fl_data_source *source, fl_dataset **dataset,
                            fl_error *error) {
    const fl_data_shape *expected = source->expected;
    fl_data_shape shape = {.channels = 3, .height = SIDE, .width = SIDE, .classes = 1, .style = FL_RESIZED};
    split self = {0};
    fl_status status = read_files(&self, paths, expected, &shape, error);
    bool by_name = status == FL_OK && expected && knows_names(expected, shape.vocabulary);
    if (status == FL_OK)
        status = fl_images_adopt(expected && !by_name ? expected : &shape, &self.pixels, &self.labels,
                                 dataset, error);
    if (status == FL_OK)
        (*dataset)->shape.style = FL_RESIZED;
    if (status == FL_OK && by_name)
        status = fl_images_relabel(*dataset, expected, error);
    fl_data_shape_free(&shape);
    fl_text_free(&self.pixels);
    fl_text_free(&self.labels);
    return status;
}

static const char *const inner_folders[] = {"cifar-10-batches-bin", "cifar-100-binary", "cifar-10-batches-py",
                                            "cifar-100-python", NULL};
static const fl_file_custom custom = {USUAL_FILES, wants, inner_folders, read_split};

static bool detect(const char *path) {
    return fl_split_files_detect(path, &custom, looks_like_cifar);
}

static fl_status load(const char *path, const fl_data_source *source, fl_dataset **train, fl_dataset **test,
                      fl_error *error) {
    return fl_split_files_load(path, &custom, source, train, test, error);
}

static const char *const shard_files[] = {"data_batch_1.bin", "test_batch.bin", "batches.meta.txt", NULL};

static fl_status write_text(const char *folder, const char *name, fl_text *text, fl_error *error) {
    fl_path path;
    fl_status status = text->failed ? FL_NO_MEMORY(error) : fl_path_join(&path, folder, name, error);
    if (status == FL_OK)
        status = fl_file_write(path.text, text->data ? text->data : "", text->size, error);
    fl_text_free(text);
    return status;
}

static fl_status write_batch(const char *folder, const char *name, const fl_dataset *dataset,
                             fl_error *error) {
    if (!dataset->pixels || dataset->shape.classes > UINT8_MAX + 1)
        return FL_REJECT(error, "only CIFAR data of up to 256 classes can be written as CIFAR shards");
    fl_text records = {0};
    for (size_t i = 0; i < dataset->size; i++) {
        fl_text_add(&records, &(uint8_t){(uint8_t)dataset->labels[i]}, 1);
        fl_text_add(&records, dataset->pixels + i * PIXELS, PIXELS);
    }
    return write_text(folder, name, &records, error);
}

/* CIFAR-100 is written in CIFAR-10's layout too, with its fine labels. */
static fl_status write_shard(const char *folder, const fl_dataset *train, const fl_dataset *test,
                             fl_error *error) {
    FL_TRY(write_batch(folder, shard_files[0], train, error));
    FL_TRY(write_batch(folder, shard_files[1], test, error));
    fl_text names = {0};
    for (size_t i = 0; train->shape.vocabulary && i < (size_t)train->shape.classes; i++)
        fl_text_printf(&names, "%s\n", fl_vocabulary_id(train->shape.vocabulary, i));
    return write_text(folder, shard_files[2], &names, error);
}

const fl_data_format fl_cifar_format = {.name = "cifar",
                                        .kind = FL_SAMPLE_IMAGE,
                                        .usual_files = USUAL_FILES,
                                        .detect = detect,
                                        .load = load,
                                        .write = write_shard,
                                        .shard_files = shard_files,
                                        .reads_name = wants};
