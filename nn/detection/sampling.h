/* The anchors and regions of a picture that a step learns from, and their targets. As in torchvision, objects
 * get up to a half of the anchors and a quarter of the regions, and the background gets the rest. Each
 * function writes 1 to `wanted` samples, and gives their number. */
#ifndef FL_NN_DETECTION_SAMPLING_H
#define FL_NN_DETECTION_SAMPLING_H

#include "base/random.h"
#include "nn/detection/matching.h"
#include "nn/detection/ranks.h"
#include "nn/detection/targets.h"

/* Uses up the matches. `room` holds `wanted` ranks. The samples are in rising order, and name no picture. */
int64_t fl_sample_anchors(const fl_anchors *anchors, const fl_scene *scene, fl_anchor_matches *matches,
                          int64_t wanted, fl_random *random, fl_rank *room, fl_anchor_sample *samples);

/* Draws from at least one box, of which those with an IoU of 0.5 or more stand for objects. `room` holds an
 * index for each box. The regions' boxes are still in pixels, and they name no picture or level. */
int64_t fl_sample_regions(const fl_box *boxes, int64_t count, const fl_scene *scene, int64_t wanted,
                          fl_random *random, uint32_t *room, fl_region *regions);

#endif
