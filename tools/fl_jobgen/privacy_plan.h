/* What privacy.dp demands of a job's model and data, and what its owner should be told. */
#ifndef FL_TOOLS_FL_JOBGEN_PRIVACY_PLAN_H
#define FL_TOOLS_FL_JOBGEN_PRIVACY_PLAN_H

#include "job/job.h"
#include "nn/model.h"

/* Refuses what would void the guarantee. `graph` is NULL for an external model. */
fl_status fl_job_check_privacy(const fl_job *job, const fl_graph *graph, fl_error *error);

/* Logs the guarantee, and what of this job lies outside it. */
void fl_job_announce_privacy(const fl_job *job);

#endif
