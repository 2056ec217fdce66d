#include "nn/detection/proposals.h"

#include "nn/detection/geometry.h"
#include "nn/detection/suppression.h"

#include <math.h>

#define PROPOSAL_IOU 0.7F
#define PROPOSAL_SIDE 1e-3F
#define DETECTION_IOU 0.5F
#define DETECTION_SIDE 1e-2F
#define DETECTION_SCORE 0.05F

/* A proposal suppresses only those of its own level. */
int64_t fl_propose(const fl_anchors *anchors, const fl_anchor_outputs *outputs, int64_t picture,
                   const fl_scene *scene, fl_proposal_counts counts, fl_proposal_room room,
                   fl_box *proposals) {
    fl_survivors survivors[FL_MAX_LEVELS];
    int64_t candidates = 0, count = 0;
    for (int64_t i = 0; i < anchors->level_count; i++) {
        const fl_anchor_level *level = &anchors->levels[i];
        candidates += fl_ranks_of_best(outputs->levels[i].objectness + picture * level->count, level->count,
                                       (uint32_t)level->first, counts.candidates, room.ranks + candidates);
        survivors[i] =
            fl_survivors_in(room.survivors + i * FL_SURVIVOR_FLOATS * counts.proposals, counts.proposals);
    }
    fl_ranks_sort(room.ranks, candidates);
    for (int64_t i = 0; i < candidates && count < counts.proposals; i++) {
        const int32_t anchor = (int32_t)fl_rank_index(room.ranks[i]),
                      level = fl_anchors_level(anchors, anchor);
        const int64_t row = picture * anchors->levels[level].count + anchor - anchors->levels[level].first;
        fl_box box = fl_box_decode(outputs->levels[level].deltas + row * FL_BOX_DELTAS,
                                   fl_anchors_box(anchors, anchor), FL_ANCHOR_CODING);
        if (fl_box_clip(&box, (float)scene->width, (float)scene->height, PROPOSAL_SIDE) &&
            fl_survivors_admit(&survivors[level], box, PROPOSAL_IOU))
            proposals[count++] = box;
    }
    return count;
}

/* Ranks one proposal's likely classes by their softmax. */
static int64_t rank_classes(const float *logits, int64_t width, int64_t first, fl_rank *ranks) {
    float top = logits[0];
    double sum = 0;
    int64_t count = 0;
    for (int64_t i = 1; i < width; i++)
        top = FL_MAX(top, logits[i]);
    for (int64_t i = 0; i < width; i++)
        sum += expf(logits[i] - top);
    for (int64_t i = 1; i < width; i++) {
        const float score = (float)(expf(logits[i] - top) / sum);
        if (score > DETECTION_SCORE)
            ranks[count++] = fl_rank_of(score, (uint32_t)(first + i));
    }
    return count;
}

static bool repeats(fl_detection found, const fl_detection *detections, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        if (detections[i].label == found.label && fl_box_iou(detections[i].box, found.box) > DETECTION_IOU)
            return true;
    return false;
}

int32_t fl_conclude(const fl_verdicts *verdicts, const fl_scene *scene, fl_rank *room,
                    fl_detection *detections) {
    const int64_t width = verdicts->width;
    int64_t candidates = 0;
    int32_t count = 0;
    for (int64_t i = 0; i < verdicts->count; i++)
        candidates += rank_classes(verdicts->logits + i * width, width, i * width, room + candidates);
    fl_ranks_sort(room, candidates);
    for (int64_t i = 0; i < candidates && count < FL_MAX_DETECTIONS; i++) {
        const int64_t index = fl_rank_index(room[i]);
        fl_detection found = {fl_box_decode(verdicts->deltas + index * FL_BOX_DELTAS,
                                            verdicts->proposals[index / width], FL_REGION_CODING),
                              (int32_t)(index % width - 1), fl_rank_score(room[i])};
        if (fl_box_clip(&found.box, (float)scene->width, (float)scene->height, DETECTION_SIDE) &&
            !repeats(found, detections, count))
            detections[count++] = found;
    }
    return count;
}
