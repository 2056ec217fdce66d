#include "server/strategies/strategy.h"

#include <string.h>

static const struct {
    const char *name;
    const fl_strategy *strategy;
} table[] = {
    {"fedavg", &fl_fedavg},
    {"fedprox", &fl_fedavg}, /* only its trainers differ */
    {"scaffold", &fl_scaffold},
    {"fedavgm", &fl_fedavgm},
    {"fedadam", &fl_fedadam},
    {"fedyogi", &fl_fedyogi},
    {"fedbuff", &fl_fedbuff},
    {"median", &fl_median},
    {"trimmed_mean", &fl_trimmed_mean},
    {"krum", &fl_krum},
};

const fl_strategy *fl_strategy_find(const char *name) {
    for (size_t i = 0; i < FL_COUNT(table); i++)
        if (strcmp(table[i].name, name) == 0)
            return table[i].strategy;
    return NULL;
}
