/* MNIST's IDX format: two zero bytes, a type, a rank, that many big-endian 32-bit sizes, then the values. */
#include "datasets/format.h"
#include "datasets/formats/idx_names.h"
#include "datasets/images.h"
#include "datasets/storage.h"
#include "datasets/stream.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { UNSIGNED_BYTES = 0x08, LAST_TYPE = 0x0E, IMAGES_RANK = 3, LABELS_RANK = 1 };

#define USUAL_FILES "IDX files such as train-images-idx3-ubyte and train-labels-idx1-ubyte, gzipped or not"

typedef struct {
    const char *path;
    int rank;
    fl_stream *stream;
    int64_t sizes[IMAGES_RANK];
    int64_t bytes; /* after the header */
} idx_file;

static bool is_magic(const uint8_t magic[4]) {
    return magic[0] == 0 && magic[1] == 0 && magic[2] >= UNSIGNED_BYTES && magic[2] <= LAST_TYPE;
}

static fl_status truncated(const idx_file *file, fl_error *error) {
    return FL_REJECT(error,
                     "%s is truncated: it is too short for the %" PRId64 " %s that its header promises; "
                     "copy or download it again",
                     file->path, file->sizes[0], file->rank == IMAGES_RANK ? "images" : "labels");
}

static fl_status read_header_part(idx_file *file, void *bytes, size_t size, fl_error *error) {
    size_t got = 0;
    FL_TRY(fl_stream_read(file->stream, bytes, size, &got, error));
    if (got < size)
        return FL_REJECT(error, "%s is truncated: it ends inside its header; copy or download it again",
                         file->path);
    return FL_OK;
}

static fl_status check_sizes(idx_file *file, fl_error *error) {
    if (file->sizes[0] > FL_MAX_SAMPLES)
        return FL_REJECT(error,
                         "%s claims %" PRId64 " samples, but the limit is %d; is its header damaged, or "
                         "not big-endian?",
                         file->path, file->sizes[0], FL_MAX_SAMPLES);
    file->bytes = file->sizes[0];
    if (file->rank == IMAGES_RANK) {
        fl_data_shape shape = {
            .channels = 1, .height = file->sizes[1], .width = file->sizes[2], .classes = 1};
        if (fl_data_shape_check(&shape, error) != FL_OK) {
            fl_error_prefix(error, "%s has a header past the limits", file->path);
            return FL_INVALID;
        }
        file->bytes *= file->sizes[1] * file->sizes[2];
    }
    if (file->bytes > FL_MAX_DATA_BYTES)
        return FL_REJECT(error,
                         "%s claims %" PRId64 " bytes of images, but the limit is %" PRId64 " GiB; "
                         "divide it among several files",
                         file->path, file->bytes, FL_MAX_DATA_BYTES >> 30);
    return file->bytes > fl_stream_most_bytes(file->stream) ? truncated(file, error) : FL_OK;
}

static fl_status open_file(idx_file *file, fl_error *error) {
    FL_TRY(fl_stream_open(file->path, &file->stream, error));
    uint8_t magic[4];
    FL_TRY(read_header_part(file, magic, sizeof magic, error));
    if (!is_magic(magic))
        return FL_REJECT(error,
                         "%s is not an IDX file: it starts with %02x %02x %02x %02x, not 00 00 08 %02x; "
                         "unpack it or download it again",
                         file->path, magic[0], magic[1], magic[2], magic[3], (unsigned)file->rank);
    if (magic[2] != UNSIGNED_BYTES)
        return FL_REJECT(error, "%s holds values of IDX type 0x%02x; convert them to unsigned bytes (0x08)",
                         file->path, magic[2]);
    if (magic[3] != file->rank)
        return FL_REJECT(error, "%s has %d dimension%s, but %s; are images and labels swapped?", file->path,
                         magic[3], magic[3] == 1 ? "" : "s",
                         file->rank == IMAGES_RANK ? "images have 3 (count, height, width)"
                                                   : "labels have 1");
    uint32_t sizes[IMAGES_RANK] = {0};
    FL_TRY(read_header_part(file, sizes, (size_t)file->rank * sizeof *sizes, error));
    for (size_t i = 0; i < FL_COUNT(sizes); i++)
        file->sizes[i] = be32toh(sizes[i]);
    return check_sizes(file, error);
}

static fl_status read_values(idx_file *file, uint8_t *values, fl_error *error) {
    size_t got = 0;
    FL_TRY(fl_stream_read(file->stream, values, (size_t)file->bytes, &got, error));
    if (got < (size_t)file->bytes)
        return truncated(file, error);
    uint8_t extra = 0;
    FL_TRY(fl_stream_read(file->stream, &extra, 1, &got, error));
    if (got > 0)
        return FL_REJECT(error,
                         "%s has extra bytes after the %" PRId64 " samples that its header promises; "
                         "correct the header, or copy the file again",
                         file->path, file->sizes[0]);
    return FL_OK;
}

static fl_status read_labels(idx_file *file, const fl_data_shape *expected, fl_dataset *dataset,
                             fl_error *error) {
    /* The bytes land at the front of the array and are widened from the back, so they need no second one. */
    uint8_t *narrow = (uint8_t *)dataset->labels;
    FL_TRY(read_values(file, narrow, error));
    for (size_t i = dataset->size; i-- > 0;)
        dataset->labels[i] = narrow[i];
    for (size_t i = 0; i < dataset->size; i++) {
        int32_t label = dataset->labels[i];
        if (expected && label >= expected->classes)
            return FL_REJECT(error,
                             "%s: sample %zu has label %d, out of range for %" PRId64
                             " classes (0 to %" PRId64 "); correct the label, or the number of classes",
                             file->path, i, label, expected->classes, expected->classes - 1);
        dataset->shape.classes = FL_MAX(dataset->shape.classes, label + 1);
    }
    return FL_OK;
}

static fl_status read_files(idx_file *images, idx_file *labels, const fl_data_shape *expected,
                            fl_dataset **dataset, fl_error *error) {
    FL_TRY(open_file(images, error));
    FL_TRY(open_file(labels, error));
    if (images->sizes[0] != labels->sizes[0])
        return FL_REJECT(error,
                         "the counts differ: %s has %" PRId64 " images, but %s has %" PRId64 " labels; "
                         "take both from one dataset",
                         images->path, images->sizes[0], labels->path, labels->sizes[0]);
    fl_data_shape shape = {.channels = 1,
                           .height = images->sizes[1],
                           .width = images->sizes[2],
                           .classes = expected ? expected->classes : 1};
    FL_TRY(fl_images_check_size(images->path, &shape, expected, error));
    shape.vocabulary = expected ? expected->vocabulary : NULL;
    FL_TRY(fl_images_new(&shape, (size_t)images->sizes[0], dataset, error));
    FL_TRY(fl_dataset_add_origin(*dataset, images->path, error));
    FL_TRY(fl_dataset_add_origin(*dataset, labels->path, error));
    FL_TRY(read_labels(labels, expected, *dataset, error));
    return read_values(images, (*dataset)->pixels, error);
}

static fl_status read_pair(const fl_idx_pair *pair, const fl_data_shape *expected, fl_dataset **dataset,
                           fl_error *error) {
    if (!dataset || !pair->images.text[0])
        return FL_OK;
    idx_file images = {.path = pair->images.text, .rank = IMAGES_RANK};
    idx_file labels = {.path = pair->labels.text, .rank = LABELS_RANK};
    fl_status status = read_files(&images, &labels, expected, dataset, error);
    fl_stream_close(images.stream);
    fl_stream_close(labels.stream);
    return status;
}

static fl_status load(const char *path, const fl_data_source *source, fl_dataset **train, fl_dataset **test,
                      fl_error *error) {
    fl_idx_pair train_files;
    fl_idx_pair test_files;
    FL_TRY(fl_idx_find(path, &train_files, &test_files, error));
    bool has_test = test_files.images.text[0] != '\0';
    if (!train_files.images.text[0] && !has_test)
        return FL_REJECT(error, "%s holds no " USUAL_FILES, path);
    if (!train_files.images.text[0] && !test)
        return FL_REJECT(error, "%s holds only test files; name a folder with training files too", path);
    FL_TRY(read_pair(&train_files, source->expected, train, error));
    return read_pair(&test_files, source->expected, test, error);
}

static bool detect(const char *path) {
    fl_error ignored;
    if (fl_is_folder(path)) {
        fl_idx_pair train;
        fl_idx_pair test;
        return fl_idx_find(path, &train, &test, &ignored) != FL_OK || train.images.text[0] ||
               test.images.text[0];
    }
    idx_file file = {.path = path};
    uint8_t magic[4];
    bool found = fl_idx_is_usual_name(fl_path_name(path)) ||
                 (fl_stream_open(path, &file.stream, &ignored) == FL_OK &&
                  read_header_part(&file, magic, sizeof magic, &ignored) == FL_OK && is_magic(magic));
    fl_stream_close(file.stream);
    return found;
}

static fl_status write_file(const char *folder, const char *name, unsigned rank, const fl_dataset *dataset,
                            fl_span values, fl_error *error) {
    fl_path path;
    FL_TRY(fl_path_join(&path, folder, name, error));
    uint32_t header[] = {htobe32(UNSIGNED_BYTES << 8 | rank), htobe32((uint32_t)dataset->size),
                         htobe32((uint32_t)dataset->shape.height), htobe32((uint32_t)dataset->shape.width)};
    fl_span spans[] = {{header, (1 + rank) * sizeof *header}, values};
    return fl_file_write_spans(path.text, spans, FL_COUNT(spans), 0666, error);
}

static fl_status write_pair(const char *folder, const char *const names[2], const fl_dataset *dataset,
                            fl_error *error) {
    fl_span pixels = {dataset->pixels, dataset->size * fl_sample_bytes(&dataset->shape)};
    FL_TRY(write_file(folder, names[0], IMAGES_RANK, dataset, pixels, error));
    uint8_t *labels = malloc(dataset->size + 1);
    if (!labels)
        return FL_NO_MEMORY(error);
    for (size_t i = 0; i < dataset->size; i++)
        labels[i] = (uint8_t)dataset->labels[i];
    fl_status status =
        write_file(folder, names[1], LABELS_RANK, dataset, (fl_span){labels, dataset->size}, error);
    free(labels);
    return status;
}

static const char *const shard_files[] = {"train-images-idx3-ubyte", "train-labels-idx1-ubyte",
                                          "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte", NULL};

static fl_status write_shard(const char *folder, const fl_dataset *train, const fl_dataset *test,
                             fl_error *error) {
    FL_TRY(write_pair(folder, shard_files, train, error));
    return write_pair(folder, shard_files + 2, test, error);
}

const fl_data_format fl_idx_format = {.name = "idx",
                                      .kind = FL_SAMPLE_IMAGE,
                                      .usual_files = USUAL_FILES,
                                      .detect = detect,
                                      .load = load,
                                      .write = write_shard,
                                      .shard_files = shard_files,
                                      .reads_name = fl_idx_is_usual_name};
