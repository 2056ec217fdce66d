/* A batch of sessions in the order that a recurrence wants: a row for each click that is an input, and no
 * padding. Sessions take slots, the longest first and equals in the batch's order. The rows of the first step
 * come first, slot by slot, then those of the second, and so on, as in PyTorch's PackedSequence. */
#ifndef FL_NN_SESSIONS_H
#define FL_NN_SESSIONS_H

#include "base/batch.h"
#include "base/error.h"

#include <stdbool.h>

/* A row whose scores are wanted. */
typedef struct {
    int32_t row;
    int32_t target; /* FL_UNKNOWN_ITEM when predicting */
} fl_query;

typedef struct {
    int64_t count, steps, rows;
    int32_t *starts;  /* steps + 1: each step's first row, then `rows` */
    int32_t *lengths; /* count: the rows of each slot */
    int32_t *items;   /* rows */

    /* In the batch's order: each known target, or when predicting each session's last row. */
    fl_query *queries;
    int64_t query_count, unknown_targets;

    int32_t *next_slots; /* working memory: by length */
} fl_sessions;

/* The sessions that have not ended before this step. They hold the first slots. */
static inline int64_t fl_sessions_width(const fl_sessions *sessions, int64_t step) {
    return sessions->starts[step + 1] - sessions->starts[step];
}

/* Makes room for any batch of so many clicks. Free it after a failure too. */
fl_status fl_sessions_reserve(fl_sessions *sessions, int64_t max_clicks, fl_error *error);
void fl_sessions_free(fl_sessions *sessions);

/* Refuses a session that is too short, more than `max_clicks` clicks, or an item outside the classes. */
fl_status fl_sessions_check(const fl_batch *batch, bool predicting, int64_t max_clicks, int64_t classes,
                            fl_error *error);

/* Takes a checked batch. A session's last click is an input only when predicting. */
void fl_sessions_pack(fl_sessions *sessions, const fl_batch *batch, bool predicting);

#endif
