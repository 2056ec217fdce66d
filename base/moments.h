/* What scaling a column of numbers takes. Squares are summed about the mean, so that a column of large values
 * with a small spread loses no digits. */
#ifndef FL_BASE_MOMENTS_H
#define FL_BASE_MOMENTS_H

#include <stdbool.h>

#define FL_MAX_COLUMN_VALUE 1e30

/* The moments of so many columns fit one message. */
enum { FL_MAX_POOLED_COLUMNS = 2048 };

/* Of no values when zeroed. */
typedef struct {
    double count, mean, squares;
} fl_moments;

/* A value x becomes (x - mean) / deviation. */
typedef struct {
    double mean, deviation;
} fl_scale;

void fl_moments_merge(fl_moments *moments, fl_moments more);

static inline void fl_moments_add(fl_moments *moments, double value) {
    fl_moments_merge(moments, (fl_moments){1, value, 0});
}

/* Whether at most `most` values within the limit could have given them. */
bool fl_moments_are_possible(fl_moments moments, double most);

/* The deviation is the population's, and 1 for a column that does not vary. */
fl_scale fl_moments_scale(fl_moments moments);

bool fl_scale_is_valid(fl_scale scale);

#endif
