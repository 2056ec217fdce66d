/* SCAFFOLD (Karimireddy and others, 2020), with the paper's option II. Each gradient gains c - c_i, where c_i
 * is the trainer's memory, and c, the servers' mean of all those, comes in the shared vector.
 *
 * The paper's new c_i is c_i - c + (x - y) / (K * lr), of which the last term is the mean corrected gradient
 * of K plain steps. The network finds that mean for any rates and momentum. */
#include "trainer/learner/strategies/strategy.h"

static void choose_transform(const fl_recipe_strategy *settings, fl_transform_settings *transform) {
    (void)settings;
    transform->offsets = true;
}

static fl_status begin(const fl_local_turn *local, fl_error *error) {
    const fl_parts *parts = local->turn->parts;
    const float *controls = local->turn->weights + parts->controls;
    for (size_t t = 0; t < parts->layout->count; t++) {
        const fl_tensor *tensor = &parts->layout->tensors[t];
        const int64_t place = parts->places[t];
        for (int64_t i = 0; tensor->kind == FL_TENSOR_PARAMETER && i < tensor->size; i++)
            local->room[tensor->offset + i] = controls[place + i] - local->memory[place + i];
    }
    return fl_transform_set_offsets(local->network, local->room, error);
}

/* A tensor with a learning rate of 0 has shown nothing of its gradient, so its c_i stays. */
static void finish(const fl_local_turn *local) {
    const fl_turn *turn = local->turn;
    const fl_parts *parts = turn->parts;
    for (size_t t = 0; t < parts->layout->count; t++) {
        const fl_tensor *tensor = &parts->layout->tensors[t];
        if (tensor->kind != FL_TENSOR_PARAMETER)
            continue;
        const int64_t place = parts->places[t];
        const float *controls = turn->weights + parts->controls + place;
        float *change = turn->delta + parts->controls + place;
        const bool known = fl_transform_infer_gradient(local->network, t, local->optimizer_state,
                                                       turn->delta + place, change);
        for (int64_t i = 0; i < tensor->size; i++) {
            change[i] = known ? change[i] - controls[i] : 0;
            local->memory[place + i] += change[i];
        }
    }
}

const fl_local_strategy fl_local_scaffold = {.name = "scaffold",
                                             .choose_transform = choose_transform,
                                             .remembers = true,
                                             .begin = begin,
                                             .finish = finish};
