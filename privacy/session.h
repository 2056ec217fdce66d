/* What every role of secure aggregation computes alike. A session is one attempt at one round, with keys of
 * its own; docs/secure-aggregation.md has the protocol.
 *
 * The structs here have no padding, and travel and are hashed as they lie in memory, little-endian. */
#ifndef FL_PRIVACY_SESSION_H
#define FL_PRIVACY_SESSION_H

#include "job/recipe.h"
#include "privacy/masks.h"
#include "privacy/primitives.h"

typedef struct {
    uint8_t job[FL_JOB_ID_BYTES];
    uint64_t round, id;
} fl_session;

/* A trainer's signed keys for one session. */
typedef struct {
    uint32_t trainer, samples;
    fl_bits cipher_key, mask_key; /* public: for shares, and for pairs' masks */
    fl_bits commitment;           /* the hash of its own mask's secret */
    fl_signature signature;
} fl_advert;

/* Those who exchange keys, by ascending id. A trainer's index here is its place. */
typedef struct {
    fl_session session;
    uint64_t threshold, total_weight, count;
    fl_advert adverts[FL_MAX_MASKED_COHORT];
} fl_circle;

/* Some of a circle's places. */
typedef struct {
    uint8_t bits[FL_MAX_MASKED_COHORT / 8];
} fl_places;

/* One trainer's shares of another's two secrets, and the same encrypted. */
typedef struct {
    fl_bits self, pairs;
} fl_shares;

typedef struct {
    uint8_t bytes[sizeof(fl_shares) + FL_TAG_BYTES];
} fl_envelope;

bool fl_places_has(const fl_places *set, size_t place);
void fl_places_add(fl_places *set, size_t place);
size_t fl_places_count(const fl_places *set);
bool fl_places_equal(const fl_places *a, const fl_places *b);
bool fl_places_within(const fl_places *part, const fl_places *whole);
fl_places fl_places_first(size_t count);

/* The fewest of a cohort that must remain: more than two thirds, and no fewer than the job's minimum. */
size_t fl_masking_threshold(const fl_recipe *recipe, size_t cohort);

/* The largest total weight that trainers with this much between them accept. The rest is that of absent
 * members, for which they have only the scheduler's word; more could round light trainers' updates to 0. */
uint64_t fl_masking_most_weight(uint64_t signed_weight);

/* The long-term signing keys that a role's own folder fixes. */
typedef struct {
    const fl_roster *roster;
    const uint8_t *secret; /* a trainer's */
} fl_keyring;

/* For virtual trainers, which have no folder: one key that all share, and that guards nothing. */
extern const fl_keyring fl_virtual_keyring;

bool fl_keyring_verify(const fl_keyring *keyring, uint32_t trainer, const fl_signature *signature,
                       const fl_bits *statement);

/* The digests below return false if OpenSSL fails. Each covers the one before it. */

/* What an advert's signature is of. */
bool fl_advert_statement(fl_bits *statement, const fl_session *session, const fl_advert *advert);

/* Shares are encrypted under this, so they open only for those who were shown the same circle. */
bool fl_circle_context(fl_bits *context, const fl_circle *circle);

/* Masks derive from this, so they cancel only between those who began from the same model and terms. */
bool fl_masking_binding(fl_bits *binding, const fl_bits *context, const fl_places *dealers,
                        const fl_bits *model, const fl_bits *terms);

/* What survivors sign. */
bool fl_survivors_statement(fl_bits *statement, const fl_bits *binding, const fl_places *survivors);

/* A trainer's own mask, which it adds. */
bool fl_self_mask(fl_mask *mask, const fl_bits *secret, const fl_bits *binding);

/* The mask of a pair, with the sign that it has at the place `own`: the earlier place adds it. The places go
 * into its key, so a copy of another's public key cannot cancel that one's masks. */
bool fl_pair_mask(fl_mask *mask, fl_agreement *ours, size_t own, const fl_bits *theirs, size_t peer,
                  const fl_bits *binding);

#endif
