#include "job/scaling.h"

#include <string.h>

static json_t *columns_of(const json_t *card) {
    return json_object_get(json_object_get(card, "preprocessing"), "columns");
}

static bool is_pooled(const json_t *column) {
    const char *scaling = json_string_value(json_object_get(column, "scaling"));
    return scaling && strcmp(scaling, "pooled") == 0;
}

size_t fl_job_pooled_columns(const fl_job *job) {
    const json_t *columns = columns_of(job->card);
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(columns); i++)
        count += is_pooled(json_array_get(columns, i));
    return count;
}

json_t *fl_job_scaled_card(const fl_job *job, const fl_scale *scales) {
    if (!scales)
        return json_incref(job->card);
    json_t *card = json_deep_copy(job->card);
    json_t *columns = columns_of(card);
    int failed = 0;
    for (size_t i = 0; i < json_array_size(columns); i++) {
        json_t *column = json_array_get(columns, i);
        if (!is_pooled(column))
            continue;
        failed |= json_object_del(column, "scaling");
        failed |= json_object_set_new(column, "mean", json_real(scales->mean));
        failed |= json_object_set_new(column, "std", json_real(scales->deviation));
        scales++;
    }
    if (!failed)
        return card;
    json_decref(card);
    return NULL;
}
