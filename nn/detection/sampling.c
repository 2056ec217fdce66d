#include "nn/detection/sampling.h"

#include "nn/detection/geometry.h"

#define REGION_IOU 0.5F

enum { ANCHORS_PER_OBJECT = 2, REGIONS_PER_OBJECT = 4 };

/* Moves up to `wanted` items, drawn evenly, to the front, and gives their number. */
static int64_t draw(uint32_t *items, int64_t count, int64_t wanted, fl_random *random) {
    if (count <= wanted)
        return count;
    for (int64_t i = 0; i < wanted; i++) {
        const int64_t other = i + (int64_t)fl_random_below(random, (uint64_t)(count - i));
        const uint32_t item = items[other];
        items[other] = items[i];
        items[i] = item;
    }
    return wanted;
}

static fl_anchor_sample describe_anchor(const fl_anchors *anchors, const fl_scene *scene, int32_t anchor,
                                        bool is_object) {
    const int32_t level = fl_anchors_level(anchors, anchor);
    fl_anchor_sample sample = {
        .level = level, .index = anchor - anchors->levels[level].first, .is_object = is_object};
    if (is_object) {
        const fl_box box = fl_anchors_box(anchors, anchor);
        float iou;
        fl_box_encode(fl_box_match(box, scene->objects, scene->object_count, &iou)->box, box,
                      FL_ANCHOR_CODING, sample.deltas);
    }
    return sample;
}

int64_t fl_sample_anchors(const fl_anchors *anchors, const fl_scene *scene, fl_anchor_matches *matches,
                          int64_t wanted, fl_random *random, fl_rank *room, fl_anchor_sample *samples) {
    int64_t count =
        draw(matches->objects, matches->object_count, FL_MAX(wanted / ANCHORS_PER_OBJECT, 1), random);
    for (int64_t i = 0; i < count; i++)
        room[i] = matches->objects[i];

    /* Nearly every anchor is background, so drawing again after a miss beats listing them. */
    const int64_t total = FL_MIN(wanted, count + matches->background_count);
    while (count < total) {
        const uint64_t anchor = fl_random_below(random, (uint64_t)anchors->count);
        if (matches->marks[anchor] == FL_ANCHOR_BACKGROUND) {
            matches->marks[anchor] = FL_ANCHOR_IGNORED;
            room[count++] = anchor;
        }
    }
    fl_ranks_sort(room, count);
    for (int64_t i = 0; i < count; i++)
        samples[i] =
            describe_anchor(anchors, scene, (int32_t)room[i], matches->marks[room[i]] == FL_ANCHOR_OBJECT);
    return count;
}

/* NULL for the background. */
static const fl_object *object_of(fl_box box, const fl_scene *scene) {
    float iou;
    const fl_object *object = fl_box_match(box, scene->objects, scene->object_count, &iou);
    return iou >= REGION_IOU ? object : NULL;
}

int64_t fl_sample_regions(const fl_box *boxes, int64_t count, const fl_scene *scene, int64_t wanted,
                          fl_random *random, uint32_t *room, fl_region *regions) {
    int64_t matched = 0;
    for (int64_t i = 0, end = count; i < count; i++)
        room[object_of(boxes[i], scene) ? matched++ : --end] = (uint32_t)i;
    const int64_t objects = draw(room, matched, FL_MAX(wanted / REGIONS_PER_OBJECT, 1), random);
    const int64_t others = draw(room + matched, count - matched, wanted - objects, random);
    for (int64_t i = 0; i < objects; i++) {
        const fl_object *object = object_of(boxes[room[i]], scene);
        regions[i] = (fl_region){.box = boxes[room[i]], .target = object->label + 1};
        fl_box_encode(object->box, regions[i].box, FL_REGION_CODING, regions[i].deltas);
    }
    for (int64_t i = 0; i < others; i++)
        regions[objects + i] = (fl_region){.box = boxes[room[matched + i]]};
    return objects + others;
}
