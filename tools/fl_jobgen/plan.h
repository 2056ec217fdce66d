/* From a recipe to a job: the model's card, its tensors and its starting weights. */
#ifndef FL_TOOLS_JOBGEN_PLAN_H
#define FL_TOOLS_JOBGEN_PLAN_H

#include "tools/fl_jobgen/start.h"

/* Opens the recipe, applies the --set assignments, and puts a .dlmdl file's settings beneath both. Free the
 * job whatever the result. */
fl_status fl_job_read(fl_job *job, const char *source, fl_words assignments, fl_error *error);

/* Resolves the recipe and completes the job. `start`, unless NULL, comes zeroed and receives the starting
 * values; the caller frees it whatever the result. */
fl_status fl_job_plan(fl_job *job, bool simulated, fl_start *start, fl_error *error);

#endif
