/* What the scheduler keeps on disk: the journal in its state folder, and the results in job_dir. */
#ifndef FL_SCHEDULER_JOB_DIR_H
#define FL_SCHEDULER_JOB_DIR_H

#include "scheduler/scheduler.h"

/* Valid when zeroed. */
typedef struct {
    fl_results results;
    const fl_job *job;
    fl_path folder, state, metrics, model;
    bool locked, begun;
    int lock;
    fl_journal *journal;
    fl_folder_store store; /* the state folder */
    /* Optional. Called on the thread that has the journal, after that has gained rounds or been rewound. */
    void (*on_rounds)(void *watcher, bool rewound);
    void *watcher;
} fl_job_dir;

/* Fails if running the job would overwrite what is not its own. Changes nothing. */
fl_status fl_job_dir_check(const fl_job *job, fl_error *error);

/* Locks job_dir and checks that it is this job's, then opens the journal in `state`, which the caller has
 * claimed. Close it whatever the result. */
fl_status fl_job_dir_open(fl_job_dir *dir, const fl_job *job, const char *state, uint64_t incarnation,
                          fl_error *error);

/* Writes recipe.yaml, and summary.json with the status "running". */
fl_status fl_job_dir_begin(fl_job_dir *dir, fl_error *error);

/* If the job began, writes summary.json for how it ended. Returns `status`, unless that is FL_OK and this
 * fails. */
fl_status fl_job_dir_close(fl_job_dir *dir, fl_status status, bool stopped, fl_error *error);

/* Prints the last figures and the model's path on stdout; or summary.json as one line. */
fl_status fl_job_dir_print(const fl_job *job, bool as_json, fl_error *error);

#endif
