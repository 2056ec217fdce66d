/* Draws the negatives of a sampled softmax: a fixed number of different items, each with a known chance.
 *
 * The chances are proportional to (clicks + 1) ^ 0.75, except that none exceeds 1, and add up to the number
 * drawn. Laid end to end they cover a line, on which a draw marks points 1 apart from a random start. That is
 * systematic sampling, whose chances are exact, so the log-Q correction is too. */
#ifndef FL_NN_SAMPLER_H
#define FL_NN_SAMPLER_H

#include "base/error.h"
#include "base/random.h"

#include <stdbool.h>

enum { FL_MAX_NEGATIVES = 1 << 20 };

typedef struct {
    int64_t classes, count;
    int32_t *items;     /* count: the last draw, in rising order */
    float *log_chances; /* classes: the logarithm of each item's chance to be in a draw */
    uint64_t *ends;     /* classes: where each item's stretch of the line ends, in fixed point */
} fl_sampler;

/* `count` is from 1 to `classes`. All items start equally likely. Free it after a failure too. */
fl_status fl_sampler_reserve(fl_sampler *sampler, int64_t classes, int64_t count, fl_error *error);
void fl_sampler_free(fl_sampler *sampler);

/* `clicks` has a count for each item, or is NULL for all 0. */
void fl_sampler_set_frequencies(fl_sampler *sampler, const uint32_t *clicks);

void fl_sampler_draw(fl_sampler *sampler, fl_random *random);

/* Whether the last draw holds the item. */
bool fl_sampler_drew(const fl_sampler *sampler, int32_t item);

#endif
