#include "tools/fl_jobgen/privacy_plan.h"

#include "base/log.h"
#include "nn/private.h"
#include "privacy/plan.h"

#include <inttypes.h>
#include <string.h>

fl_status fl_job_check_privacy(const fl_job *job, const fl_graph *graph, fl_error *error) {
    const fl_recipe *recipe = &job->recipe;
    if (!fl_recipe_protects(recipe, FL_LEVEL_ANY))
        return FL_OK;
    if (fl_recipe_protects(recipe, FL_LEVEL_SAMPLE) && fl_private_check(graph, error) != FL_OK) {
        fl_error_prefix(error, "privacy.dp.level sample cannot protect this model");
        return fl_recipe_blame(recipe, "privacy.dp.level", error);
    }
    FL_TRY(fl_privacy_check_scaling(job, error));
    fl_privacy_plan plan;
    return fl_privacy_plan_make(recipe, 1, &plan, error);
}

static void announce_trainer_level(const fl_recipe *recipe) {
    fl_privacy_plan plan;
    fl_error ignored; /* the job has been checked */
    fl_privacy_plan_make(recipe, 0, &plan, &ignored);
    plan.turn.steps = (double)recipe->rounds;
    fl_log("privacy for each trainer: noise %g, clip %g; %" PRId64 " rounds spend epsilon %.4g at delta %g%s",
           plan.turn.noise, plan.clip, recipe->rounds, fl_epsilon(&plan.turn, 1, plan.delta), plan.delta,
           plan.turn.rate == 1 && recipe->federation.per_round < recipe->federation.trainers
               ? ", with no credit for sampling, since secure aggregation shows a cohort to its members"
               : "");
    if (plan.delta * (double)recipe->federation.trainers >= 1)
        fl_log("warning: privacy.dp.delta is not below one over the number of trainers, so it would allow "
               "giving some away");
}

void fl_job_announce_privacy(const fl_job *job) {
    const fl_recipe *recipe = &job->recipe;
    const fl_recipe_dp *dp = &recipe->privacy.dp;
    if (!dp->level)
        return;
    if (fl_recipe_protects(recipe, FL_LEVEL_TRAINER))
        announce_trainer_level(recipe);
    else
        fl_log("privacy for each sample: %s %g at each trainer, delta %g, clip %g; shard sizes are public",
               dp->epsilon > 0 ? "epsilon" : "noise", dp->epsilon > 0 ? dp->epsilon : dp->noise, dp->delta,
               dp->clip);
    if (dp->epsilon == 0 && dp->max_epsilon == 0)
        fl_log("note: there is no budget, so more rounds spend more; privacy.dp.max_epsilon sets one");
    if (recipe->evaluate.every > 0)
        fl_log(dp->test_metrics
                   ? "note: test metrics leave the sites without noise"
                   : "note: no test metrics leave the sites; privacy.dp.test_metrics allows them");
    if (json_object_get(job->facts, "data.vocabulary"))
        fl_log("note: the vocabulary is public; one that was made from the data shows what occurs in it");
}
