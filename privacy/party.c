#include "privacy/party.h"

#include "base/text.h"
#include "job/fixed_point.h"
#include "privacy/shamir.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    fl_bits cipher, pairs, self;
} secrets;

/* The two that are shared are below 2^255. X25519 ignores that bit. */
static bool derive_secrets(const fl_party *party, secrets *own) {
    bool good = fl_derive(own, sizeof *own, &party->memory.seed, &(fl_bits){0}, "secrets");
    own->pairs.bytes[FL_KEY_BYTES - 1] &= 0x7F;
    own->self.bytes[FL_KEY_BYTES - 1] &= 0x7F;
    return good;
}

fl_status fl_party_begin(fl_party *party, const fl_session *session, fl_error *error) {
    memset(&party->memory, 0, sizeof party->memory);
    party->memory.session = *session;
    return fl_bits_draw(&party->memory.seed) ? FL_OK : FL_FAIL(error, "OpenSSL has no entropy for a key");
}

fl_status fl_party_advertise(const fl_party *party, fl_advert *advert, fl_error *error) {
    *advert = (fl_advert){.trainer = party->trainer, .samples = party->samples};
    secrets own;
    fl_bits statement;
    bool good = derive_secrets(party, &own) && fl_agreement_public(&advert->cipher_key, &own.cipher) &&
                fl_agreement_public(&advert->mask_key, &own.pairs) &&
                fl_hash(&advert->commitment, &own.self, sizeof own.self) &&
                fl_advert_statement(&statement, &party->memory.session, advert) &&
                fl_sign(&advert->signature, party->keyring.secret, &statement);
    explicit_bzero(&own, sizeof own);
    return good ? FL_OK : FL_CRYPTO_FAILURE(error);
}

/* Dealing. */

static fl_status check_peer(const fl_party *party, const fl_advert *advert, fl_error *error) {
    const fl_recipe *recipe = &party->job->recipe;
    fl_bits statement;
    if (!fl_advert_statement(&statement, &party->memory.session, advert))
        return FL_CRYPTO_FAILURE(error);
    if (advert->trainer >= recipe->federation.trainers || fl_recipe_revokes(recipe, advert->trainer))
        return FL_REJECT(error, "the cohort holds trainer %u, which is revoked or not in the job",
                         advert->trainer);
    if (!fl_keyring_verify(&party->keyring, advert->trainer, &advert->signature, &statement))
        return FL_REJECT(
            error,
            "trainer %u did not sign its keys for this round with the key on this site's roster; "
            "if its key was replaced, every site needs its new folder",
            advert->trainer);
    int64_t most = recipe->federation.max_samples;
    if (advert->samples == 0 || (most > 0 && advert->samples > most))
        return FL_REJECT(error, "the cohort holds trainer %u with %u samples, which the job does not allow",
                         advert->trainer, advert->samples);
    return FL_OK;
}

static fl_status check_keys_differ(const fl_circle *circle, fl_error *error) {
    for (const fl_advert *one = circle->adverts; one < circle->adverts + circle->count; one++)
        for (const fl_advert *other = circle->adverts; other < one; other++)
            if (fl_bits_equal(&one->mask_key, &other->mask_key) ||
                fl_bits_equal(&one->cipher_key, &other->cipher_key))
                return FL_REJECT(error, "trainers %u and %u have the same keys", other->trainer,
                                 one->trainer);
    return FL_OK;
}

static fl_status check_circle(const fl_party *party, uint32_t *own_place, fl_error *error) {
    const fl_circle *circle = &party->circle;
    const fl_recipe *recipe = &party->job->recipe;
    size_t least = fl_masking_threshold(recipe, circle->count);
    if (circle->threshold < least || circle->threshold > circle->count)
        return FL_REJECT(error,
                         "the threshold is %" PRIu64 ", but a cohort of %" PRIu64 " needs %zu to %" PRIu64,
                         circle->threshold, circle->count, least, circle->count);
    fl_advert own;
    FL_TRY(fl_party_advertise(party, &own, error));
    uint64_t weight = 0;
    bool listed = false;
    for (uint32_t place = 0; place < circle->count; place++) {
        const fl_advert *advert = &circle->adverts[place];
        if (place > 0 && advert->trainer <= advert[-1].trainer)
            return FL_REJECT(error, "the cohort holds trainer %u twice, or out of order", advert->trainer);
        if (memcmp(advert, &own, sizeof own) == 0) {
            listed = true;
            *own_place = place;
        } else if (advert->trainer != party->trainer) {
            FL_TRY(check_peer(party, advert, error));
        }
        weight += fl_recipe_weight(recipe, advert->samples);
    }
    if (!listed)
        return FL_REJECT(error, "the cohort lacks the keys that this trainer now has");
    if (circle->total_weight < weight || circle->total_weight > fl_masking_most_weight(weight))
        return FL_REJECT(error, "the total weight is %" PRIu64 ", but the cohort signed for %" PRIu64,
                         circle->total_weight, weight);
    return check_keys_differ(circle, error);
}

static bool derive_envelope_key(const fl_party *party, fl_bits *key, size_t peer, bool outgoing) {
    size_t own = party->memory.place;
    char purpose[48];
    fl_format(purpose, sizeof purpose, "shares %zu to %zu", outgoing ? own : peer, outgoing ? peer : own);
    return fl_derive(key, sizeof *key, &party->links[peer], &party->memory.context, purpose);
}

static fl_status make_links(fl_party *party, const fl_bits *secret, fl_error *error) {
    fl_agreement *ours = fl_agreement_new(secret);
    fl_status status = ours ? FL_OK : FL_CRYPTO_FAILURE(error);
    for (size_t place = 0; status == FL_OK && place < party->circle.count; place++)
        if (!fl_agree(&party->links[place], ours, &party->circle.adverts[place].cipher_key))
            status = FL_REJECT(error, "the keys of trainer %u are unfit", party->memory.trainers[place]);
    fl_agreement_free(ours);
    return status;
}

static bool split(const fl_party *party, fl_bits *shares, const fl_bits *secret, const char *purpose) {
    const fl_party_memory *memory = &party->memory;
    fl_mask source = {0};
    bool good = fl_derive(source.key, sizeof source.key, &memory->seed, &memory->context, purpose) &&
                fl_shamir_split(shares, memory->count, memory->threshold, secret, &source);
    explicit_bzero(&source, sizeof source);
    return good;
}

static bool make_envelopes(const fl_party *party, const secrets *own, fl_envelope *envelopes) {
    struct {
        fl_bits self[FL_MAX_MASKED_COHORT], pairs[FL_MAX_MASKED_COHORT], key;
        fl_shares shares;
    } work;
    bool good = split(party, work.self, &own->self, "self polynomial") &&
                split(party, work.pairs, &own->pairs, "pairs polynomial");
    for (size_t place = 0; good && place < party->memory.count; place++) {
        work.shares = (fl_shares){work.self[place], work.pairs[place]};
        good = derive_envelope_key(party, &work.key, place, true) &&
               fl_encrypt(envelopes[place].bytes, &work.shares, sizeof work.shares, &work.key);
    }
    explicit_bzero(&work, sizeof work);
    return good;
}

fl_status fl_party_deal(fl_party *party, uint64_t threshold, uint64_t total_weight, const void *adverts,
                        size_t count, fl_envelope *envelopes, fl_error *error) {
    fl_party_memory *memory = &party->memory;
    const fl_recipe *recipe = &party->job->recipe;
    if (count < (size_t)recipe->federation.min_per_round || count > (size_t)recipe->federation.per_round)
        return FL_REJECT(error,
                         "the cohort has %zu trainers, but the job's minimum is %" PRId64
                         " and its maximum %" PRId64,
                         count, recipe->federation.min_per_round, recipe->federation.per_round);
    fl_circle *circle = &party->circle;
    circle->session = memory->session;
    circle->threshold = threshold;
    circle->total_weight = total_weight;
    circle->count = count;
    memcpy(circle->adverts, adverts, count * sizeof(fl_advert));
    uint32_t own_place = 0;
    FL_TRY(check_circle(party, &own_place, error));
    fl_bits context;
    if (!fl_circle_context(&context, circle))
        return FL_CRYPTO_FAILURE(error);
    /* Two circles could each release one of its secrets. */
    if (memory->dealt && !fl_bits_equal(&context, &memory->context))
        return FL_REJECT(error, "it has already shared these keys with another cohort");
    memory->dealt = true;
    memory->context = context;
    memory->threshold = (uint32_t)threshold;
    memory->count = (uint32_t)count;
    memory->place = own_place;
    for (size_t place = 0; place < count; place++)
        memory->trainers[place] = circle->adverts[place].trainer;
    secrets own;
    fl_status status =
        derive_secrets(party, &own) ? make_links(party, &own.cipher, error) : FL_CRYPTO_FAILURE(error);
    if (status == FL_OK && !make_envelopes(party, &own, envelopes))
        status = FL_CRYPTO_FAILURE(error);
    explicit_bzero(&own, sizeof own);
    return status;
}

/* Each list that it is shown is part of the one before, holds this trainer, and meets the threshold. */
static fl_status check_list(const fl_party *party, const char *name, const fl_places *list,
                            const fl_places *before, fl_error *error) {
    const fl_party_memory *memory = &party->memory;
    if (!fl_places_within(list, before) || !fl_places_has(list, memory->place))
        return FL_REJECT(error, "the list of %s has a stranger in it, or lacks this trainer", name);
    if (fl_places_count(list) < memory->threshold)
        return FL_REJECT(error, "the list of %s has %zu trainers, below the threshold of %u", name,
                         fl_places_count(list), memory->threshold);
    return FL_OK;
}

fl_status fl_party_receive(fl_party *party, const fl_places *dealers, const fl_envelope *envelopes,
                           fl_error *error) {
    fl_party_memory *memory = &party->memory;
    fl_places everyone = fl_places_first(memory->count);
    FL_TRY(check_list(party, "dealers", dealers, &everyone, error));
    if (memory->masked && !fl_places_equal(dealers, &memory->dealers))
        return FL_REJECT(error, "it has already masked its update for another list of dealers");
    memory->dealers = *dealers;
    for (size_t place = 0; place < memory->count; place++) {
        fl_bits key;
        bool good = !fl_places_has(dealers, place) ||
                    (derive_envelope_key(party, &key, place, false) &&
                     fl_decrypt(&party->held[place], envelopes[place].bytes, sizeof(fl_shares), &key));
        explicit_bzero(&key, sizeof key);
        if (!good)
            return FL_REJECT(error,
                             "the shares from trainer %u do not open: they were altered, or made for another "
                             "cohort or weight",
                             memory->trainers[place]);
    }
    return FL_OK;
}

/* Masking. */

static fl_status derive_masks(const fl_party *party, fl_mask *masks, fl_error *error) {
    const fl_party_memory *memory = &party->memory;
    secrets own;
    fl_agreement *ours = derive_secrets(party, &own) ? fl_agreement_new(&own.pairs) : NULL;
    fl_status status =
        ours && fl_self_mask(masks++, &own.self, &memory->binding) ? FL_OK : FL_CRYPTO_FAILURE(error);
    for (size_t place = 0; status == FL_OK && place < memory->count; place++) {
        if (place == memory->place || !fl_places_has(&memory->dealers, place))
            continue;
        if (!fl_pair_mask(masks++, ours, memory->place, &party->circle.adverts[place].mask_key, place,
                          &memory->binding))
            status = FL_REJECT(error, "the keys of trainer %u are unfit", memory->trainers[place]);
    }
    fl_agreement_free(ours);
    explicit_bzero(&own, sizeof own);
    return status;
}

/* Encodes each span just before its masks pass over it, while it is in the cache. */
static fl_status encode(fl_party *party, const fl_mask *masks, const float *delta, uint64_t *words,
                        fl_error *error) {
    enum { SPAN = 32768 };
    uint64_t weight = fl_recipe_weight(&party->job->recipe, party->samples);
    uint64_t any = 0;
    for (int64_t at = 0; at < party->job->parts.size; at += SPAN) {
        size_t count = (size_t)FL_MIN(SPAN, party->job->parts.size - at);
        uint64_t *span = words + at;
        memset(span, 0, count * sizeof *span);
        fl_fixed_add(span, delta + at, count, weight, party->circle.total_weight);
        for (size_t i = 0; any == 0 && i < count; i++)
            any = span[i];
        FL_TRY(fl_masks_apply(masks, fl_places_count(&party->memory.dealers), span, at, count, error));
    }
    party->memory.blank = any == 0;
    return FL_OK;
}

fl_status fl_party_mask(fl_party *party, const fl_bits *model, const fl_bits *terms, const float *delta,
                        uint64_t *words, bool *differs, fl_error *error) {
    fl_party_memory *memory = &party->memory;
    fl_bits binding;
    fl_bits update;
    if (!fl_masking_binding(&binding, &memory->context, &memory->dealers, model, terms) ||
        !fl_hash(&update, delta, (size_t)party->job->parts.size * sizeof *delta))
        return FL_CRYPTO_FAILURE(error);
    *differs = memory->masked &&
               !(fl_bits_equal(&binding, &memory->binding) && fl_bits_equal(&update, &memory->update));
    if (*differs)
        return FL_REJECT(error, "it has already put another update under this round's masks");
    memory->masked = true;
    memory->model = *model;
    memory->update = update;
    memory->binding = binding;
    fl_mask masks[FL_MAX_MASKED_COHORT];
    fl_status status = derive_masks(party, masks, error);
    if (status == FL_OK)
        status = encode(party, masks, delta, words, error);
    explicit_bzero(masks, sizeof masks);
    return status;
}

/* Unmasking. */

fl_status fl_party_pledge(fl_party *party, const fl_places *survivors, fl_error *error) {
    fl_party_memory *memory = &party->memory;
    if (memory->pledged)
        return FL_REJECT(error, "it has already signed a list of survivors");
    if (!memory->masked)
        return FL_REJECT(error, "it is asked to sign a list of survivors, but has sent no update for it");
    FL_TRY(check_list(party, "survivors", survivors, &memory->dealers, error));
    memory->pledged = true;
    memory->survivors = *survivors;
    for (size_t place = 0; place < memory->count; place++)
        if (fl_places_has(&memory->dealers, place))
            memory->answer[place] =
                fl_places_has(survivors, place) ? party->held[place].self : party->held[place].pairs;
    explicit_bzero(&memory->seed, sizeof memory->seed);
    explicit_bzero(party->links, sizeof party->links);
    explicit_bzero(party->held, sizeof party->held);
    return FL_OK;
}

fl_status fl_party_sign(const fl_party *party, fl_signature *signature, fl_error *error) {
    fl_bits statement;
    bool good = fl_survivors_statement(&statement, &party->memory.binding, &party->memory.survivors) &&
                fl_sign(signature, party->keyring.secret, &statement);
    return good ? FL_OK : FL_CRYPTO_FAILURE(error);
}

fl_status fl_party_check_consent(const fl_party *party, const fl_places *signers,
                                 const fl_signature *signatures, fl_error *error) {
    const fl_party_memory *memory = &party->memory;
    fl_bits statement;
    if (!fl_survivors_statement(&statement, &memory->binding, &memory->survivors))
        return FL_CRYPTO_FAILURE(error);
    uint32_t agreed = 0;
    for (size_t place = 0; place < memory->count && agreed < memory->threshold; place++)
        agreed += fl_places_has(signers, place) && fl_places_has(&memory->survivors, place) &&
                  fl_keyring_verify(&party->keyring, memory->trainers[place], &signatures[place], &statement);
    if (agreed < memory->threshold)
        return FL_REJECT(
            error,
            "only %u trainers signed the same survivors and model as it did, below the threshold "
            "of %u",
            agreed, memory->threshold);
    return FL_OK;
}
