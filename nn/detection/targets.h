/* What passes between a detector's layers, which back ends compute, and its proposals and sampling, which the
 * host settles. The formulas are those of torchvision's Faster R-CNN.
 *
 * Upsample-add gives inputs[0] + inputs[1], the latter enlarged: row y reads its row
 * floor(y * its height / height), and so for columns.
 *
 * Anchor scores read two nodes for each level in turn: objectness, of A channels, and deltas, of 4 * A. They
 * end the first stage, and no node reads them.
 *
 * RoIAlign reads a node for each level, and begins the second stage. It is torchvision's with aligned=False
 * and FL_ROI_SAMPLES points along each side of a bin.
 *
 * Region scores read logits, of classes + 1 with the background first, and four deltas for each of them. They
 * are the last node. */
#ifndef FL_NN_DETECTION_TARGETS_H
#define FL_NN_DETECTION_TARGETS_H

#include "base/boxes.h"

enum { FL_BOX_DELTAS = 4, FL_ROI_SAMPLES = 2 };

/* Both box losses are smooth L1: d * d / (2 * beta) below beta, and |d| - beta / 2 from there on. */
#define FL_BOX_LOSS_BETA (1.0F / 9)

/* One level's outputs, in the host's memory. Anchor (y * width + x) * A + a has channel a of the objectness,
 * and channels 4 * a to 4 * a + 3 of the deltas. */
typedef struct {
    const float *objectness; /* pictures x anchors: logits */
    const float *deltas;     /* pictures x anchors x 4 */
} fl_level_outputs;

typedef struct {
    const fl_level_outputs *levels;
} fl_anchor_outputs;

typedef struct {
    int32_t picture, level, index; /* no two samples have the same three */
    int32_t is_object;             /* 0 or 1 */
    float deltas[FL_BOX_DELTAS];   /* if it is */
} fl_anchor_sample;

typedef struct {
    int32_t picture, level;
    fl_box box;                  /* in the cells of its level; finite */
    int32_t target;              /* when training: 0 for the background, or the label + 1 */
    float deltas[FL_BOX_DELTAS]; /* unless it is background */
} fl_region;

/* A step's loss is the sum of four:
 *   objectness    binary cross-entropy, summed over the sampled anchors and divided by `anchor_count`
 *   proposal box  the box loss, summed over the deltas of those that are objects, divided by `anchor_count`
 *   class         softmax cross-entropy, summed over the regions and divided by `region_count`
 *   box           the box loss of each object's own class's deltas, summed and divided by `region_count` */
typedef struct {
    const fl_anchor_sample *anchors; /* only when training; in rising order of picture, level and index */
    const fl_region *regions;        /* the second stage's rows, in rising order of picture */
    int64_t anchor_count, region_count;
} fl_detector_targets;

#endif
