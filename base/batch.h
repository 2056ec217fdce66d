/* What datasets/ hands to nn/ for one step. The memory is the host's, and is only borrowed. */
#ifndef FL_BASE_BATCH_H
#define FL_BASE_BATCH_H

#include "base/boxes.h"

/* What a sample is. Data and model must agree on it. A scene is a picture of any size, with boxes. Text is
 * sessions to a network, each a run of words. A table's sample is one of its rows. */
typedef enum {
    FL_SAMPLE_IMAGE,
    FL_SAMPLE_SESSION,
    FL_SAMPLE_SCENE,
    FL_SAMPLE_TEXT,
    FL_SAMPLE_TABLE
} fl_sample_kind;

/* A click on an item outside the vocabulary. As an input its embedding is zero. As a target it is skipped in
 * training; in a test it is a miss that adds nothing to the loss. */
enum { FL_UNKNOWN_ITEM = -1 };

/* One picture of a batch, as resized and flipped. It fills the top left of its part of `inputs`. */
typedef struct {
    int32_t height, width;
    int32_t object_count;     /* may be 0; not read when detecting */
    const fl_object *objects; /* each within the picture, and with some area. Training leaves crowds out */
} fl_scene;

typedef struct fl_resident fl_resident;

/* The fields of the other kinds are NULL. */
typedef struct {
    int64_t size; /* samples */

    const float *inputs;   /* images and scenes: size x channels x height x width; tables: size x features */
    const int32_t *labels; /* images and tables: size; NULL when predicting */

    /* For the sigmoid cross-entropy (each from 0 to 1) and the squared error: size x outputs. Without them
     * the labels serve: as the target itself if the model has one output, and otherwise one-hot. */
    const float *targets;

    /* In place of `inputs`, a batch may name images that are on the network's device already. */
    const fl_resident *resident;
    const uint32_t *indices; /* size */

    /* Each click after a session's first is a target, predicted from the clicks before it. Every session
     * starts from a zero state, and they come in no order of length. */
    const int32_t *lengths; /* sessions: size; clicks in each, at least 2, or at least 1 when predicting */

    /* Sessions: the sum of `lengths`, back to back with no padding. Tables: size x id columns, in which
     * FL_UNKNOWN_ITEM is a missing or unseen value. */
    const int32_t *items;

    const fl_scene *scenes; /* scenes: size */
    int64_t height, width;  /* scenes: of `inputs`, which is normalised and padded with zeros */
} fl_batch;

#endif
