/* A site's samples, in memory. Once loaded a dataset never changes, so threads may share it. */
#ifndef FL_DATASETS_DATASET_H
#define FL_DATASETS_DATASET_H

#include "base/batch.h"
#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>

enum { FL_MAX_SAMPLES = 100000000, FL_MAX_CLASSES = 1000000, FL_MAX_SIDE = 4096, FL_MAX_CHANNELS = 4 };
#define FL_MAX_DATA_BYTES ((int64_t)1 << 35) /* of one split in memory */

typedef struct fl_dataset fl_dataset;

/* What all sites must agree on. */
typedef struct {
    int64_t channels, height, width;
    int64_t classes;
} fl_data_shape;

/* Refuses a size that is not positive or is past the limits above. */
fl_status fl_data_shape_check(const fl_data_shape *shape, fl_error *error);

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

/* Both splits of one load have the same shape. Unless one was expected, `classes` is the largest label plus
 * one. */
fl_data_shape fl_dataset_shape(const fl_dataset *dataset);

/* One for each sample, each below `classes`. */
const int32_t *fl_dataset_labels(const fl_dataset *dataset);

/* The name of the format that it was read from. */
const char *fl_dataset_format(const fl_dataset *dataset);

/* A new dataset of these samples, in this order. */
fl_status fl_dataset_select(const fl_dataset *dataset, const uint32_t *indices, size_t count,
                            fl_dataset **selection, fl_error *error);

/* Gathers samples into batches, in buffers of its own. It serves any dataset of the shape it was made for. */
typedef struct fl_batcher fl_batcher;

fl_status fl_batcher_new(const fl_data_shape *shape, int64_t max_batch, fl_batcher **batcher,
                         fl_error *error);
void fl_batcher_free(fl_batcher *batcher);

/* `count` is at most `max_batch`. The batch is valid until the next call. */
fl_batch fl_batcher_gather(fl_batcher *batcher, const fl_dataset *dataset, const uint32_t *indices,
                           size_t count);

#endif
