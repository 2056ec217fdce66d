/* The scheduler's present state, as watchers see it. Its size is bounded whatever the job's. */
#ifndef FL_SCHEDULER_VIEW_H
#define FL_SCHEDULER_VIEW_H

#include "base/json.h"
#include "net/sight.h"
#include "scheduler/journal.h"

/* Why a trainer that was already away is dropped. */
#define FL_NOT_CONNECTED "not connected"

enum { FL_VIEW_TRAINERS = 2000, FL_MAX_DEVICES = 16, FL_DEVICE_BYTES = 80 };

typedef enum {
    FL_SEEN_DOWNLOADING,
    FL_SEEN_TRAINING,
    FL_SEEN_EVALUATING,
    FL_SEEN_UPLOADING,
    FL_SEEN_SAVING,
    FL_SEEN_QUEUED,
    FL_SEEN_DONE,
    FL_SEEN_IDLE,
    FL_SEEN_EMPTY,
    FL_SEEN_SILENT, /* it has missed heartbeats, and is not yet given up */
    FL_SEEN_DROPPED,
    FL_SEEN_LOST,
    FL_SEEN_ABSENT, /* this scheduler has never heard from it */
    FL_SEEN_REFUSED,
    FL_SEEN_STATES
} fl_trainer_state;

extern const char *const fl_trainer_state_names[FL_SEEN_STATES];

typedef struct {
    fl_account account;
    fl_trainer_state state;
    float since; /* seconds in that state, or NaN */
    bool awaited;
} fl_trainer_view;

/* Times are seconds from now, or up to now; NaN where there is none. */
typedef struct {
    fl_bytes bytes;
    bool in_round, is_virtual;
    bool is_secret; /* cohorts are, so it holds nothing of seats or accounts */
    double epsilon; /* NaN in a job without privacy.dp */
    int64_t finished_round, durable_round;
    double round_seconds, phase_seconds, starts_in, gives_up_in;
    size_t cohort, done, dropped; /* in this phase; the first is less the last */
    size_t servers_present;
    char awaited[300]; /* whom the job cannot go on without */
    char devices[FL_MAX_DEVICES][FL_DEVICE_BYTES];
    size_t trainers_in[FL_SEEN_STATES];
    size_t trainer_count; /* all of them, or those that were last at work */
    fl_trainer_view trainers[];
} fl_view;

/* Its state is restoring, joining, training, unmasking, aggregating, evaluating, saving or closing. Its
 * `more` holds an fl_view, unless memory ran out. */
fl_sight fl_scheduler_look(const fl_machine *machine, double now);

/* Which of a round's test figures is kept as each trainer's score: the first that is not the loss, if any. */
const char *fl_leading_figure(const json_t *figures);

#endif
