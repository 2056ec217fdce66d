/* The boxes that each stage's outputs stand for, as torchvision's filter_proposals and postprocess_detections
 * find them. An output that is not a number gives no box. */
#ifndef FL_NN_DETECTION_PROPOSALS_H
#define FL_NN_DETECTION_PROPOSALS_H

#include "nn/detection/anchors.h"
#include "nn/detection/ranks.h"
#include "nn/detection/targets.h"

/* Working memory for fl_propose. */
typedef struct {
    fl_rank *ranks;   /* (FL_MAX_LEVELS + 1) x candidates */
    float *survivors; /* FL_MAX_LEVELS x FL_SURVIVOR_FLOATS x proposals */
} fl_proposal_room;

/* Writes the proposals of one picture, the best first, and gives their number. */
int64_t fl_propose(const fl_anchors *anchors, const fl_anchor_outputs *outputs, int64_t picture,
                   const fl_scene *scene, fl_proposal_counts counts, fl_proposal_room room,
                   fl_box *proposals);

/* What the second stage made of one picture's proposals. */
typedef struct {
    const fl_box *proposals;
    const float *logits, *deltas;
    int64_t count, width; /* proposals, and the logits of each */
} fl_verdicts;

/* No more of a proposal's classes than this can score enough to be detected. */
enum { FL_MAX_LIKELY_CLASSES = 20 };

/* Writes up to FL_MAX_DETECTIONS, the surest first, and gives their number. `room` has FL_MAX_LIKELY_CLASSES
 * ranks for each proposal. */
int32_t fl_conclude(const fl_verdicts *verdicts, const fl_scene *scene, fl_rank *room,
                    fl_detection *detections);

#endif
