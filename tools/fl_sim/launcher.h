/* A job's processes on this host: processes.c starts them, and launcher.c watches them until all have ended.
 */
#ifndef FL_TOOLS_SIM_LAUNCHER_H
#define FL_TOOLS_SIM_LAUNCHER_H

#include "job/job.h"
#include "tools/fl_sim/children.h"

enum { CONFIG_LOCK, RESERVED_PORT, SIGNALS, LOG_READ, LOG_WRITE, LOG_FILE, DESCRIPTORS };

typedef struct {
    const fl_job *job;
    const char *const *script;
    fl_path folder, config;
    int descriptors[DESCRIPTORS];
    fl_child *children;
    size_t count, running;
    int64_t trainers_left;
    char line[2048]; /* of the scheduler's log, so far */
    size_t line_size;
    bool complete;   /* all rounds are done */
    double join_by;  /* for the scripts */
    int next_signal; /* for the children that remain at `deadline` */
    double deadline;
    fl_status status;
    fl_error *error;
    fl_error epilogue; /* why a script failed after the job was complete, if one did */
} fl_launcher;

void fl_launcher_close(fl_launcher *self, int which);

/* Stops the children. The first failure is the one reported. */
void fl_launcher_fail(fl_launcher *self, fl_status status, const fl_error *why);

void fl_launcher_supervise(fl_launcher *self);

#endif
