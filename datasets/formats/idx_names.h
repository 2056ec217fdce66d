/* Finds IDX files by name. An IDX file does not say what it holds, or which file goes with it. */
#ifndef FL_DATASETS_FORMATS_IDX_NAMES_H
#define FL_DATASETS_FORMATS_IDX_NAMES_H

#include "base/file.h"

/* Both paths are empty if the split is absent. */
typedef struct {
    fl_path images, labels;
} fl_idx_pair;

/* A named file and its partner become `train`. Finding nothing at all is not an error. */
fl_status fl_idx_find(const char *path, fl_idx_pair *train, fl_idx_pair *test, fl_error *error);

bool fl_idx_is_usual_name(const char *name);

#endif
