/* A site's samples, in memory. Once loaded a dataset never changes, so threads may share it. */
#ifndef FL_DATASETS_DATASET_H
#define FL_DATASETS_DATASET_H

#include "base/batch.h"
#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct fl_dataset fl_dataset;

/* What all sites must agree on. */
typedef struct {
    int64_t channels, height, width;
    int64_t classes;
} fl_data_shape;

typedef struct {
    const char *format;            /* "auto" or "idx" */
    const char *path;              /* a file or a folder */
    const char *test_path;         /* NULL: the test split in `path`, if it has one */
    double test_fraction;          /* held out of the training samples if there is no test split; or 0 */
    uint64_t seed;                 /* chooses what is held out */
    const fl_data_shape *expected; /* other image sizes and labels past its classes are refused; or NULL */
} fl_data_source;

/* Loads both splits. One that is absent is an empty dataset; a path with no data files is an error. */
fl_status fl_dataset_load(const fl_data_source *source, fl_dataset **train, fl_dataset **test,
                          fl_error *error);
void fl_dataset_free(fl_dataset *dataset);

size_t fl_dataset_size(const fl_dataset *dataset);

/* A new dataset of these samples, in this order. */
fl_status fl_dataset_select(const fl_dataset *dataset, const uint32_t *indices, size_t count,
                            fl_dataset **selection, fl_error *error);

/* Gathers samples into batches, in buffers of its own. It serves any dataset of the shape it was made for. */
typedef struct fl_batcher fl_batcher;

fl_status fl_batcher_new(const fl_data_shape *shape, int64_t max_batch, fl_batcher **batcher,
                         fl_error *error);
void fl_batcher_free(fl_batcher *batcher);

/* The batch is valid until the next call. */
fl_batch fl_batcher_gather(fl_batcher *batcher, const fl_dataset *dataset, const uint32_t *indices,
                           size_t count);

#endif
