/* The inside of a dataset, for this folder's readers and writers. */
#ifndef FL_DATASETS_STORAGE_H
#define FL_DATASETS_STORAGE_H

#include "datasets/dataset.h"

#include <sys/types.h>

/* A file, under whichever name or link it is reached. */
typedef struct {
    dev_t device;
    ino_t inode;
} fl_file_identity;

struct fl_dataset {
    const char *format;
    fl_data_shape shape;
    size_t size;
    uint8_t *pixels;             /* size x channels x height x width */
    int32_t *labels;             /* size */
    fl_file_identity origins[2]; /* the files that it was read from; zeroes otherwise */
};

/* Leaves the pixels and labels for the caller to fill. */
fl_status fl_dataset_new(const fl_data_shape *shape, size_t size, fl_dataset **dataset, fl_error *error);

static inline size_t fl_sample_bytes(const fl_data_shape *shape) {
    return (size_t)(shape->channels * shape->height * shape->width);
}

#endif
