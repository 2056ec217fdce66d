/* TensorBoard's event file: a record for each round, with a scalar for each figure. */
#ifndef FL_SCHEDULER_WATCH_EVENTS_H
#define FL_SCHEDULER_WATCH_EVENTS_H

#include "base/file.h"
#include "scheduler/watch/chronicle.h"

/* The same rounds always give the same bytes. So after a restart the file is checked against them, and only
 * what it lacks is written: a TensorBoard that is reading it carries on, and sees each round once. */
typedef struct {
    fl_path path;
    int descriptor; /* -1 until it is opened */
    int64_t size;   /* of what is known to be right */
    int64_t held;   /* the file's size */
    fl_text pending;
} fl_events;

/* Opens the file in `folder`, which it makes, and starts from its first byte. `begun_at` is Unix time. Set
 * `descriptor` to -1 before the first call. */
fl_status fl_events_start(fl_events *events, const char *folder, double begun_at, fl_error *error);
fl_status fl_events_add(fl_events *events, const fl_round_readings *round, fl_error *error);

/* Writes what is pending, and cuts off whatever else the file holds. */
fl_status fl_events_flush(fl_events *events, fl_error *error);
void fl_events_close(fl_events *events);

#endif
