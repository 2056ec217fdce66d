/* The area under the ROC curve of a classifier of two classes: the chance that a positive sample outscores a
 * negative one, with a tie as a half.
 *
 * A site reports a histogram of its scores in their place. Histograms add up, so the sum over sites scores as
 * one test set would. A score's bin is the leading bits of its float, which suits scores of any size:
 *
 *   the bits dropped, and then for each bin in use, upwards: the step to it; its negatives; its positives */
#ifndef FL_SCORING_ROC_H
#define FL_SCORING_ROC_H

#include "base/text.h"
#include "scoring/histogram.h"

/* Empty when zeroed. */
typedef struct {
    fl_text cells;
    uint32_t dropped_bits;
    double samples;
} fl_roc;

void fl_roc_free(fl_roc *roc);

fl_status fl_roc_add(fl_roc *roc, float score, bool positive, fl_error *error);

/* NaN unless there are samples of both classes. */
double fl_roc_area(fl_roc *roc);

/* Rounds the scores to about four digits, and further if the histogram would not fit a message. */
fl_status fl_roc_histogram(fl_roc *roc, fl_histogram *histogram, fl_error *error);

/* Adds a histogram, which may come from anyone. A malformed one is FL_INVALID, and changes nothing. */
fl_status fl_roc_pool(fl_roc *roc, fl_histogram histogram, fl_error *error);

#endif
