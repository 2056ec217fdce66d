/* A site's samples, in memory. Once loaded a dataset never changes, so threads may share it. */
#ifndef FL_DATASETS_DATASET_H
#define FL_DATASETS_DATASET_H

#include "base/batch.h"
#include "datasets/columns.h"
#include "datasets/vocabulary.h"

#include <stdbool.h>
#include <stddef.h>

enum { FL_MAX_SAMPLES = 100000000, FL_MAX_CLASSES = 1000000, FL_MAX_SIDE = 4096, FL_MAX_CHANNELS = 4 };
#define FL_MAX_DATA_BYTES ((int64_t)1 << 35) /* of one split in memory */

/* A model file's header holds the ids, at five bytes each more than their length. */
enum { FL_MAX_ITEMS = 5000000, FL_MAX_VOCABULARY_BYTES = 96000000 };
enum { FL_MAX_CLICKS = 2000000000 /* of one split */, FL_MAX_SESSION_CLICKS = 256 /* of one sample */ };

typedef struct fl_dataset fl_dataset;
typedef struct fl_table fl_table;
typedef struct fl_table_settings fl_table_settings;

/* How the images that a model learns from look, and so how a picture must be prepared for it. */
typedef enum {
    FL_LIGHT_ON_DARK /* as MNIST */,
    FL_DARK_ON_LIGHT /* as FEMNIST */,
    FL_RESIZED
} fl_picture_style;

/* What all sites must agree on. */
typedef struct {
    fl_sample_kind kind;
    int64_t channels, height, width; /* images; a scene has 3 channels, and no one size */
    int64_t classes;                 /* the size of the vocabulary, if there is one */
    fl_vocabulary *vocabulary;       /* items or words; or class names, which images may lack */
    fl_picture_style style;          /* images */
    int64_t steps;   /* text: the words that a sample predicts; 0 until it is cut into such samples */
    fl_table *table; /* tables: their columns */
} fl_data_shape;

/* Such as "images" or "click sessions". */
const char *fl_sample_kind_name(fl_sample_kind kind);

/* Takes the reference to `vocabulary`. */
fl_data_shape fl_sessions_shape(fl_vocabulary *vocabulary);

/* A shape that is not borrowed holds a reference to its vocabulary and its table. */
fl_data_shape fl_data_shape_copy(const fl_data_shape *shape);
void fl_data_shape_free(fl_data_shape *shape);

/* Refuses a size that is not positive or is past the limits above. */
fl_status fl_data_shape_check(const fl_data_shape *shape, fl_error *error);

typedef struct {
    const char *format;    /* "auto", or a name in format.c */
    const char *path;      /* a file or a folder */
    const char *test_path; /* NULL: the test split in `path`, if it has one */
    double test_fraction;  /* held out of the training samples if there is no test split; or 0 */
    uint64_t seed;         /* chooses what is held out */
    /* Another kind of sample, other image sizes and labels past its classes are refused, and items and
     * class names are numbered by its vocabulary. With NULL, the vocabulary is the data's own. Picture files
     * are resized to it, unless its height is 0. For text it may have only a number of words. */
    const fl_data_shape *expected;
    fl_columns columns;
    const fl_table_settings *table; /* for a table that `expected` does not describe; may be NULL */
    bool unlabelled;                /* a table's rows are for predicting, and need no label */
    /* The samples are for copying or counting, not for batches, so a session past FL_MAX_SESSION_CLICKS stays
     * whole, a sample of text is a line, and picture files stay files. */
    bool verbatim;
    bool whole_sessions; /* the same for training sessions alone, which fl_dataset_session then gives */
    bool must_train; /* scenes with a validation split and no other are taken whole, not as a test split */
    bool names_only; /* only the class names are wanted, so no picture file is opened */
    bool test_only;  /* where there is a test split, the training split is not opened, and comes back empty */
} fl_data_source;

/* Loads both splits. One that is absent is an empty dataset; a path with no data files is an error. */
fl_status fl_dataset_load(const fl_data_source *source, fl_dataset **train, fl_dataset **test,
                          fl_error *error);
void fl_dataset_free(fl_dataset *dataset);

size_t fl_dataset_size(const fl_dataset *dataset);

/* Borrowed. Both splits of one load have the same shape. Unless one was expected, the `classes` of images is
 * the largest label plus one. */
fl_data_shape fl_dataset_shape(const fl_dataset *dataset);

/* One for each sample, each below `classes`. Partitions go by them. A session's is its first item, and a
 * scene's is the class in it that the training split has least of. */
const int32_t *fl_dataset_labels(const fl_dataset *dataset);

/* The names of the writers, files or the like that a natural partition goes by; NULL if there are none. */
const fl_vocabulary *fl_dataset_site_names(const fl_dataset *dataset);

/* Of images: size x channels x height x width. */
const uint8_t *fl_dataset_pixels(const fl_dataset *dataset);

/* Of sessions: the length of one. Unless `items` is NULL, they are written there as a batch holds them. */
size_t fl_dataset_session(const fl_dataset *dataset, size_t index, int32_t *items);

/* The name of the format that it was read from. */
const char *fl_dataset_format(const fl_dataset *dataset);

/* A new dataset of these samples, in this order. */
fl_status fl_dataset_select(const fl_dataset *dataset, const uint32_t *indices, size_t count,
                            fl_dataset **selection, fl_error *error);

/* Gathers samples into batches, in buffers of its own. It serves any dataset of the shape it was made for.
 * Scenes have datasets/scene_loader.h instead. */
typedef struct fl_batcher fl_batcher;

fl_status fl_batcher_new(const fl_data_shape *shape, int64_t max_batch, fl_batcher **batcher,
                         fl_error *error);
void fl_batcher_free(fl_batcher *batcher);

/* A dataset whose images a device holds. */
typedef struct {
    const fl_dataset *dataset;
    const fl_resident *resident;
} fl_kept_images;

void fl_kept_images_sort(fl_kept_images *kept, size_t count);

/* Batches of these datasets will name their images by the caller's `indices`, and not copy them. The list is
 * sorted, and borrowed. */
void fl_batcher_set_kept(fl_batcher *batcher, const fl_kept_images *kept, size_t count);

/* `count` is at most `max_batch`. The batch is valid until the next call. */
fl_batch fl_batcher_gather(fl_batcher *batcher, const fl_dataset *dataset, const uint32_t *indices,
                           size_t count);

#endif
