/* FedAvg (McMahan et al. 2017): the model moves by the weighted mean of the updates. */
#include "server/strategies/strategy.h"

const fl_strategy fl_fedavg = {0};
