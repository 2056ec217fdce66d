/* Checks privacy.secure_aggregation against the rest of the recipe. */
#include "job/recipe_keys.h"

#include <inttypes.h>

#define BLAME(recipe, key, error, ...) (fl_error_set(error, __VA_ARGS__), fl_recipe_blame(recipe, key, error))

/* What needs more of an update than its part in a sum, or lets a hub make the sum one update. */
static const struct {
    const char *key, *choices, *reason;
} pairings[] = {
    {"strategy.name", "median, trimmed_mean, krum",
     "a robust aggregator compares the updates, and servers see only their sum"},
    {"strategy.compression", "topk",
     "the places of a sparse update would show, and masks cancel only if all send the same places"},
    {"local.schedule.unit", "step",
     "the scheduler counts each trainer's steps, so it could take every learning rate but one to 0, and the "
     "sum would be that trainer's update; count by round"},
};

fl_status fl_recipe_check_pairings(const fl_recipe *recipe, fl_error *error) {
    for (size_t i = 0; recipe->privacy.secure_aggregation && i < FL_COUNT(pairings); i++) {
        const char *key = pairings[i].key;
        const char *choice = json_string_value(json_object_get(recipe->values, key));
        if (choice && fl_choices_hold(pairings[i].choices, choice))
            return BLAME(recipe, key, error, "%s %s cannot combine with privacy.secure_aggregation: %s", key,
                         choice, pairings[i].reason);
    }
    return FL_OK;
}

fl_status fl_recipe_check_masked_cohort(const fl_recipe *recipe, fl_error *error) {
    static const char key[] = "privacy.secure_aggregation";
    int64_t cohort = recipe->federation.per_round;
    if (!recipe->privacy.secure_aggregation)
        return FL_OK;
    if (cohort > FL_MAX_MASKED_COHORT)
        return BLAME(recipe, key, error,
                     "%s takes cohorts of up to %d trainers, but a round has %" PRId64
                     "; lower federation.per_round",
                     key, FL_MAX_MASKED_COHORT, cohort);
    if (cohort < 2)
        return BLAME(recipe, key, error,
                     "%s needs at least 2 trainers in a round: the sum of one update is that update", key);
    if (recipe->federation.min_per_round < 2)
        return BLAME(
            recipe, "federation.min_per_round", error,
            "federation.min_per_round must be at least 2 with %s: the sum of one update is that update", key);
    return FL_OK;
}
