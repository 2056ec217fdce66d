/* FedAdam (Reddi et al. 2021): the second moment is a moving average of the squared mean update. */
#include "server/strategies/steps.h"

static void move(const fl_step *step) {
    double beta2 = step->settings->beta2;
    float *second = step->moments[FL_SECOND_MOMENT];
    for (size_t i = 0; i < step->count; i++)
        second[i] = (float)(beta2 * second[i] + (1 - beta2) * step->change[i] * step->change[i]);
    fl_adaptive_move(step);
}

const fl_strategy fl_fedadam = {.moments = FL_ADAPTIVE_MOMENTS, .start = fl_adaptive_start, .move = move};
