/* What a detector found in some pictures, judged against their objects: all that average precision needs, and
 * no box. matching.h adds pictures to a ranking, histogram.h pools rankings, and precision.h scores one. */
#ifndef FL_SCORING_RANKING_H
#define FL_SCORING_RANKING_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* COCO's thresholds of intersection over union: 0.5, 0.55 and so on to 0.95. */
enum { FL_OVERLAPS = 10 };

/* Detections of one class and score. At each threshold, those that are neither hits nor excused are false. */
typedef struct {
    int32_t label;
    float score;
    uint32_t count;
    uint32_t hits[FL_OVERLAPS];
    uint32_t excused[FL_OVERLAPS]; /* they matched a crowd or a difficult object */
    size_t arrival;                /* orders equal scores */
} fl_rank;

/* Adds one rank's detections to another's. False, changing nothing, if the counts would wrap. */
bool fl_rank_absorb(fl_rank *total, const fl_rank *rank);

typedef struct {
    size_t classes;
    uint64_t pictures;
    uint64_t *objects; /* by class: those that must be found */
    fl_rank *ranks;
    size_t count, capacity, arrivals;
    size_t sorted; /* the count after the last sort */
    bool binned;   /* scores are bins, within which there is no order, so sorting joins equal ranks */
} fl_ranking;

/* Free it whatever the result. */
fl_status fl_ranking_start(fl_ranking *ranking, size_t classes, fl_error *error);
void fl_ranking_free(fl_ranking *ranking);

/* Sets the rank's `arrival`. */
fl_status fl_ranking_add(fl_ranking *ranking, fl_rank rank, fl_error *error);

/* By class, and within one the surest first. */
void fl_ranking_sort(fl_ranking *ranking);

#endif
