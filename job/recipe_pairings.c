/* What cannot go together in one recipe, and why. docs/strategies.md has the table. */
#include "job/recipe_keys.h"

/* Holds while the key is one of `choices`; with no choices, while it is not at its default. */
typedef struct {
    const char *key, *choices;
} condition;

/* clang-format off */
#define STRATEGY(names) {"strategy.name", names}
#define COMPRESSION(names) {"strategy.compression", names}
#define ROBUST STRATEGY(FL_ROBUST_STRATEGIES)
#define OVER_SELECTED {"federation.over_select", NULL}
#define BALANCED {"federation.balance_work", NULL}
#define MASKED {"privacy.secure_aggregation", NULL}
#define PRIVATE(levels) {"privacy.dp.level", levels}
#define EXTERNAL {"model.name", "external"}
#define BY_STEP {"local.schedule.unit", "step"}

static const struct {
    condition first, second;
    const char *reason;
} pairings[] = {
    {ROBUST, MASKED, "a robust aggregator compares the updates, and servers see only their sum"},
    {STRATEGY("fedbuff"), MASKED, "masks cancel only within a cohort that is fixed before it trains"},
    {COMPRESSION("topk, rows"), MASKED, "the places of a sparse update would show, and masks cancel only if all send the same places"},
    {COMPRESSION("bf16, int8"), MASKED, "a masked value fills 64 bits, however it was rounded"},
    {OVER_SELECTED, MASKED, "the scheduler would choose whose updates make the sum, and those left out would count as dropouts"},
    {BALANCED, MASKED, "the scheduler could give all trainers but one next to no work, and the sum would be that trainer's update"},
    {BY_STEP, MASKED, "the scheduler counts each trainer's steps, so it could take every learning rate but one to 0, and the sum would be that trainer's update; count by round"},

    {ROBUST, PRIVATE("trainer"), "the noise is sized for a sum, which one trainer moves by at most the clip"},
    {STRATEGY("fedbuff"), PRIVATE("sample, trainer"), "the budget is planned for rounds that every trainer may take part in once, in step"},
    {STRATEGY("scaffold"), PRIVATE("sample, trainer"), "control variates are a second release of the data, which the accountant does not count"},
    {COMPRESSION("bf16, int8, topk"), PRIVATE("trainer"), "rounding, or a residual from earlier rounds, could take an update past privacy.dp.clip"},
    {OVER_SELECTED, PRIVATE("trainer"), "the accountant needs cohorts that are drawn by chance, and not by speed"},
    {BALANCED, PRIVATE("sample, trainer"), "trainers keep their timings secret, as those depend on the data"},
    {{"data.validation", NULL}, PRIVATE("sample, trainer"), "figures on held-out training data would have no noise"},

    {STRATEGY("fedprox, scaffold"), EXTERNAL, "it changes each local step, and your own code takes those"},
    {BALANCED, EXTERNAL, "your own code decides how much it trains"},
    {{"data.validation", NULL}, EXTERNAL, "your own code holds the data; stopping uses the figures that it reports"},

    {STRATEGY("scaffold"), {"local.optimizer", "adam, adagrad, adadelta, rmsprop"}, "control variates are worked out from SGD's steps"},
    {STRATEGY("scaffold"), COMPRESSION("bf16, int8, topk"), "the servers' control variate must stay the exact mean of the trainers'"},
    {STRATEGY("fedbuff"), OVER_SELECTED, "its rounds wait for nobody as it is; raise federation.per_round"},
    {STRATEGY("fedbuff"), BALANCED, "its rounds wait for nobody as it is"},
    {STRATEGY("fedbuff"), {"federation.max_weight", NULL}, "an update's weight depends on its staleness alone"},
    {ROBUST, COMPRESSION("topk"), "most trainers would send 0 at each place, which hides who differs"},
    {ROBUST, BALANCED, "a slow trainer's shorter update would pass for an outlier"},
    {ROBUST, {"federation.max_weight", NULL}, "every update weighs the same"},
    {BALANCED, BY_STEP, "trainers would be at different points of the schedule; count by round"},
};
/* clang-format on */

/* Whether it holds. If so, `words` says how. */
static bool holds(const fl_recipe *recipe, condition test, char *words, size_t size) {
    const json_t *value = json_object_get(recipe->values, test.key);
    const char *choice = json_string_value(value);
    fl_format(words, size, "%s%s%s", test.key, choice ? " " : "", choice ? choice : "");
    return test.choices ? choice && fl_choices_hold(test.choices, choice)
                        : !fl_key_is_default(fl_key_find(test.key), value);
}

fl_status fl_recipe_check_pairings(const fl_recipe *recipe, fl_error *error) {
    for (size_t i = 0; i < FL_COUNT(pairings); i++) {
        char first[80];
        char second[80];
        if (holds(recipe, pairings[i].first, first, sizeof first) &&
            holds(recipe, pairings[i].second, second, sizeof second)) {
            fl_error_set(error, "%s cannot combine with %s: %s", first, second, pairings[i].reason);
            return fl_recipe_blame(recipe, pairings[i].first.key, error);
        }
    }
    return FL_OK;
}
