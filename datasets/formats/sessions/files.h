/* Finds the click logs in a folder, and tells the test split from the training split by their names. */
#ifndef FL_DATASETS_FORMATS_SESSIONS_FILES_H
#define FL_DATASETS_FORMATS_SESSIONS_FILES_H

#include "base/file.h"

/* The paths of each split, back to back with their terminators. */
typedef struct {
    fl_text train, test;
} fl_log_files;

/* A named file is the training split. Finding nothing is not an error. Free `files` whatever the result. */
fl_status fl_log_files_find(const char *path, fl_log_files *files, fl_error *error);
void fl_log_files_free(fl_log_files *files);

/* Whether a file of this name in a folder would be read. */
bool fl_is_log_name(const char *name);

#endif
