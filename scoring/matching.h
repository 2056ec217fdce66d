/* Judges one picture's detections by COCO's rules. */
#ifndef FL_SCORING_MATCHING_H
#define FL_SCORING_MATCHING_H

#include "base/boxes.h"
#include "scoring/ranking.h"

/* `detections` come the surest first. Refuses a label outside the ranking's classes, and too many objects. */
fl_status fl_ranking_add_picture(fl_ranking *ranking, const fl_object *objects, size_t object_count,
                                 const fl_detection *detections, size_t detection_count, fl_error *error);

#endif
