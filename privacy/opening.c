#include "privacy/opening.h"

#include "privacy/shamir.h"

#include <stdlib.h>

size_t fl_opening_size(size_t places) {
    return offsetof(fl_opening, places) + places * sizeof(((fl_opening *)NULL)->places[0]);
}

fl_status fl_opening_make(fl_opening *opening, const fl_circle *circle, const fl_masked_sum *sum,
                          const fl_bits *const *answers, fl_error *error) {
    const fl_bits *rows[FL_MAX_MASKED_COHORT];
    size_t places[FL_MAX_MASKED_COHORT];
    size_t holders = 0;
    for (size_t place = 0; place < circle->count && holders < circle->threshold; place++) {
        rows[holders] = answers[place];
        places[holders] = place;
        holders += answers[place] != NULL;
    }
    fl_bits secrets[FL_MAX_MASKED_COHORT];
    if (!fl_shamir_combine(secrets, circle->count, rows, places, holders))
        return FL_CRYPTO_FAILURE(error);
    opening->sum = *sum;
    for (size_t place = 0; place < circle->count; place++) {
        const fl_advert *advert = &circle->adverts[place];
        opening->places[place].secret = secrets[place];
        opening->places[place].mask_key = advert->mask_key;
        if (!fl_places_has(&sum->dealers, place))
            continue;
        bool survived = fl_places_has(&sum->survivors, place);
        fl_bits found;
        if (!(survived ? fl_hash(&found, &secrets[place], sizeof(fl_bits))
                       : fl_agreement_public(&found, &secrets[place])))
            return FL_CRYPTO_FAILURE(error);
        if (!fl_bits_equal(&found, survived ? &advert->commitment : &advert->mask_key))
            return FL_REJECT(error, "the shares of trainer %u's secret do not fit together", advert->trainer);
    }
    return FL_OK;
}

/* The masks that a dealer that dropped would have added for the survivors, and that cancel theirs. */
static fl_mask *add_pair_masks(const fl_opening *opening, size_t dropped, fl_mask *next) {
    fl_agreement *theirs = fl_agreement_new(&opening->places[dropped].secret);
    for (size_t place = 0; next && place < FL_MAX_MASKED_COHORT; place++) {
        if (!fl_places_has(&opening->sum.survivors, place))
            continue;
        const fl_bits *key = &opening->places[place].mask_key;
        next = fl_pair_mask(next, theirs, dropped, key, place, &opening->sum.binding) ? next + 1 : NULL;
    }
    fl_agreement_free(theirs);
    return next;
}

fl_status fl_opening_unmask(const fl_opening *opening, uint64_t *words, fl_range range, fl_error *error) {
    const fl_masked_sum *sum = &opening->sum;
    size_t survivors = fl_places_count(&sum->survivors);
    if (!fl_places_within(&sum->survivors, &sum->dealers))
        return FL_FAIL(error, "the scheduler lists a survivor that dealt no shares");
    size_t count = survivors * (1 + fl_places_count(&sum->dealers) - survivors);
    fl_mask *masks = calloc(count + 1, sizeof *masks);
    if (!masks)
        return FL_NO_MEMORY(error);
    fl_mask *next = masks;
    for (size_t place = 0; next && place < FL_MAX_MASKED_COHORT; place++) {
        if (!fl_places_has(&sum->dealers, place))
            continue;
        if (!fl_places_has(&sum->survivors, place))
            next = add_pair_masks(opening, place, next);
        else if (fl_self_mask(next, &opening->places[place].secret, &sum->binding))
            next++->subtract = true;
        else
            next = NULL;
    }
    fl_status status = next ? fl_masks_apply(masks, count, words, range.begin, (size_t)range.size, error)
                            : FL_CRYPTO_FAILURE(error);
    free(masks);
    return status;
}
