#include "scoring/matching.h"

#include <inttypes.h>
#include <math.h>

/* The object that a detection has matched so far, at one threshold. */
typedef struct {
    size_t object;
    double overlap;
    bool found, excused;
} match;

static double area(fl_box box) {
    return ((double)box.right - box.left) * ((double)box.bottom - box.top);
}

/* Intersection over union; for a crowd, the part of the detection that lies within it. */
static double overlap_of(fl_box box, const fl_object *object) {
    const fl_box shared = {fmaxf(box.left, object->box.left), fmaxf(box.top, object->box.top),
                           fminf(box.right, object->box.right), fminf(box.bottom, object->box.bottom)};
    if (!(shared.right > shared.left && shared.bottom > shared.top))
        return 0;
    return area(shared) /
           (object->kind == FL_OBJECT_CROWD ? area(box) : area(box) + area(object->box) - area(shared));
}

/* Rounded as pycocotools' are. */
static double threshold(int level) {
    return 0.5 + level * ((0.95 - 0.5) / (FL_OVERLAPS - 1));
}

/* An object that must be found beats one that need not; then the larger overlap wins, and then the later. */
static bool is_better(match offer, match best) {
    return !best.found || (offer.excused != best.excused ? best.excused : offer.overlap >= best.overlap);
}

/* `taken` has, for each object, a bit for each threshold at which a surer detection has it. */
static fl_rank judge(const fl_detection *detection, const fl_object *objects, size_t count, uint16_t *taken) {
    match best[FL_OVERLAPS] = {{0}};
    for (size_t i = 0; i < count; i++) {
        if (objects[i].label != detection->label)
            continue;
        const match offer = {i, overlap_of(detection->box, &objects[i]), true,
                             objects[i].kind != FL_OBJECT_PLAIN};
        for (int level = 0; level < FL_OVERLAPS && offer.overlap >= threshold(level); level++)
            if (!(taken[i] >> level & 1) && is_better(offer, best[level]))
                best[level] = offer;
    }
    fl_rank rank = {.label = detection->label, .score = detection->score, .count = 1};
    for (int level = 0; level < FL_OVERLAPS; level++) {
        if (!best[level].found)
            continue;
        (best[level].excused ? rank.excused : rank.hits)[level] = 1;
        if (objects[best[level].object].kind != FL_OBJECT_CROWD)
            taken[best[level].object] |= (uint16_t)(1U << level);
    }
    return rank;
}

static fl_status check_label(const fl_ranking *ranking, int32_t label, fl_error *error) {
    if (label < 0 || (size_t)label >= ranking->classes)
        return FL_REJECT(error, "label %" PRId32 " is outside the %zu classes", label, ranking->classes);
    return FL_OK;
}

fl_status fl_ranking_add_picture(fl_ranking *ranking, const fl_object *objects, size_t object_count,
                                 const fl_detection *detections, size_t detection_count, fl_error *error) {
    uint16_t taken[FL_MAX_OBJECTS] = {0};
    if (object_count > FL_MAX_OBJECTS)
        return FL_REJECT(error, "a picture has %zu objects; the limit is %d", object_count, FL_MAX_OBJECTS);
    for (size_t i = 0; i < object_count; i++) {
        FL_TRY(check_label(ranking, objects[i].label, error));
        ranking->objects[objects[i].label] += objects[i].kind == FL_OBJECT_PLAIN;
    }
    for (size_t i = 0; i < detection_count; i++) {
        FL_TRY(check_label(ranking, detections[i].label, error));
        FL_TRY(fl_ranking_add(ranking, judge(&detections[i], objects, object_count, taken), error));
    }
    ranking->pictures++;
    return FL_OK;
}
