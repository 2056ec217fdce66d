/* The coordinate-wise trimmed mean (Yin et al. 2018). */
#include "server/strategies/ranks.h"

/* A short round is cut as deeply as a full one, since those who are missing may all be honest. */
static size_t cut(const fl_recipe *recipe, size_t updates) {
    double trim = recipe->strategy.trim;
    size_t planned = FL_MAX(updates, (size_t)recipe->federation.per_round);
    size_t wanted = (size_t)(trim * (double)planned + 1e-9); /* 0.29 * 100 falls just short of 29 */
    return FL_MIN(FL_MAX(wanted, 1), fl_ranks_median_cut(recipe, updates));
}

static void combine(const fl_updates *updates, uint64_t *sum) {
    fl_ranks_add(updates, cut(updates->recipe, updates->updates), sum);
}

const fl_strategy fl_trimmed_mean = {.combine = combine, .cut = cut};
