/* Checks privacy.dp against the rest of the recipe. What the model's layers forbid is checked once it is
 * built. */
#include "job/recipe_keys.h"

#include <string.h>

bool fl_recipe_protects(const fl_recipe *recipe, fl_privacy_level level) {
    const char *given = recipe->privacy.dp.level;
    return given && (level == FL_LEVEL_ANY || (level == FL_LEVEL_SAMPLE) == (strcmp(given, "sample") == 0));
}

bool fl_recipe_evaluates(const fl_recipe *recipe) {
    return recipe->evaluate.every > 0 && (!recipe->privacy.dp.level || recipe->privacy.dp.test_metrics);
}

static bool is_given(const fl_recipe *recipe, const char *name) {
    return !fl_key_is_default(fl_key_find(name), json_object_get(recipe->values, name));
}

/* Of epsilon and noise, one from --set replaces one from the file. */
static fl_status choose_amount(fl_recipe *recipe, fl_error *error) {
    static const char epsilon[] = "privacy.dp.epsilon";
    static const char noise[] = "privacy.dp.noise";
    const fl_recipe_dp *dp = &recipe->privacy.dp;
    if (dp->epsilon > 0 && dp->noise > 0) {
        if (fl_recipe_is_overridden(recipe, epsilon) == fl_recipe_is_overridden(recipe, noise))
            return BLAME(recipe, noise, error,
                         "give privacy.dp.epsilon or privacy.dp.noise, not both; max_epsilon sets a budget "
                         "for a given noise");
        const char *replaced = fl_recipe_is_overridden(recipe, epsilon) ? noise : epsilon;
        if (json_object_set_new(recipe->values, replaced, json_null()) != 0)
            return FL_NO_MEMORY(error);
        fl_key_store(fl_key_find(replaced), json_null(), recipe);
    }
    if (dp->epsilon == 0 && dp->noise == 0)
        return BLAME(recipe, "privacy.dp.level", error,
                     "privacy.dp needs epsilon, from which the noise is derived, or noise");
    if (dp->epsilon > 0 && dp->max_epsilon > 0)
        return BLAME(
            recipe, "privacy.dp.max_epsilon", error,
            "privacy.dp.max_epsilon has no effect beside epsilon, which is the budget; it is for noise");
    return FL_OK;
}

static fl_status check_trainer_level(const fl_recipe *recipe, fl_error *error) {
    static const char *const refused[][2] = {
        {"federation.max_weight", "every update weighs the same"},
        {"federation.max_update_norm", "privacy.dp.clip bounds each update"},
        {"evaluate.trainers", "scores from the cohort alone would show who was in it"}};
    for (size_t i = 0; i < FL_COUNT(refused); i++)
        if (is_given(recipe, refused[i][0]))
            return BLAME(recipe, refused[i][0], error, "%s cannot be set with privacy.dp.level trainer: %s",
                         refused[i][0], refused[i][1]);
    return FL_OK;
}

fl_status fl_recipe_resolve_privacy(fl_recipe *recipe, fl_error *error) {
    if (!recipe->privacy.dp.level) {
        for (const fl_key *key = fl_keys; key < fl_keys + fl_key_count; key++)
            if (fl_starts_with(key->name, "privacy.dp.") && is_given(recipe, key->name))
                return BLAME(recipe, key->name, error,
                             "privacy.dp.level is missing; say what is protected: sample or trainer");
        return FL_OK;
    }
    FL_TRY(choose_amount(recipe, error));
    if (fl_recipe_protects(recipe, FL_LEVEL_TRAINER))
        return check_trainer_level(recipe, error);
    if (fl_recipe_is_external(recipe))
        return BLAME(recipe, "privacy.dp.level", error,
                     "privacy.dp.level sample cannot protect an external model, whose gradients we do not "
                     "see; use level trainer");
    return FL_OK;
}
