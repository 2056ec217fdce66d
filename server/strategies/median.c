/* The coordinate-wise median (Yin et al. 2018). */
#include "server/strategies/ranks.h"

static void combine(const fl_updates *updates, uint64_t *sum) {
    fl_ranks_add(updates, fl_ranks_median_cut(updates->recipe, updates->updates), sum);
}

const fl_strategy fl_median = {.combine = combine, .cut = fl_ranks_median_cut};
