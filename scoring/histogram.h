/* A ranking with its scores rounded into bins: what a site reports in place of its boxes. Histograms add up,
 * so the sum over sites scores as one test set would. It is a list of numbers, most of them small:
 *
 *   pictures, bins, the objects of each class, and then for each cell that holds a detection:
 *   the cells skipped before it; its detections; n and n counts of hits; n and n counts of those excused
 *
 * Cells run class by class, the surest bin first. Bins are of equal width in the logit of the score. The
 * counts are by threshold, without their trailing zeros. */
#ifndef FL_SCORING_HISTOGRAM_H
#define FL_SCORING_HISTOGRAM_H

#include "scoring/ranking.h"

/* The limit is on the numbers as protobuf varints, and leaves a report room for two, and for the rest. */
enum { FL_HISTOGRAM_MAX_BINS = 16384, FL_HISTOGRAM_MAX_BYTES = 48 << 10 };

typedef struct {
    uint32_t *numbers; /* the owner frees them */
    size_t count;
} fl_histogram;

/* Halves the bins until it fits. If even one bin for each class does not, it is left empty. It sorts the
 * ranking. */
fl_status fl_histogram_make(fl_ranking *ranking, fl_histogram *histogram, fl_error *error);

/* Adds a histogram, which may come from anyone, to a ranking that holds nothing but histograms. A malformed
 * one is FL_INVALID, and changes nothing. */
fl_status fl_histogram_pool(fl_ranking *pooled, fl_histogram histogram, fl_error *error);

#endif
