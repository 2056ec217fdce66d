/* FedBuff (Nguyen et al. 2022). The scheduler fills the buffer, and gives a stale update less weight. */
#include "server/strategies/steps.h"

const fl_strategy fl_fedbuff = {.move = fl_step_by_server_lr};
