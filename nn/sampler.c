#include "nn/sampler.h"

#include <math.h>
#include <stdlib.h>

/* A chance of 1 in fixed point. */
#define CERTAIN ((uint64_t)1 << 40)

fl_status fl_sampler_reserve(fl_sampler *sampler, int64_t classes, int64_t count, fl_error *error) {
    *sampler = (fl_sampler){
        .classes = classes,
        .count = count,
        .items = calloc((size_t)count, sizeof(int32_t)),
        .log_chances = calloc((size_t)classes, sizeof(float)),
        .ends = calloc((size_t)classes, sizeof(uint64_t)),
    };
    if (!sampler->items || !sampler->log_chances || !sampler->ends)
        return FL_NO_MEMORY(error);
    fl_sampler_set_frequencies(sampler, NULL);
    return FL_OK;
}

void fl_sampler_free(fl_sampler *sampler) {
    free(sampler->items);
    free(sampler->log_chances);
    free(sampler->ends);
}

static double weight_of(const uint32_t *clicks, int64_t item) {
    const double root = clicks ? sqrt((double)clicks[item] + 1) : 1;
    return root * sqrt(root);
}

/* The factor that turns weights into chances. Capping an item at 1 leaves more for the rest, which may cap
 * others in turn. */
static double find_factor(const fl_sampler *sampler, const uint32_t *clicks) {
    double factor = 0;
    for (int64_t capped_before = -1;;) {
        int64_t capped = 0;
        double rest = 0;
        for (int64_t item = 0; item < sampler->classes; item++) {
            const double weight = weight_of(clicks, item);
            if (factor * weight >= 1)
                capped++;
            else
                rest += weight;
        }
        if (capped <= capped_before || capped >= sampler->count)
            return factor;
        capped_before = capped;
        factor = (double)(sampler->count - capped) / rest;
    }
}

void fl_sampler_set_frequencies(fl_sampler *sampler, const uint32_t *clicks) {
    const double factor = find_factor(sampler, clicks);
    uint64_t end = 0;
    for (int64_t item = 0; item < sampler->classes; item++) {
        const double chance = fmin(factor * weight_of(clicks, item), 1);
        sampler->log_chances[item] = (float)log(chance);
        sampler->ends[item] = end += (uint64_t)ceil(chance * (double)CERTAIN);
    }
}

void fl_sampler_draw(fl_sampler *sampler, fl_random *random) {
    /* Rounding may leave the line a hair short, and the last point must still fall on it. */
    const uint64_t last_stretch =
        sampler->ends[sampler->classes - 1] - (uint64_t)(sampler->count - 1) * CERTAIN;
    const uint64_t start = fl_random_below(random, CERTAIN);
    uint64_t point = FL_MIN(start, last_stretch - 1);
    int64_t item = 0;
    for (int64_t i = 0; i < sampler->count; i++, point += CERTAIN) {
        for (int64_t stride = 4096; stride > 0; stride /= 8)
            while (item + stride <= sampler->classes && sampler->ends[item + stride - 1] <= point)
                item += stride;
        sampler->items[i] = (int32_t)item;
    }
}

bool fl_sampler_drew(const fl_sampler *sampler, int32_t item) {
    const int32_t *first = sampler->items;
    for (int64_t count = sampler->count; count > 1; count -= count / 2)
        if (first[count / 2] <= item)
            first += count / 2;
    return *first == item;
}
