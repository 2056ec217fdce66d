/* Checks privacy.secure_aggregation against the rest of the recipe. */
#include "job/recipe_keys.h"

#include <inttypes.h>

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
