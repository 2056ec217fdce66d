/* COCO's average precision: the best precision at or beyond each of 101 recalls, averaged. */
#ifndef FL_SCORING_PRECISION_H
#define FL_SCORING_PRECISION_H

#include "base/json.h"
#include "scoring/ranking.h"

/* NaN where there is no object to find. */
typedef struct {
    double map_50; /* at an overlap of 0.5 */
    double map;    /* the mean over all thresholds */
} fl_precision;

/* The mean over the classes that have objects. `by_class` is NULL, or has room for each class. Within one
 * rank, hits are taken to be spread evenly among the false detections. It sorts the ranking. */
fl_precision fl_ranking_precision(fl_ranking *ranking, fl_precision *by_class);

/* The same, with the classes that have objects as {"<label>": {"map_50", "map", "objects"}}, which the caller
 * releases. `labels` is an array of a string for each class. */
fl_status fl_ranking_report(fl_ranking *ranking, const json_t *labels, fl_precision *overall,
                            json_t **by_class, fl_error *error);

#endif
