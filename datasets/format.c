#include "datasets/format.h"

#include "base/text.h"

#include <string.h>

/* Any text may be a click log, so formats with a surer sign come before it. */
static const fl_data_format *const formats[] = {&fl_idx_format, &fl_voc_format, &fl_coco_format,
                                                &fl_sessions_format};

fl_status fl_data_format_find(const char *name, const fl_data_format **format, fl_error *error) {
    char known[256] = "";
    for (size_t i = 0; i < FL_COUNT(formats); i++) {
        *format = formats[i];
        if (strcmp(formats[i]->name, name) == 0)
            return FL_OK;
        fl_append(known, sizeof known, "%s%s", i ? ", " : "", formats[i]->name);
    }
    return FL_REJECT(error, "unknown data format '%s'; this release reads %s", name, known);
}

fl_status fl_data_format_detect(const char *path, const fl_data_shape *expected,
                                const fl_data_format **format, fl_error *error) {
    char sought[512] = "";
    for (size_t i = 0; i < FL_COUNT(formats); i++) {
        *format = formats[i];
        if (expected && expected->kind != formats[i]->kind)
            continue;
        if (formats[i]->detect(path))
            return FL_OK;
        fl_append(sought, sizeof sought, "%s%s", sought[0] ? ", or " : "", formats[i]->usual_files);
    }
    return FL_REJECT(error, "%s holds no data that Flurry recognises; it looks for %s", path, sought);
}
