/* The area that an object shares with the anchors of one shape is the product of an overlap that depends on
 * the column alone and one that depends on the row alone. So the widest of each give the shape's best IoU,
 * and most shapes and rows are ruled out without a look at their anchors. */
#include "nn/detection/matching.h"

#include "nn/detection/geometry.h"

#include <string.h>

#define OBJECT_IOU 0.7F
#define BACKGROUND_IOU 0.3F

/* An object and the anchors of one shape, along one axis. */
typedef struct {
    float start, end; /* of the object */
    float half;       /* of the anchor */
    int32_t step;
    int32_t first, last; /* no other cell's anchor touches the object */
    float widest;
} axis;

typedef struct {
    axis x, y;
    float areas, best;
} sweep;

static float overlap_at(const axis *along, int32_t cell) {
    const float centre = (float)(cell * along->step);
    return fl_overlap(along->start, along->end, centre - along->half, centre + along->half);
}

static axis measure_axis(float start, float end, float half, int32_t step, int32_t cells) {
    axis along = {start,
                  end,
                  half,
                  step,
                  (int32_t)(FL_MAX(start - half, 0) / (float)step),
                  FL_MIN((int32_t)((end + half) / (float)step), cells - 1),
                  0};
    for (int32_t cell = along.first; cell <= along.last; cell++) {
        const float overlap = overlap_at(&along, cell);
        along.widest = FL_MAX(along.widest, overlap);
    }
    return along;
}

static sweep measure_sweep(const fl_anchor_level *level, fl_box shape, fl_box object) {
    sweep found = {measure_axis(object.left, object.right, shape.right, level->step_x, level->width),
                   measure_axis(object.top, object.bottom, shape.bottom, level->step_y, level->height),
                   fl_box_area(object) + fl_box_area(shape), 0};
    found.best = fl_iou(found.x.widest * found.y.widest, found.areas);
    return found;
}

static void raise_mark(fl_anchor_matches *matches, int32_t anchor, fl_anchor_mark mark) {
    const fl_anchor_mark before = matches->marks[anchor];
    if (mark <= before)
        return;
    matches->marks[anchor] = (uint8_t)mark;
    matches->background_count -= before == FL_ANCHOR_BACKGROUND;
    if (mark == FL_ANCHOR_OBJECT)
        matches->objects[matches->object_count++] = (uint32_t)anchor;
}

/* `best` is the object's best IoU with any anchor. */
static void mark_sweep(const fl_anchors *anchors, const fl_anchor_level *level, int32_t shape,
                       const sweep *over, float best, fl_anchor_matches *matches) {
    const float least = FL_MIN(best, BACKGROUND_IOU), enough = FL_MIN(best, OBJECT_IOU);
    if (over->best < least)
        return;
    for (int32_t y = over->y.first; y <= over->y.last; y++) {
        const float height = overlap_at(&over->y, y);
        if (fl_iou(over->x.widest * height, over->areas) < least)
            continue;
        for (int32_t x = over->x.first; x <= over->x.last; x++) {
            const float iou = fl_iou(overlap_at(&over->x, x) * height, over->areas);
            if (iou >= least)
                raise_mark(matches, level->first + (y * level->width + x) * anchors->shape_count + shape,
                           iou >= enough ? FL_ANCHOR_OBJECT : FL_ANCHOR_IGNORED);
        }
    }
}

static void match_object(const fl_anchors *anchors, fl_box object, fl_anchor_matches *matches) {
    sweep sweeps[FL_MAX_LEVELS][FL_MAX_CELL_ANCHORS];
    float best = 0;
    for (int32_t i = 0; i < anchors->level_count; i++) {
        for (int32_t a = 0; a < anchors->shape_count; a++) {
            sweeps[i][a] = measure_sweep(&anchors->levels[i], anchors->levels[i].shapes[a], object);
            best = FL_MAX(sweeps[i][a].best, best);
        }
    }
    for (int32_t i = 0; best > 0 && i < anchors->level_count; i++)
        for (int32_t a = 0; a < anchors->shape_count; a++)
            mark_sweep(anchors, &anchors->levels[i], a, &sweeps[i][a], best, matches);
}

void fl_anchors_match(const fl_anchors *anchors, const fl_scene *scene, fl_anchor_matches *matches) {
    memset(matches->marks, FL_ANCHOR_BACKGROUND, (size_t)anchors->count);
    matches->object_count = 0;
    matches->background_count = anchors->count;
    for (int32_t i = 0; i < scene->object_count; i++)
        if (scene->objects[i].kind != FL_OBJECT_CROWD)
            match_object(anchors, scene->objects[i].box, matches);
}
