#include "trainer/learner/strategies/strategy.h"

#include <string.h>

static const fl_local_strategy *const strategies[] = {&fl_local_fedprox, &fl_local_scaffold};

/* As FedProx with a mu of 0 has. */
static bool has_no_effect(const fl_local_strategy *strategy, const fl_recipe_strategy *settings) {
    fl_transform_settings transform = {0};
    strategy->choose_transform(settings, &transform);
    return transform.pull == 0 && !transform.offsets;
}

const fl_local_strategy *fl_local_strategy_find(const fl_recipe_strategy *settings) {
    for (size_t i = 0; i < FL_COUNT(strategies); i++)
        if (strcmp(strategies[i]->name, settings->name) == 0)
            return has_no_effect(strategies[i], settings) ? NULL : strategies[i];
    return NULL;
}
