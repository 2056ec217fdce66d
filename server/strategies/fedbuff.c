/* FedBuff (Nguyen et al. 2022). The scheduler fills the buffer, and gives a stale update less weight. The sum
 * is divided by the weight of a full buffer of fresh updates. */
#include "server/strategies/strategy.h"

static void move(const fl_step *step) {
    double rate = step->settings->server_lr * step->counted;
    for (size_t i = 0; i < step->count; i++)
        step->values[i] = (float)(step->values[i] + rate * step->change[i]);
}

const fl_strategy fl_fedbuff = {.move = move};
