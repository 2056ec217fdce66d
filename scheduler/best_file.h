/* best.safetensors. The state folder has a file for each round that was the best when it ended and that the
 * job may still return to; the one in job_dir is the best committed round's. */
#ifndef FL_SCHEDULER_BEST_FILE_H
#define FL_SCHEDULER_BEST_FILE_H

#include "scheduler/scheduler.h"

/* An fl_job_dir's `write_best` and `settle_best`. */
fl_status fl_best_file_write(fl_results *results, int64_t round, const float *weights, fl_error *error);
fl_status fl_best_file_settle(fl_results *results, fl_best_rounds rounds, fl_error *error);

#endif
