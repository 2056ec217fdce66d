/* Means of the middle ranks of each value's changes. Each adds to `sum` in fixed point, with a total weight
 * of 1, after leaving out the `cut` largest and the `cut` smallest. */
#ifndef FL_SERVER_STRATEGIES_RANKS_H
#define FL_SERVER_STRATEGIES_RANKS_H

#include "server/strategies/strategy.h"

void fl_ranks_add(const fl_updates *updates, size_t cut, uint64_t *sum);

/* The two places of a counter are ranked as the one number that they make. */
void fl_ranks_add_counters(const fl_updates *updates, size_t cut, uint64_t *sum);

/* The cut that leaves the median: one update, or two of an even number. */
size_t fl_ranks_median_cut(const fl_recipe *recipe, size_t updates);

#endif
