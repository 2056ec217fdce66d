#include "nn/sessions.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

fl_status fl_sessions_reserve(fl_sessions *sessions, int64_t max_clicks, fl_error *error) {
    const size_t count = (size_t)max_clicks + 1;
    *sessions = (fl_sessions){
        .starts = calloc(count, sizeof(int32_t)),
        .lengths = calloc(count, sizeof(int32_t)),
        .items = calloc(count, sizeof(int32_t)),
        .queries = calloc(count, sizeof(fl_query)),
        .next_slots = calloc(count, sizeof(int32_t)),
    };
    if (sessions->starts && sessions->lengths && sessions->items && sessions->queries && sessions->next_slots)
        return FL_OK;
    return FL_NO_MEMORY(error);
}

void fl_sessions_free(fl_sessions *sessions) {
    free(sessions->starts);
    free(sessions->lengths);
    free(sessions->items);
    free(sessions->queries);
    free(sessions->next_slots);
}

fl_status fl_sessions_check(const fl_batch *batch, bool predicting, int64_t max_clicks, int64_t classes,
                            fl_error *error) {
    if (!batch->lengths || !batch->items)
        return FL_REJECT(error, "the model takes sessions, and the batch has none");
    int64_t clicks = 0;
    for (int64_t i = 0; i < batch->size; i++) {
        if (batch->lengths[i] < (predicting ? 1 : 2))
            return FL_REJECT(error, "a session needs at least %s, not %" PRId32,
                             predicting ? "1 click" : "2 clicks", batch->lengths[i]);
        clicks += batch->lengths[i];
    }
    if (clicks > max_clicks)
        return FL_REJECT(error, "a batch must have at most %" PRId64 " clicks, not %" PRId64, max_clicks,
                         clicks);
    for (int64_t i = 0; i < clicks; i++)
        if (batch->items[i] < FL_UNKNOWN_ITEM || batch->items[i] >= classes)
            return FL_REJECT(error, "item %" PRId32 " is outside the model's items, 0 to %" PRId64,
                             batch->items[i], classes - 1);
    return FL_OK;
}

/* A counting sort: leaves in next_slots[n] how many sessions have more than n rows, which is both the first
 * slot for a session of n rows and the width of step n. */
static void count_steps(fl_sessions *sessions, const fl_batch *batch, int32_t left_out) {
    int32_t *longer = sessions->next_slots;
    sessions->steps = 0;
    for (int64_t i = 0; i < batch->size; i++)
        sessions->steps = FL_MAX(sessions->steps, batch->lengths[i] - left_out);
    memset(longer, 0, (size_t)(sessions->steps + 1) * sizeof *longer);
    for (int64_t i = 0; i < batch->size; i++)
        longer[batch->lengths[i] - left_out - 1]++;
    for (int64_t step = sessions->steps; step-- > 0;)
        longer[step] += longer[step + 1];
    for (int64_t step = 0; step < sessions->steps; step++)
        sessions->starts[step + 1] = sessions->starts[step] + longer[step];
    sessions->rows = sessions->starts[sessions->steps];
}

void fl_sessions_pack(fl_sessions *sessions, const fl_batch *batch, bool predicting) {
    const int32_t left_out = predicting ? 0 : 1;
    count_steps(sessions, batch, left_out);
    sessions->count = batch->size;
    sessions->query_count = sessions->unknown_targets = 0;
    const int32_t *clicks = batch->items;
    for (int64_t i = 0; i < batch->size; clicks += batch->lengths[i++]) {
        const int32_t length = batch->lengths[i] - left_out, slot = sessions->next_slots[length]++;
        sessions->lengths[slot] = length;
        for (int32_t step = 0; step < length; step++) {
            const fl_query query = {sessions->starts[step] + slot,
                                    predicting ? FL_UNKNOWN_ITEM : clicks[step + 1]};
            sessions->items[query.row] = clicks[step];
            if (predicting ? step + 1 == length : query.target != FL_UNKNOWN_ITEM)
                sessions->queries[sessions->query_count++] = query;
            else if (!predicting)
                sessions->unknown_targets++;
        }
    }
}
