/* What a job must know of its data, from the recipe and from the schema beside the shards. */
#ifndef FL_TOOLS_JOBGEN_DATA_PLAN_H
#define FL_TOOLS_JOBGEN_DATA_PLAN_H

#include "datasets/dataset.h"
#include "job/job.h"

/* Finds the shape of the data that the job's model takes, and makes the job's facts from it. Only a simulated
 * job that has no vocabulary or class names reads any data. The caller frees the shape whatever the result.
 */
fl_status fl_job_plan_data(fl_job *job, bool simulated, fl_data_shape *shape, fl_error *error);

/* Adds a fact that stands for these bytes. */
fl_status fl_job_add_digest(fl_job *job, const char *key, const void *bytes, size_t size, fl_error *error);

#endif
