/* SCAFFOLD (Karimireddy et al. 2020). The servers' control variate is the mean of all the trainers' own,
 * weighted as their updates are. The paper's |S| / N is the case of equal weights. A trainer that joins late
 * has a control variate of 0, and so dilutes the mean. */
#include "server/strategies/steps.h"

static void move_controls(const fl_step *step) {
    for (size_t i = 0; i < step->count; i++)
        step->values[i] = (float)(step->dilution * step->values[i] + step->share * step->change[i]);
}

const fl_strategy fl_scaffold = {.move = fl_step_by_server_lr, .move_controls = move_controls};
