/* All that lets people watch a scheduler: its HTTP port, report.html and TensorBoard's file. This is a shell,
 * so it logs. Once started it never fails the job: what it cannot write, it warns of. */
#ifndef FL_SCHEDULER_WATCH_WATCH_H
#define FL_SCHEDULER_WATCH_WATCH_H

#include "net/loop.h"
#include "scheduler/job_dir.h"

typedef struct fl_watch fl_watch;

/* Call it once job_dir has begun, and before the loop runs. `address` may be off. The job is borrowed for the
 * watch's life, and the rest until fl_watch_end. Both of the others must follow, whatever the result. */
fl_status fl_watch_start(fl_job_dir *dir, const fl_machine *scheduler, fl_loop *loop, fl_address address,
                         fl_watch **watch, fl_error *error);

/* Shows how the run ended, and writes report.html. Call it after the loop is freed. Accepts NULL. */
void fl_watch_end(fl_watch *watch, fl_status status, const fl_error *outcome);

/* If a page is open, this waits up to a second and a half, so that it hears of the end. Accepts NULL. */
void fl_watch_free(fl_watch *watch);

#endif
