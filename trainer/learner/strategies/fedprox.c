/* FedProx (Li and others, 2020): the local loss gains mu / 2 * |w - x|^2, where x is the global model. */
#include "trainer/learner/strategies/strategy.h"

static void choose_transform(const fl_recipe_strategy *settings, fl_transform_settings *transform) {
    transform->pull = settings->mu;
}

static fl_status begin(const fl_local_turn *local, fl_error *error) {
    return fl_transform_set_anchor(local->network, local->start, error);
}

const fl_local_strategy fl_local_fedprox = {
    .name = "fedprox", .choose_transform = choose_transform, .begin = begin};
