#include "trainer/learner/rates.h"

#include "datasets/vocabulary.h"

#include <fnmatch.h>
#include <stdlib.h>

static fl_status check_pattern(const char *pattern, const fl_layout *layout, fl_error *error) {
    char names[512] = "";
    for (size_t i = 0; i < layout->count; i++) {
        if (fnmatch(pattern, layout->tensors[i].name, 0) == 0)
            return FL_OK;
        fl_append(names, sizeof names, "%s%s", i ? ", " : "", layout->tensors[i].name);
    }
    return FL_REJECT(error, "local.lr_multipliers has '%s', which matches no tensor; there are %s", pattern,
                     names);
}

fl_status fl_rate_multipliers_find(json_t *patterns, const fl_layout *layout, double **multipliers,
                                   fl_error *error) {
    *multipliers = NULL;
    if (json_object_size(patterns) == 0)
        return FL_OK;
    const char *pattern = NULL;
    json_t *value = NULL;
    json_object_foreach(patterns, pattern, value) {
        FL_TRY(check_pattern(pattern, layout, error));
    }
    *multipliers = calloc(layout->count + 1, sizeof **multipliers);
    if (!*multipliers)
        return FL_NO_MEMORY(error);
    for (size_t i = 0; i < layout->count; i++) {
        const char *best = "";
        (*multipliers)[i] = 1;
        /* The order of the patterns must not count, since a job's identity leaves it out. */
        json_object_foreach(patterns, pattern, value) {
            if (fnmatch(pattern, layout->tensors[i].name, 0) == 0 && fl_id_compare(pattern, best) > 0) {
                best = pattern;
                (*multipliers)[i] = json_number_value(value);
            }
        }
    }
    return FL_OK;
}
