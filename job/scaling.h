/* Scaling that is pooled over the sites before round 1. A job's card asks for it with "scaling": "pooled" in
 * entries of preprocessing.columns. Moments and scales are listed in the order of those entries. */
#ifndef FL_JOB_SCALING_H
#define FL_JOB_SCALING_H

#include "base/moments.h"
#include "job/job.h"

size_t fl_job_pooled_columns(const fl_job *job);

/* Whether each site gives the scheduler the count, mean and variance of some columns, as they are. */
static inline bool fl_job_pools_scaling(const fl_job *job) {
    return fl_job_pooled_columns(job) > 0;
}

/* The card of a saved model, in which those entries have `mean` and `std` instead. NULL if out of memory. */
json_t *fl_job_scaled_card(const fl_job *job, const fl_scale *scales);

#endif
