/* Multi-Krum (Blanchard et al. 2017). The scheduler chooses the updates, from the distances that all servers
 * report. Those measure the parameters alone, so a chosen update may still lie about statistics and counters,
 * which therefore take the median. */
#include "server/strategies/ranks.h"

#include "job/fixed_point.h"

static void combine(const fl_updates *updates, uint64_t *sum) {
    size_t chosen = 0;
    for (size_t row = 0; row < updates->updates; row++)
        chosen += updates->chosen[row];
    for (size_t row = 0; row < updates->updates; row++)
        if (updates->chosen[row])
            fl_fixed_add(sum, updates->rows[row], updates->count, 1, chosen);
}

const fl_strategy fl_krum = {.combine = combine, .cut = fl_ranks_median_cut, .needs_choice = true};
