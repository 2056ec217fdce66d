/* Settles on the host all that is random or ragged in a detector's pass. It calls no back end, so a pass that
 * it has planned can be given to several. The order of calls is:
 *
 *   fl_planner_begin, then the back end's `forward`
 *   fl_planner_sample_anchors when training, while the device works, then `read_anchors`
 *   fl_planner_choose_regions, then `forward_regions` if there are any
 *   fl_planner_conclude when predicting */
#ifndef FL_NN_DETECTION_PLANNER_H
#define FL_NN_DETECTION_PLANNER_H

#include "nn/backend.h"

typedef struct fl_planner fl_planner;

/* Reserves all its memory for the settings' `max_batch` and `trains`, and sets their `max_regions` and
 * `max_anchors`. The graph must outlive it. */
fl_status fl_planner_new(const fl_graph *graph, fl_engine_settings *settings, fl_planner **planner,
                         fl_error *error);
void fl_planner_free(fl_planner *planner);

/* Checks the scenes of a pass to train or predict, whose batch has 1 to `max_batch`, and gives it its
 * extents. What the planner lends to a pass lasts until it begins another. */
fl_status fl_planner_begin(fl_planner *planner, fl_batch_pass *pass, fl_error *error);

void fl_planner_sample_anchors(fl_planner *planner, const fl_batch_pass *pass, fl_random *random);

/* Gives the pass its targets, and when predicting the room for its logits and deltas. A pass to train always
 * gets regions, and only it draws from `random`. */
void fl_planner_choose_regions(fl_planner *planner, fl_batch_pass *pass, const fl_anchor_outputs *outputs,
                               fl_random *random);

/* Writes what fl_network_detect does. */
void fl_planner_conclude(fl_planner *planner, const fl_batch_pass *pass, fl_detection *detections,
                         int32_t *counts);

#endif
