/* What one run of a case computed, as named vectors, and how far two such records differ. */
#ifndef FL_NN_SELF_TEST_RECORD_H
#define FL_NN_SELF_TEST_RECORD_H

#include "nn/network.h"
#include "nn/self_test/self_test.h"

typedef struct fl_observation fl_observation;

/* Empty when zeroed. A failed allocation sets `failed`, so one check at the end is enough. */
typedef struct {
    fl_observation *first, *last;
    bool failed;
} fl_record;

void fl_record_free(fl_record *record);

void fl_record_values(fl_record *record, const float *values, int64_t count, const char *format, ...)
    FL_PRINTF(4, 5);

/* `when` completes names such as "the loss ...". */
void fl_record_totals(fl_record *record, const fl_totals *totals, const char *when);

/* Each tensor's change over so many steps, so that a wrong gradient cannot hide behind large weights. */
void fl_record_changes(fl_record *record, const fl_layout *layout, const float *before, const float *after,
                       int steps);

/* `moment` counts from 0. */
void fl_record_moment(fl_record *record, const fl_layout *layout, int moment, const float *values);

/* Both come from one case. With a limit of 0 they must have the same bits. A `rough` comparison leaves out
 * the counts of right answers, which rounding may change by a whole one. */
fl_comparison fl_record_compare(const fl_record *actual, const fl_record *expected, double limit, bool rough);

#endif
