/* FedAvgM (Hsu et al. 2019): the mean update feeds a velocity, which moves the parameters. */
#include "server/strategies/strategy.h"

static void move(const fl_step *step) {
    float *velocity = step->moments[0];
    for (size_t i = 0; i < step->count; i++) {
        velocity[i] = (float)(step->settings->momentum * velocity[i] + step->change[i]);
        step->values[i] = (float)(step->values[i] + step->settings->server_lr * velocity[i]);
    }
}

const fl_strategy fl_fedavgm = {.moments = 1, .move = move};
