#include "privacy/plan.h"

#include "job/scaling.h"
#include "privacy/updates.h"

#include <math.h>

/* Under secure aggregation a cohort's members know one another, and a small cohort is refused. */
bool fl_privacy_samples_trainers(const fl_recipe *recipe) {
    return fl_recipe_protects(recipe, FL_LEVEL_TRAINER) &&
           !json_is_true(json_object_get(recipe->values, "privacy.secure_aggregation"));
}

fl_status fl_privacy_check_scaling(const fl_job *job, fl_error *error) {
    if (!fl_recipe_protects(&job->recipe, FL_LEVEL_ANY) || !fl_job_pools_scaling(job))
        return FL_OK;
    fl_error_set(error, "privacy.dp cannot be used with pooled scaling, for which each site gives out its "
                        "columns' means and variances without noise; set data.scaling to none, or give each "
                        "column a public mean and std in data.columns");
    return fl_recipe_blame(&job->recipe, "privacy.dp.level", error);
}

static double share_of_trainers(const fl_recipe *recipe) {
    return (double)recipe->federation.per_round / (double)recipe->federation.trainers;
}

/* The rounds that a trainer is drawn for: their mean, and three deviations. */
static double count_turns(const fl_recipe *recipe) {
    double share = share_of_trainers(recipe);
    double mean = share * (double)recipe->rounds;
    return fmin(ceil(mean + 3 * sqrt(mean * (1 - share))), (double)recipe->rounds);
}

static fl_spending local_training(const fl_recipe *recipe, uint64_t samples) {
    if (samples == 0)
        return (fl_spending){0};
    double batch = (double)recipe->local.batch_size;
    double steps = recipe->local.steps >= 0 ? (double)recipe->local.steps
                                            : (double)recipe->local.epochs * ceil((double)samples / batch);
    return (fl_spending){.rate = fmin(batch / (double)samples, 1), .steps = steps};
}

fl_status fl_privacy_plan_make(const fl_recipe *recipe, uint64_t samples, fl_privacy_plan *plan,
                               fl_error *error) {
    const fl_recipe_dp *given = &recipe->privacy.dp;
    *plan = (fl_privacy_plan){.clip = given->clip,
                              .delta = given->delta,
                              .budget = given->epsilon > 0       ? given->epsilon
                                        : given->max_epsilon > 0 ? given->max_epsilon
                                                                 : INFINITY};
    double turns = (double)recipe->rounds;
    if (fl_recipe_protects(recipe, FL_LEVEL_SAMPLE)) {
        plan->turn = local_training(recipe, samples);
        turns = count_turns(recipe);
    } else {
        plan->turn.rate = fl_privacy_samples_trainers(recipe) ? share_of_trainers(recipe) : 1;
        plan->turn.steps = 1;
    }
    plan->turn.noise = given->noise > 0 ? given->noise
                                        : fl_noise_for(plan->turn.rate, turns * plan->turn.steps,
                                                       given->epsilon, given->delta);
    if (isnan(plan->turn.noise)) {
        fl_error_set(error, "no noise gives epsilon %g at delta %g; raise one of them", given->epsilon,
                     given->delta);
        return fl_recipe_blame(recipe, "privacy.dp.epsilon", error);
    }
    double deviation = plan->turn.noise * plan->clip / (double)recipe->federation.per_round;
    if (fl_recipe_protects(recipe, FL_LEVEL_TRAINER) && deviation > FL_MAX_DEVIATION) {
        fl_error_set(error, "each weight would get noise of %g, past the limit of %d; lower privacy.dp.clip",
                     deviation, FL_MAX_DEVIATION);
        return fl_recipe_blame(recipe, "privacy.dp.clip", error);
    }
    return FL_OK;
}
