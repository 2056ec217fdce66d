#include "nn/detection/anchors.h"

#include <math.h>

/* Its corners are whole pixels, so every anchor of a shape has exactly the same area. */
static fl_box shape_of(float size, float ratio) {
    const float root = sqrtf(ratio);
    const float x = nearbyintf(1 / root * size / 2), y = nearbyintf(root * size / 2);
    return (fl_box){-x, -y, x, y};
}

void fl_anchors_lay(fl_anchors *anchors, const fl_graph *graph, const fl_extent *extents) {
    const fl_detector_settings *settings = &graph->detector;
    const fl_node *scores = &graph->nodes[graph->anchor_scores];
    anchors->level_count = (int32_t)(scores->input_count / 2);
    anchors->shape_count = (int32_t)(settings->size_count * settings->ratio_count);
    anchors->count = 0;
    for (size_t i = 0; i < scores->input_count / 2; i++) {
        fl_anchor_level *level = &anchors->levels[i];
        const fl_shape cells = extents[scores->inputs[2 * i]].shape;
        for (int64_t a = 0; a < anchors->shape_count; a++)
            level->shapes[a] = shape_of(settings->sizes[i][a % settings->size_count],
                                        settings->ratios[a / settings->size_count]);
        level->height = (int32_t)cells.height;
        level->width = (int32_t)cells.width;
        level->step_y = (int32_t)FL_MAX(extents[0].shape.height / cells.height, 1);
        level->step_x = (int32_t)FL_MAX(extents[0].shape.width / cells.width, 1);
        level->first = anchors->count;
        level->count = (int32_t)fl_shape_size(cells);
        anchors->count += level->count;
    }
}

int32_t fl_anchors_level(const fl_anchors *anchors, int32_t anchor) {
    int32_t level = 0;
    for (int32_t i = 1; i < anchors->level_count; i++)
        level += anchor >= anchors->levels[i].first;
    return level;
}

fl_box fl_anchors_box(const fl_anchors *anchors, int32_t anchor) {
    const fl_anchor_level *level = &anchors->levels[fl_anchors_level(anchors, anchor)];
    const int32_t index = anchor - level->first, cell = index / anchors->shape_count;
    const int32_t row = cell / level->width, column = cell % level->width;
    const float x = (float)(column * level->step_x), y = (float)(row * level->step_y);
    const fl_box shape = level->shapes[index % anchors->shape_count];
    return (fl_box){shape.left + x, shape.top + y, shape.right + x, shape.bottom + y};
}
