/* What the targets share: reading the description's entries, and starting files. */
#ifndef FL_TOOLS_DLMDL_ENTRY_H
#define FL_TOOLS_DLMDL_ENTRY_H

#include "tools/dlmdl/targets.h"

typedef struct {
    const json_t *settings;
    const char *type, *name;
    const json_t *inputs;
    fl_dlmdl_shape input, output; /* the first input's, and its own */
} fl_target_entry;

fl_target_entry fl_target_entry_at(const fl_dlmdl *file, size_t index);
bool fl_target_entry_is(const fl_target_entry *entry, const char *type);

/* Settings of an entry, or of its `init`. An absent one is 0, false or "". */
double fl_target_number(const json_t *settings, const char *key);
long long fl_target_integer(const json_t *settings, const char *key);
bool fl_target_flag(const json_t *settings, const char *key);
const char *fl_target_text(const json_t *settings, const char *key);

/* Its `axis`, or that item of its list, counted from 1 in its input's shape. */
int fl_target_entry_axis(const fl_target_entry *entry, size_t item);

/* Each for the rows and then the columns. */
typedef struct {
    long long kernel[2], stride[2], before[2], after[2];
    bool same; /* TensorFlow's padding, which an average does not count */
} fl_target_entry_window;

fl_target_entry_window fl_target_entry_window_of(const fl_target_entry *entry);

/* A number's shortest form, for use in the same expression. */
typedef struct {
    char text[32];
} fl_numeral;

fl_numeral fl_numeral_of(double value);
#define FL_SETTING(settings, key) fl_numeral_of(fl_target_number(settings, key)).text

fl_text *fl_target_file_start(fl_target_files *out, const char *ending);

#endif
