/* What a recipe's privacy.dp means for one role. Each role works it out from its own folder. */
#ifndef FL_PRIVACY_PLAN_H
#define FL_PRIVACY_PLAN_H

#include "job/job.h"
#include "privacy/accountant.h"

typedef struct {
    fl_spending turn; /* of one local training at the sample level, and of one round at the trainer level */
    double clip, delta;
    double budget; /* the most epsilon; it may be infinite */
} fl_privacy_plan;

/* `samples` is the size of the trainer's shard, which only the sample level uses. */
fl_status fl_privacy_plan_make(const fl_recipe *recipe, uint64_t samples, fl_privacy_plan *plan,
                               fl_error *error);

/* Refuses a job under privacy.dp whose inputs are scaled by figures from the sites' data. */
fl_status fl_privacy_check_scaling(const fl_job *job, fl_error *error);

/* Whether cohorts are Poisson samples, whose secrecy the accounting rests on. */
bool fl_privacy_samples_trainers(const fl_recipe *recipe);

#endif
