/* A .dlmdl file as another framework's source. Text from the file appears only inside string literals. */
#ifndef FL_TOOLS_DLMDL_TARGETS_H
#define FL_TOOLS_DLMDL_TARGETS_H

#include "tools/dlmdl/dlmdl.h"

enum { FL_MAX_TARGET_FILES = 6 };

typedef struct {
    struct {
        const char *ending; /* of its path, after the prefix */
        fl_text text;
    } files[FL_MAX_TARGET_FILES];
    size_t count;
} fl_target_files;

typedef struct {
    const char *prefix;
    const char *log_out; /* may be NULL */
} fl_target_paths;

/* Each takes a file that has an optimiser, a batch size and a count of iterations, and writes nothing to
 * disk. What the target cannot express is refused. Free `out` whatever the result. */
fl_status fl_target_keras(const fl_dlmdl *file, const fl_target_paths *paths, fl_target_files *out,
                          fl_error *error);
fl_status fl_target_caffe(const fl_dlmdl *file, const fl_target_paths *paths, fl_target_files *out,
                          fl_error *error);

void fl_target_files_free(fl_target_files *out);

#endif
