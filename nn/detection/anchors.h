/* The anchors of a padded picture, as torchvision's AnchorGenerator lays them. They are numbered through all
 * the levels, and never listed. */
#ifndef FL_NN_DETECTION_ANCHORS_H
#define FL_NN_DETECTION_ANCHORS_H

#include "nn/graph.h"

typedef struct {
    fl_box shapes[FL_MAX_CELL_ANCHORS]; /* those of the top left cell */
    int32_t height, width;              /* in cells */
    int32_t step_y, step_x;             /* in pixels */
    int32_t first, count;               /* its anchors */
} fl_anchor_level;

typedef struct {
    fl_anchor_level levels[FL_MAX_LEVELS];
    int32_t level_count, shape_count, count;
} fl_anchors;

/* Lays them for a pass with these extents. */
void fl_anchors_lay(fl_anchors *anchors, const fl_graph *graph, const fl_extent *extents);

int32_t fl_anchors_level(const fl_anchors *anchors, int32_t anchor);
fl_box fl_anchors_box(const fl_anchors *anchors, int32_t anchor);

#endif
