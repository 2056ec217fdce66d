#include "datasets/storage.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

fl_status fl_data_shape_check(const fl_data_shape *shape, fl_error *error) {
    if (shape->height < 1 || shape->height > FL_MAX_SIDE || shape->width < 1 || shape->width > FL_MAX_SIDE)
        return FL_REJECT(error, "the images are %" PRId64 "x%" PRId64 ", but a side must be from 1 to %d",
                         shape->height, shape->width, FL_MAX_SIDE);
    if (shape->channels < 1 || shape->channels > FL_MAX_CHANNELS)
        return FL_REJECT(error, "the images have %" PRId64 " channels, but must have from 1 to %d",
                         shape->channels, FL_MAX_CHANNELS);
    if (shape->classes < 1 || shape->classes > FL_MAX_CLASSES)
        return FL_REJECT(error, "there are %" PRId64 " classes, but there must be from 1 to %d",
                         shape->classes, FL_MAX_CLASSES);
    return FL_OK;
}

fl_status fl_dataset_new(const fl_data_shape *shape, size_t size, fl_dataset **dataset, fl_error *error) {
    *dataset = NULL;
    fl_dataset *fresh = malloc(sizeof *fresh);
    if (!fresh)
        return FL_NO_MEMORY(error);
    *fresh = (fl_dataset){.shape = *shape,
                          .size = size,
                          .pixels = reallocarray(NULL, FL_MAX(size, 1), fl_sample_bytes(shape)),
                          .labels = reallocarray(NULL, FL_MAX(size, 1), sizeof *fresh->labels)};
    if (!fresh->pixels || !fresh->labels) {
        fl_dataset_free(fresh);
        return FL_FAIL(error, "out of memory for %zu samples of %zu bytes", size, fl_sample_bytes(shape));
    }
    *dataset = fresh;
    return FL_OK;
}

void fl_dataset_free(fl_dataset *dataset) {
    if (!dataset)
        return;
    free(dataset->pixels);
    free(dataset->labels);
    free(dataset);
}

size_t fl_dataset_size(const fl_dataset *dataset) {
    return dataset->size;
}

fl_data_shape fl_dataset_shape(const fl_dataset *dataset) {
    return dataset->shape;
}

const int32_t *fl_dataset_labels(const fl_dataset *dataset) {
    return dataset->labels;
}

const char *fl_dataset_format(const fl_dataset *dataset) {
    return dataset->format;
}

fl_status fl_dataset_select(const fl_dataset *dataset, const uint32_t *indices, size_t count,
                            fl_dataset **selection, fl_error *error) {
    *selection = NULL;
    for (size_t i = 0; i < count; i++) {
        if (indices[i] >= dataset->size)
            return FL_REJECT(error, "there is no sample %" PRIu32 " among %zu", indices[i], dataset->size);
    }
    FL_TRY(fl_dataset_new(&dataset->shape, count, selection, error));
    (*selection)->format = dataset->format;
    size_t bytes = fl_sample_bytes(&dataset->shape);
    for (size_t i = 0; i < count; i++) {
        memcpy((*selection)->pixels + i * bytes, dataset->pixels + indices[i] * bytes, bytes);
        (*selection)->labels[i] = dataset->labels[indices[i]];
    }
    return FL_OK;
}
