/* The table of data formats. A new format is a file in formats/ and a row in format.c. */
#ifndef FL_DATASETS_FORMAT_H
#define FL_DATASETS_FORMAT_H

#include "datasets/dataset.h"

typedef struct {
    const char *name;
    fl_sample_kind kind;
    const char *usual_files; /* for the message about a path that holds no data */

    /* Whether the file or folder looks like this format. A damaged one should, so that `load` says why. */
    bool (*detect)(const char *path);

    /* A laxer test, for where only this kind of sample will do and no format is sure. It may be NULL. */
    bool (*could_be)(const char *path);

    /* Reads each split that is asked for (not NULL), and leaves NULL for one that is absent. A named file is
     * the training split. The caller frees the datasets whatever the result. */
    fl_status (*load)(const char *path, const fl_data_source *source, fl_dataset **train, fl_dataset **test,
                      fl_error *error);

    /* Writes one shard into an existing folder, as exactly the files of `shard_files`, which NULL ends. */
    fl_status (*write)(const char *folder, const fl_dataset *train, const fl_dataset *test, fl_error *error);
    const char *const *shard_files;
    bool nested; /* some of those are folders */

    /* Whether `load` would consider a folder entry of this name. */
    bool (*reads_name)(const char *name);
} fl_data_format;

extern const fl_data_format fl_idx_format, fl_sessions_format, fl_voc_format, fl_coco_format;
extern const fl_data_format fl_leaf_format, fl_cifar_format, fl_images_format, fl_text_format, fl_csv_format;

fl_status fl_data_format_find(const char *name, const fl_data_format **format, fl_error *error);

/* Fails, saying what was sought, if no format recognises the path. With `expected`, only the formats of its
 * kind are tried. */
fl_status fl_data_format_detect(const char *path, const fl_data_shape *expected,
                                const fl_data_format **format, fl_error *error);

/* The format that is named, or for "auto" or NULL, detected; NULL if there is none. */
const fl_data_format *fl_data_format_guess(const char *name, const char *path);

#endif
