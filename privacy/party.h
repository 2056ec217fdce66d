/* A trainer's side of one session of secure aggregation. It trusts nothing that it is shown: a step gives
 * FL_INVALID, with the reason, to refuse.
 *
 * The steps come in this order. Whatever one gives may leave the site only once `memory` is on disk. Given
 * that memory, a restarted trainer repeats its steps with the same results, and refuses any other. */
#ifndef FL_PRIVACY_PARTY_H
#define FL_PRIVACY_PARTY_H

#include "job/job.h"
#include "privacy/session.h"

typedef struct {
    fl_session session;
    fl_bits seed; /* of all its secrets; wiped by the pledge */
    uint8_t dealt, masked, blank, pledged;
    uint32_t threshold;
    fl_bits context;
    fl_places dealers, survivors;
    fl_bits model, update, binding; /* digests. `blank` says that the update was all zeros */
    uint32_t count, place, trainers[FL_MAX_MASKED_COHORT];
    fl_bits answer[FL_MAX_MASKED_COHORT]; /* from the pledge on: one share for each dealer */
} fl_party_memory;

/* Set the first four. Wipe it after use. */
typedef struct {
    const fl_job *job;
    fl_keyring keyring;
    uint32_t trainer, samples;
    fl_party_memory memory;
    fl_circle circle;
    fl_bits links[FL_MAX_MASKED_COHORT]; /* the secrets that its cipher key has with the others' */
    fl_shares held[FL_MAX_MASKED_COHORT];
} fl_party;

/* Replaces the memory with that of a new session. */
fl_status fl_party_begin(fl_party *party, const fl_session *session, fl_error *error);

fl_status fl_party_advertise(const fl_party *party, fl_advert *advert, fl_error *error);

/* Checks the circle, whose `count` adverts may be unaligned, and makes an envelope for each of its places. */
fl_status fl_party_deal(fl_party *party, uint64_t threshold, uint64_t total_weight, const void *adverts,
                        size_t count, fl_envelope *envelopes, fl_error *error);

/* `envelopes` has one for each place; those of places that did not deal are ignored. */
fl_status fl_party_receive(fl_party *party, const fl_places *dealers, const fl_envelope *envelopes,
                           fl_error *error);

/* Encodes and masks a fit update. The digests are of the model that it began from, and of whatever else the
 * scheduler must have told all alike. Sets `*differs` and refuses if it has already masked another: two under
 * one mask reveal their difference. */
fl_status fl_party_mask(fl_party *party, const fl_bits *model, const fl_bits *terms, const float *delta,
                        uint64_t *words, bool *differs, fl_error *error);

/* Keeps only the shares that this list of survivors calls for, and forgets every other secret. */
fl_status fl_party_pledge(fl_party *party, const fl_places *survivors, fl_error *error);

/* Signs the list that it pledged. */
fl_status fl_party_sign(const fl_party *party, fl_signature *signature, fl_error *error);

/* Whether enough survivors signed that same list for `memory.answer` to be released. `signatures` has one for
 * each place. */
fl_status fl_party_check_consent(const fl_party *party, const fl_places *signers,
                                 const fl_signature *signatures, fl_error *error);

#endif
