#include "server/strategies/steps.h"

#include <math.h>

void fl_step_by_server_lr(const fl_step *step) {
    for (size_t i = 0; i < step->count; i++)
        step->values[i] = (float)(step->values[i] + step->settings->server_lr * step->change[i]);
}

void fl_adaptive_start(const fl_step *step) {
    for (size_t i = 0; i < step->count; i++)
        step->moments[FL_SECOND_MOMENT][i] = (float)(step->settings->tau * step->settings->tau);
}

void fl_adaptive_move(const fl_step *step) {
    const fl_recipe_strategy *settings = step->settings;
    float *first = step->moments[FL_FIRST_MOMENT];
    const float *second = step->moments[FL_SECOND_MOMENT];
    for (size_t i = 0; i < step->count; i++) {
        first[i] = (float)(settings->beta1 * first[i] + (1 - settings->beta1) * step->change[i]);
        step->values[i] =
            (float)(step->values[i] + settings->server_lr * first[i] / (sqrtf(second[i]) + settings->tau));
    }
}
