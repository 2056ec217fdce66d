/* The libuv loop under a driver of state machines: one timer, the stop signals, and the lanes' threads. */
#ifndef FL_NET_LOOP_H
#define FL_NET_LOOP_H

#include "net/machine.h"

#include <uv.h>

typedef struct fl_loop fl_loop;

typedef struct {
    int threads[FL_LANES];
    void *context;
    void (*on_timer)(void *context);
    void (*on_done)(void *context, fl_task *task);
    void (*on_nudge)(void *context);
    bool is_guest; /* in somebody else's program */
} fl_loop_settings;

/* Unless it is a guest, this also readies the process: it raises the descriptor limit, ignores SIGPIPE,
 * catches the stop signals and tunes the allocator. */
fl_status fl_loop_new(const fl_loop_settings *settings, fl_loop **loop, fl_error *error);

/* Cancels the tasks and waits for those that are running. Other handles must have been closed. Accepts NULL.
 */
void fl_loop_free(fl_loop *loop);

uv_loop_t *fl_loop_uv(fl_loop *loop);
void fl_loop_submit(fl_loop *loop, fl_task *task);

/* Has `on_nudge` called soon. Any thread may call this. */
void fl_loop_nudge(fl_loop *loop);

/* Sets the one timer. */
void fl_loop_wake_at(fl_loop *loop, double time);

/* Runs until fl_loop_stop, or fails when SIGINT or SIGTERM comes. */
fl_status fl_loop_run(fl_loop *loop, fl_error *error);
void fl_loop_stop(fl_loop *loop);

/* Seconds on the machines' clock. */
double fl_now(void);

/* The Unix time at which that clock read 0. */
double fl_epoch(void);

/* A number for a machine that starts now. */
uint64_t fl_new_incarnation(void);

/* Sets the error of a run that a signal stopped, and recognises it. */
fl_status fl_stopped_by(int signal_number, fl_error *error);
bool fl_was_stopped(const fl_error *error);

#endif
