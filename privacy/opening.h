/* Taking the masks off a sum: the scheduler recovers the secrets from survivors' shares, and each server
 * derives the masks from them. */
#ifndef FL_PRIVACY_OPENING_H
#define FL_PRIVACY_OPENING_H

#include "base/slices.h"
#include "privacy/session.h"

/* What a masked sum holds. */
typedef struct {
    fl_bits binding;
    fl_places dealers, survivors;
} fl_masked_sum;

/* It travels as it lies, up to its last place. */
typedef struct {
    fl_masked_sum sum;
    struct {
        fl_bits secret; /* of a survivor's own mask, or of the pairs' masks of a dealer that dropped */
        fl_bits mask_key;
    } places[FL_MAX_MASKED_COHORT];
} fl_opening;

size_t fl_opening_size(size_t places);

/* `answers` has each place's released shares, or NULL; at least the threshold have them. FL_INVALID if they
 * do not give the secrets that the adverts stand for. */
fl_status fl_opening_make(fl_opening *opening, const fl_circle *circle, const fl_masked_sum *sum,
                          const fl_bits *const *answers, fl_error *error);

/* Leaves in `words`, which are those of `range`, the sum of the survivors' encoded updates. */
fl_status fl_opening_unmask(const fl_opening *opening, uint64_t *words, fl_range range, fl_error *error);

#endif
