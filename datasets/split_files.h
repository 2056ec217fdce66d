/* Sorts a folder's files into the training and the test split, by the words of their names. */
#ifndef FL_DATASETS_SPLIT_FILES_H
#define FL_DATASETS_SPLIT_FILES_H

#include "base/text.h"
#include "datasets/dataset.h"

typedef enum {
    FL_ROLE_TRAINVAL,
    FL_ROLE_TRAIN,
    FL_ROLE_TEST,
    FL_ROLE_VAL,
    FL_ROLE_UNNAMED,
    FL_ROLES
} fl_split_role;

/* A name's words are its runs of letters. The first that names a split counts. */
fl_split_role fl_split_role_of(const char *name);
bool fl_name_has_word(const char *name, const char *word);

/* A format whose splits are files, in a folder or in its train/, test/ or val/. */
typedef struct {
    const char *usual_files;
    bool (*wants)(const char *name);
    const char *const *inner_folders; /* tried in turn if the folder has no such files; NULL ends them */

    /* Reads one split from a list of paths, each with its terminator. The caller frees the dataset whatever
     * the result. */
    fl_status (*read)(const fl_text *paths, const fl_data_source *source, fl_dataset **dataset,
                      fl_error *error);
} fl_file_custom;

typedef struct {
    fl_text train, test; /* paths, each with its terminator */
} fl_split_files;

/* Files that name no split are for training if no others are, and those of a validation split are for the
 * test if no others are. A path that is a file is the training split. */
fl_split_files fl_split_files_find(const char *path, const fl_file_custom *custom);
void fl_split_files_free(fl_split_files *files);

/* Whether `test` holds for the first file of either split. */
bool fl_split_files_detect(const char *path, const fl_file_custom *custom, bool (*test)(const char *file));

/* Does a format's `load`. */
fl_status fl_split_files_load(const char *path, const fl_file_custom *custom, const fl_data_source *source,
                              fl_dataset **train, fl_dataset **test, fl_error *error);

#endif
