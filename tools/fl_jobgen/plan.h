/* From a recipe to a job: the model's card, its tensors and its starting weights. */
#ifndef FL_TOOLS_JOBGEN_PLAN_H
#define FL_TOOLS_JOBGEN_PLAN_H

#include "job/job.h"

/* Opens the recipe and applies the --set assignments. Free the job whatever the result. */
fl_status fl_job_read(fl_job *job, const char *source, fl_words assignments, fl_error *error);

/* Resolves the recipe and completes the job. `weights`, unless NULL, receives the starting weights, which the
 * caller frees whatever the result. */
fl_status fl_job_plan(fl_job *job, bool simulated, float **weights, fl_error *error);

#endif
