/* Checks `strategy` against the rest of the recipe. Its derived defaults go in the view alone,
 * so that a resolved recipe can be run again with another strategy. */
#include "job/recipe_keys.h"

#include <inttypes.h>

bool fl_recipe_follows(const fl_recipe *recipe, const char *names) {
    return fl_choices_hold(names, recipe->strategy.name);
}

bool fl_recipe_sends_statistics_whole(const fl_recipe *recipe) {
    return fl_recipe_follows(recipe, "fedbuff");
}

int64_t fl_recipe_cohort(const fl_recipe *recipe) {
    return recipe->federation.per_round + recipe->federation.over_select;
}

static bool is_null(const fl_recipe *recipe, const char *key) {
    return json_is_null(json_object_get(recipe->values, key));
}

static fl_status resolve_krum(fl_recipe *recipe, fl_error *error) {
    fl_recipe_strategy *krum = &recipe->strategy;
    int64_t cohort = recipe->federation.per_round;
    if (is_null(recipe, "strategy.byzantine"))
        krum->byzantine = FL_MAX((cohort - 3) / 2, 1);
    if (krum->byzantine > 1 && cohort < 2 * krum->byzantine + 3)
        return BLAME(recipe, "strategy.byzantine", error,
                     "krum needs %" PRId64 " trainers in a round to withstand %" PRId64
                     " bad ones (strategy.byzantine), but a round has %" PRId64,
                     2 * krum->byzantine + 3, krum->byzantine, cohort);
    if (krum->keep > cohort - krum->byzantine)
        return BLAME(recipe, "strategy.keep", error,
                     "strategy.keep is %" PRId64 ", but only %" PRId64
                     " of a round's updates are sure to be good; lower it, or strategy.byzantine",
                     krum->keep, cohort - krum->byzantine);
    return FL_OK;
}

static fl_status check_robust(const fl_recipe *recipe, fl_error *error) {
    int64_t cohort = recipe->federation.per_round;
    if (fl_recipe_cohort(recipe) > FL_MAX_ROBUST_COHORT)
        return BLAME(recipe, "strategy.name", error,
                     "%s holds all of a round's updates, and takes up to %d; lower federation.per_round",
                     recipe->strategy.name, FL_MAX_ROBUST_COHORT);
    if (cohort < FL_MIN_ROBUST_COHORT)
        return BLAME(recipe, "strategy.name", error,
                     "%s needs at least %d trainers in a round, to tell which differs", recipe->strategy.name,
                     FL_MIN_ROBUST_COHORT);
    return FL_OK;
}

fl_status fl_recipe_resolve_strategy(fl_recipe *recipe, fl_error *error) {
    fl_recipe_strategy *strategy = &recipe->strategy;
    int64_t cohort = recipe->federation.per_round;
    if (fl_recipe_cohort(recipe) > recipe->federation.trainers)
        return BLAME(recipe, "federation.over_select", error,
                     "federation.per_round and over_select come to %" PRId64 ", but there are only %" PRId64
                     " trainers; set per_round to the updates that a round is to have",
                     fl_recipe_cohort(recipe), recipe->federation.trainers);
    if (is_null(recipe, "strategy.server_lr"))
        strategy->server_lr = fl_recipe_follows(recipe, "fedadam, fedyogi") ? 0.01 : 1;
    if (is_null(recipe, "strategy.buffer"))
        strategy->buffer = (cohort + 1) / 2;
    if (strategy->buffer > cohort)
        return BLAME(recipe, "strategy.buffer", error,
                     "strategy.buffer is %" PRId64 ", but only %" PRId64
                     " trainers work at once (federation.per_round)",
                     strategy->buffer, cohort);
    if (fl_recipe_follows(recipe, FL_ROBUST_STRATEGIES))
        FL_TRY(check_robust(recipe, error));
    return fl_recipe_follows(recipe, "krum") ? resolve_krum(recipe, error) : FL_OK;
}
