#include "privacy/session.h"

#include "base/text.h"

#include <string.h>

_Static_assert(sizeof(fl_advert) == 168 && offsetof(fl_circle, adverts) == 56, "these have no padding");

bool fl_places_has(const fl_places *set, size_t place) {
    return place < FL_MAX_MASKED_COHORT && (set->bits[place / 8] >> place % 8 & 1) != 0;
}

void fl_places_add(fl_places *set, size_t place) {
    set->bits[place / 8] |= (uint8_t)(1U << place % 8);
}

size_t fl_places_count(const fl_places *set) {
    size_t count = 0;
    for (size_t i = 0; i < sizeof set->bits; i++)
        count += (size_t)__builtin_popcount(set->bits[i]);
    return count;
}

bool fl_places_equal(const fl_places *a, const fl_places *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

bool fl_places_within(const fl_places *part, const fl_places *whole) {
    for (size_t i = 0; i < sizeof part->bits; i++)
        if (part->bits[i] & ~whole->bits[i])
            return false;
    return true;
}

fl_places fl_places_first(size_t count) {
    fl_places set = {0};
    for (size_t place = 0; place < count; place++)
        fl_places_add(&set, place);
    return set;
}

size_t fl_masking_threshold(const fl_recipe *recipe, size_t cohort) {
    return FL_MAX(2 * cohort / 3 + 1, (size_t)recipe->federation.min_per_round);
}

uint64_t fl_masking_most_weight(uint64_t signed_weight) {
    return signed_weight << 16;
}

/* The Ed25519 pair whose secret is all zeros. */
static const uint8_t virtual_secret[FL_KEY_BYTES];
static const uint8_t virtual_public[FL_KEY_BYTES] = {
    0x3b, 0x6a, 0x27, 0xbc, 0xce, 0xb6, 0xa4, 0x2d, 0x62, 0xa3, 0xa8, 0xd0, 0x2a, 0x6f, 0x0d, 0x73,
    0x65, 0x32, 0x15, 0x77, 0x1d, 0xe2, 0x43, 0xa6, 0x3a, 0xc0, 0x48, 0xa1, 0x8b, 0x59, 0xda, 0x29};

const fl_keyring fl_virtual_keyring = {.secret = virtual_secret};

bool fl_keyring_verify(const fl_keyring *keyring, uint32_t trainer, const fl_signature *signature,
                       const fl_bits *statement) {
    if (keyring->secret == virtual_secret)
        return fl_verify(signature, virtual_public, statement);
    const fl_roster_entry *entry =
        keyring->roster ? fl_roster_find(keyring->roster, FL_PEER(FL_TRAINER, trainer)) : NULL;
    return entry && fl_verify(signature, entry->signing, statement);
}

/* Each signed or derived digest starts with a label of its own, so that none can stand for another. */
enum { LABEL_BYTES = 24 };

bool fl_advert_statement(fl_bits *statement, const fl_session *session, const fl_advert *advert) {
    struct {
        char label[LABEL_BYTES];
        fl_session session;
        uint8_t advert[offsetof(fl_advert, signature)];
    } text = {"flurry keys", *session, {0}};
    memcpy(text.advert, advert, sizeof text.advert);
    return fl_hash(statement, &text, sizeof text);
}

bool fl_circle_context(fl_bits *context, const fl_circle *circle) {
    return fl_hash(context, circle, offsetof(fl_circle, adverts) + circle->count * sizeof(fl_advert));
}

bool fl_masking_binding(fl_bits *binding, const fl_bits *context, const fl_places *dealers,
                        const fl_bits *model, const fl_bits *terms) {
    const struct {
        char label[LABEL_BYTES];
        fl_bits context;
        fl_places dealers;
        fl_bits model, terms;
    } text = {"flurry binding", *context, *dealers, *model, *terms};
    return fl_hash(binding, &text, sizeof text);
}

bool fl_survivors_statement(fl_bits *statement, const fl_bits *binding, const fl_places *survivors) {
    const struct {
        char label[LABEL_BYTES];
        fl_bits binding;
        fl_places survivors;
    } text = {"flurry survivors", *binding, *survivors};
    return fl_hash(statement, &text, sizeof text);
}

bool fl_self_mask(fl_mask *mask, const fl_bits *secret, const fl_bits *binding) {
    mask->subtract = false;
    return fl_derive(mask->key, sizeof mask->key, secret, binding, "self mask");
}

bool fl_pair_mask(fl_mask *mask, fl_agreement *ours, size_t own, const fl_bits *theirs, size_t peer,
                  const fl_bits *binding) {
    char purpose[48];
    fl_format(purpose, sizeof purpose, "pair mask %zu and %zu", FL_MIN(own, peer), FL_MAX(own, peer));
    fl_bits shared;
    mask->subtract = peer < own;
    bool good =
        fl_agree(&shared, ours, theirs) && fl_derive(mask->key, sizeof mask->key, &shared, binding, purpose);
    explicit_bzero(&shared, sizeof shared);
    return good;
}
