/* Keeps two processes, and two jobs, out of one folder. */
#ifndef FL_JOB_CLAIM_H
#define FL_JOB_CLAIM_H

#include "job/job.h"

/* Fails, listing the keys that differ, if the folder holds another job's results. Changes nothing. A folder
 * that another job used but left no results in is free. */
fl_status fl_claim_check(const fl_job *job, const char *folder, fl_error *error);

/* Makes the folder, locks it, checks it as above, and records the job in its job.json. The lock lasts until
 * `*lock` is closed. */
fl_status fl_claim(const fl_job *job, const char *folder, int *lock, fl_error *error);

#endif
