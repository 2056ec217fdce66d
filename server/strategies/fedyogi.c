/* FedYogi (Reddi et al. 2021): the second moment moves towards the squared mean update, by a step that
 * depends on that square alone. So it is slow to forget a large one. */
#include "server/strategies/steps.h"

static void move(const fl_step *step) {
    double rate = 1 - step->settings->beta2;
    float *second = step->moments[FL_SECOND_MOMENT];
    for (size_t i = 0; i < step->count; i++) {
        double square = step->change[i] * step->change[i];
        double towards = (square > second[i] ? rate : 0) - (square < second[i] ? rate : 0);
        second[i] = (float)(second[i] + towards * square);
    }
    fl_adaptive_move(step);
}

const fl_strategy fl_fedyogi = {.moments = FL_ADAPTIVE_MOMENTS, .start = fl_adaptive_start, .move = move};
