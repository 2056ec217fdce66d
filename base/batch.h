/* What datasets/ hands to nn/ for one step. The memory is the host's, and is only borrowed. */
#ifndef FL_BASE_BATCH_H
#define FL_BASE_BATCH_H

#include <stdint.h>

/* What a sample is. Data and model must agree on it. */
typedef enum { FL_SAMPLE_IMAGE, FL_SAMPLE_SESSION } fl_sample_kind;

/* A click on an item outside the vocabulary. As an input its embedding is zero. As a target it is skipped in
 * training; in a test it is a miss that adds nothing to the loss. */
enum { FL_UNKNOWN_ITEM = -1 };

/* The fields of the other kind are NULL. */
typedef struct {
    int64_t size; /* samples */

    const float *inputs;   /* images: size x channels x height x width */
    const int32_t *labels; /* images: size; NULL when predicting */

    /* Each click after a session's first is a target, predicted from the clicks before it. Every session
     * starts from a zero state, and they come in no order of length. */
    const int32_t *lengths; /* sessions: size; clicks in each, at least 2, or at least 1 when predicting */
    const int32_t *items;   /* sessions: the sum of `lengths`, back to back with no padding */
} fl_batch;

#endif
