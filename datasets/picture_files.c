#include "datasets/picture_files.h"

#include "datasets/formats/scenes/finder.h"
#include "datasets/image/fit.h"
#include "datasets/images.h"
#include "datasets/parallel.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static fl_status make_room(const fl_data_shape *shape, size_t size, fl_dataset **dataset, fl_error *error) {
    FL_TRY(fl_dataset_new(shape, size, dataset, error));
    (*dataset)->pictures = calloc(size + 1, sizeof(size_t));
    return (*dataset)->pictures ? FL_OK : FL_NO_MEMORY(error);
}

fl_status fl_picture_files_new(const fl_data_shape *shape, const fl_text *paths, const fl_text *labels,
                               fl_dataset **dataset, fl_error *error) {
    FL_TRY(make_room(shape, labels->size / sizeof(int32_t), dataset, error));
    fl_dataset *made = *dataset;
    if (made->size == 0)
        return FL_OK;
    memcpy(made->labels, labels->data, labels->size);
    for (size_t i = 0; i < made->size; i++)
        made->pictures[i + 1] = made->pictures[i] + strlen(paths->data + made->pictures[i]) + 1;
    made->paths = fl_bytes_copy(paths->data, paths->size);
    return made->paths ? FL_OK : FL_NO_MEMORY(error);
}

const char *fl_picture_files_path(const fl_dataset *dataset, size_t index) {
    return (const char *)dataset->paths->data + dataset->pictures[index];
}

fl_status fl_picture_files_select(const fl_dataset *dataset, const uint32_t *indices, size_t count,
                                  fl_dataset **selection, fl_error *error) {
    FL_TRY(make_room(&dataset->shape, count, selection, error));
    (*selection)->paths = fl_bytes_retain(dataset->paths);
    for (size_t i = 0; i < count; i++)
        (*selection)->pictures[i] = dataset->pictures[indices[i]];
    return FL_OK;
}

typedef struct {
    const fl_dataset *dataset;
    fl_image_outline *outlines;
} survey;

static fl_status outline_picture(void *context, size_t index, fl_error *error) {
    const survey *self = context;
    const char *path = fl_picture_files_path(self->dataset, index);
    FL_TRY(fl_require_file(path, error));
    return fl_image_outline_read(path, &self->outlines[index], error);
}

static void take_size(fl_data_shape *shape, const fl_image_outline *outlines, size_t count) {
    bool kept = FL_MAX(outlines->height, outlines->width) <= FL_LARGEST_KEPT_SIDE;
    bool grey = true;
    for (size_t i = 0; i < count; i++) {
        kept = kept && outlines[i].height == outlines->height && outlines[i].width == outlines->width;
        grey = grey && outlines[i].grey;
    }
    shape->channels = grey ? 1 : 3;
    shape->height = kept ? (int64_t)outlines->height : FL_USUAL_PICTURE_SIDE;
    shape->width = kept ? (int64_t)outlines->width : FL_USUAL_PICTURE_SIDE;
}

fl_status fl_picture_files_check(fl_dataset *dataset, bool measure, fl_error *error) {
    survey self = {dataset, calloc(dataset->size + 1, sizeof *self.outlines)};
    if (!self.outlines)
        return FL_NO_MEMORY(error);
    fl_status status = fl_parallel_each(dataset->size, outline_picture, &self, error);
    if (status == FL_OK && measure && dataset->size > 0)
        take_size(&dataset->shape, self.outlines, dataset->size);
    free(self.outlines);
    return status;
}

static fl_status decode_picture(void *context, size_t index, fl_error *error) {
    const fl_dataset *dataset = context;
    const fl_data_shape *shape = &dataset->shape;
    const char *path = fl_picture_files_path(dataset, index);
    FL_TRY(fl_require_file(path, error));
    return fl_image_fit(path, (size_t)shape->channels, (size_t)shape->height, (size_t)shape->width,
                        dataset->pixels + index * fl_sample_bytes(shape), error);
}

fl_status fl_picture_files_decode(fl_dataset *dataset, fl_error *error) {
    if (!dataset->pictures)
        return FL_OK;
    size_t bytes = fl_sample_bytes(&dataset->shape);
    if (dataset->size > (size_t)FL_MAX_DATA_BYTES / bytes)
        return FL_REJECT(error,
                         "%zu pictures of %zu bytes are past the limit of %" PRId64
                         " GiB; give the model a smaller input, or share them among more trainers",
                         dataset->size, bytes, FL_MAX_DATA_BYTES >> 30);
    dataset->pixels = malloc(dataset->size * bytes + 1);
    if (!dataset->pixels)
        return FL_FAIL(error, "out of memory for %zu pictures of %zu bytes", dataset->size, bytes);
    FL_TRY(fl_parallel_each(dataset->size, decode_picture, dataset, error));
    free(dataset->pictures);
    dataset->pictures = NULL;
    fl_bytes_drop(&dataset->paths);
    return FL_OK;
}
