/* Checks `stop` against the rest of the recipe, and works out which figure it means. */
#include "job/recipe_keys.h"

#include <math.h>
#include <string.h>

#define HIGHER "accuracy, top_k_accuracy, auc, recall_at_20, mrr_at_20, map, map_50"
#define LOWER "loss, perplexity, rmse, mae"

static bool is_given(const fl_recipe *recipe, const char *key) {
    return !fl_key_is_default(fl_key_find(key), json_object_get(recipe->values, key));
}

/* Without a prefix, it is the validation figure if there is one. */
static void split_metric(fl_recipe *recipe) {
    static const char *const splits[] = {"train", "validation", "test"};
    const char *metric = recipe->stop.figure = recipe->stop.metric;
    recipe->stop.split = recipe->data.validation > 0 ? "validation" : "test";
    for (size_t i = 0; metric && i < FL_COUNT(splits); i++) {
        if (fl_starts_with(metric, splits[i]) && metric[strlen(splits[i])] == '.') {
            recipe->stop.split = splits[i];
            recipe->stop.figure = metric + strlen(splits[i]) + 1;
        }
    }
}

static fl_status choose_sign(fl_recipe *recipe, fl_error *error) {
    const char *figure = recipe->stop.figure;
    bool higher = fl_choices_hold(HIGHER, figure);
    bool known = higher || fl_choices_hold(LOWER, figure);
    if (!known && !fl_recipe_is_external(recipe))
        return BLAME(recipe, "stop.metric", error,
                     "stop.metric must be one of " HIGHER ", " LOWER ", not '%.60s'", figure);
    if (!known && !is_given(recipe, "stop.mode"))
        return BLAME(recipe, "stop.metric", error,
                     "we cannot tell whether a higher '%.60s' is better; set stop.mode to max or min",
                     figure);
    higher = is_given(recipe, "stop.mode") ? strcmp(recipe->stop.mode, "max") == 0 : higher;
    recipe->stop.sign = higher ? 1 : -1;
    if (fl_choices_hold(HIGHER, figure) && !fl_recipe_is_external(recipe) && recipe->stop.target > 1)
        return BLAME(recipe, "stop.target", error, "stop.target is %g, but %s is a fraction, from 0 to 1",
                     recipe->stop.target, figure);
    return FL_OK;
}

fl_status fl_recipe_resolve_stop(fl_recipe *recipe, fl_error *error) {
    static const char *const needs[][2] = {
        {"stop.target", "stop.metric"}, {"stop.mode", "stop.metric"}, {"stop.min_delta", "stop.patience"}};
    for (size_t i = 0; i < FL_COUNT(needs); i++)
        if (is_given(recipe, needs[i][0]) && !is_given(recipe, needs[i][1]))
            return BLAME(recipe, needs[i][0], error, "%s has no effect without %s", needs[i][0], needs[i][1]);
    if (!is_given(recipe, "stop.target"))
        recipe->stop.target = NAN;
    recipe->stop.sign = 1;
    split_metric(recipe);
    if (recipe->data.validation > 0 && recipe->evaluate.every == 0)
        return BLAME(recipe, "data.validation", error,
                     "data.validation would never be scored, as evaluate.every is 0");
    if (!recipe->stop.metric && recipe->stop.patience == 0)
        return FL_OK;
    const char *key = recipe->stop.metric ? "stop.metric" : "stop.patience";
    if (strcmp(recipe->stop.split, "validation") == 0 && fl_recipe_is_external(recipe))
        return BLAME(recipe, key, error,
                     "what your own code's `evaluate` reports counts as test; use %.60s alone",
                     recipe->stop.figure);
    if (strcmp(recipe->stop.split, "validation") == 0 && recipe->data.validation == 0)
        return BLAME(recipe, key, error,
                     "%s needs data.validation, the fraction of the training data to hold out", key);
    if (strcmp(recipe->stop.split, "train") != 0 && !fl_recipe_evaluates(recipe))
        return BLAME(recipe, key, error, "%s needs the model to be scored; set %s", key,
                     recipe->evaluate.every == 0 ? "evaluate.every" : "privacy.dp.test_metrics");
    return recipe->stop.metric ? choose_sign(recipe, error) : FL_OK;
}
