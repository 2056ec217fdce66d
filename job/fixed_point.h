/* The arithmetic of averaging. Updates are summed as 64-bit integers, so their order cannot change the
 * result. Every function gives the same bits on every CPU. */
#ifndef FL_JOB_FIXED_POINT_H
#define FL_JOB_FIXED_POINT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A delta must be smaller than this, so that a sum cannot wrap. */
#define FL_DELTA_LIMIT 0x1p22F

/* The index of the first value that is NaN, infinite or past the limit; `count` if there is none. */
size_t fl_fixed_find_unfit(const float *delta, size_t count);

/* What is wrong with such a value, in words. */
const char *fl_fixed_name_unfit(float value);

/* Adds round(delta * weight / total * 2^40) to `sum`. Every delta is fit, and weight <= total. */
void fl_fixed_add(uint64_t *sum, const float *delta, size_t count, uint64_t weight, uint64_t total);

/* Adds or subtracts 64-bit words, modulo 2^64. They need no alignment, and must not overlap the sum. */
void fl_fixed_add_words(uint64_t *sum, const void *words, size_t count, bool subtract);

/* Writes `before` plus the mean of the updates that `sum` holds, whose weights add up to `counted`, and
 * clears `sum`. `after` may be `before`. */
void fl_fixed_apply(float *after, const float *before, uint64_t *sum, size_t count, uint64_t counted,
                    uint64_t total);

/* Writes that mean alone, and clears `sum`. */
void fl_fixed_take_mean(double *mean, uint64_t *sum, size_t count, uint64_t counted, uint64_t total);

/* fl_fixed_apply for counters, as job/parts.h lays them out. Each moves by the whole number nearest to its
 * mean change. */
void fl_fixed_apply_counters(float *after, const float *before, uint64_t *sum, size_t count, uint64_t counted,
                             uint64_t total);

/* A sum of squares, in units of 2^-40, which is the same however blocks are shared among servers. */
__extension__ typedef unsigned __int128 fl_squares;

/* `delta` starts at a block, and is fit. */
fl_squares fl_fixed_squares(const float *delta, size_t count);
double fl_fixed_norm(fl_squares squares);

/* Adds the squared distances within one block to an fl_squares for each pair of updates: (1, 0), (2, 0), (2,
 * 1) and so on. They need no alignment. Fit deltas add less than 2^86 a value, so no model can make one wrap.
 */
void fl_fixed_add_distances(void *distances, const float *const *deltas, size_t updates, size_t count);

#endif
