/* Seven trainers, led through a session by a scheduler that is sometimes honest. */
#include "base/random.h"
#include "job/keys.h"
#include "privacy/opening.h"
#include "tests/support/check.h"
#include "trainer/client/releases.h"

#include <math.h>
#include <string.h>

enum { COUNT = 7, THRESHOLD = 5, WEIGHT = 28, VALUES = 9, ALL = (1 << COUNT) - 1 };

static fl_job job;
static fl_key_pair keys[COUNT];
static fl_roster_entry entries[COUNT];
static const fl_roster roster = {entries, COUNT};
static const fl_bits model = {{1}};

static fl_bits terms;
static fl_party parties[COUNT];
static fl_circle circle;
static fl_envelope dealings[COUNT][COUNT];
static float deltas[COUNT][VALUES];
static uint64_t words[COUNT][VALUES];
static fl_signature signatures[COUNT];

#define PLACES(set) (&(fl_places){{(uint8_t)(set)}})

/* The set's first member from `id` on, or COUNT. */
static uint32_t next(unsigned set, uint32_t id) {
    return (uint32_t)__builtin_ctz((set | 1U << COUNT) >> id << id);
}

static void advertise(uint64_t round, uint64_t session) {
    circle = (fl_circle){.session = {.round = round, .id = session},
                         .threshold = THRESHOLD,
                         .total_weight = WEIGHT,
                         .count = COUNT};
    for (uint32_t id = 0; id < COUNT; id++) {
        parties[id] = (fl_party){
            .job = &job, .keyring = {&roster, keys[id].secret.signing}, .trainer = id, .samples = id + 1};
        assert_ok(fl_party_begin(&parties[id], &circle.session, &test_error));
        assert_ok(fl_party_advertise(&parties[id], &circle.adverts[id], &test_error));
    }
}

static fl_status deal(uint32_t id) {
    return fl_party_deal(&parties[id], circle.threshold, circle.total_weight, circle.adverts, circle.count,
                         dealings[id], &test_error);
}

static fl_status receive(uint32_t id, unsigned dealers) {
    fl_envelope envelopes[COUNT];
    for (uint32_t from = 0; from < COUNT; from++)
        envelopes[from] = dealings[from][id];
    return fl_party_receive(&parties[id], PLACES(dealers), envelopes, &test_error);
}

static fl_status mask(uint32_t id, const fl_bits *start) {
    bool differs = false;
    return fl_party_mask(&parties[id], start, &terms, deltas[id], words[id], &differs, &test_error);
}

static fl_status pledge(uint32_t id, unsigned survivors) {
    FL_TRY(fl_party_pledge(&parties[id], PLACES(survivors), &test_error));
    return fl_party_sign(&parties[id], &signatures[id], &test_error);
}

static fl_status consent(uint32_t id, unsigned signers) {
    return fl_party_check_consent(&parties[id], PLACES(signers), signatures, &test_error);
}

static void deal_and_mask(unsigned dealers, unsigned maskers) {
    for (uint32_t id = next(dealers, 0); id < COUNT; id = next(dealers, id + 1))
        assert_ok(deal(id));
    for (uint32_t id = next(maskers, 0); id < COUNT; id = next(maskers, id + 1)) {
        assert_ok(receive(id, dealers));
        assert_ok(mask(id, &model));
    }
}

static fl_status open_sum(fl_opening *opening, unsigned dealers, unsigned survivors, unsigned helpers) {
    const fl_bits *answers[COUNT] = {0};
    fl_masked_sum sum = {.dealers = *PLACES(dealers), .survivors = *PLACES(survivors)};
    for (uint32_t id = next(helpers, 0); id < COUNT; id = next(helpers, id + 1)) {
        answers[id] = parties[id].memory.answer;
        sum.binding = parties[id].memory.binding;
    }
    return fl_opening_make(opening, &circle, &sum, answers, &test_error);
}

static unsigned lose_some(fl_random *random, unsigned set) {
    while (__builtin_popcount(set) > THRESHOLD && fl_random_below(random, 3) == 0)
        set &= ~(1U << fl_random_below(random, COUNT));
    return set;
}

TEST(the_survivors_sum_comes_out_whoever_drops_at_whichever_step) {
    static fl_opening opening;
    fl_random random = fl_random_stream(1, "drops", 0, 0);
    for (uint64_t trial = 1; trial <= 20; trial++) {
        unsigned dealers = lose_some(&random, ALL);
        unsigned survivors = lose_some(&random, dealers);
        unsigned signers = lose_some(&random, survivors);
        advertise(1, trial);
        deal_and_mask(dealers, survivors);
        for (uint32_t id = next(signers, 0); id < COUNT; id = next(signers, id + 1))
            assert_ok(pledge(id, survivors));
        for (uint32_t id = next(signers, 0); id < COUNT; id = next(signers, id + 1))
            assert_ok(consent(id, signers));
        uint64_t sum[VALUES] = {0};
        uint64_t expected[VALUES] = {0};
        for (uint32_t id = next(survivors, 0); id < COUNT; id = next(survivors, id + 1)) {
            for (size_t i = 0; i < VALUES; i++) {
                sum[i] += words[id][i];
                expected[i] += (uint64_t)llrint(deltas[id][i] * ((id + 1.0) / WEIGHT * 0x1p40));
            }
        }
        assert_memory_not_equal(sum, expected, sizeof sum);
        assert_ok(open_sum(&opening, dealers, survivors, lose_some(&random, signers)));
        assert_ok(fl_opening_unmask(&opening, sum, (fl_range){0, 4}, &test_error));
        assert_ok(fl_opening_unmask(&opening, sum + 4, (fl_range){4, VALUES - 4}, &test_error));
        assert_memory_equal(sum, expected, sizeof sum);
    }
}

TEST(too_few_shares_or_a_wrong_one_open_nothing) {
    static fl_opening opening;
    advertise(1, 1);
    deal_and_mask(ALL, 0x3F);
    for (uint32_t id = 0; id < 6; id++)
        assert_ok(pledge(id, 0x3F));
    assert_rejected(open_sum(&opening, ALL, 0x3F, 0x0F), "do not fit together");
    parties[2].memory.answer[6].bytes[9] ^= 1;
    assert_rejected(open_sum(&opening, ALL, 0x3F, 0x1F), "trainer 6's secret");
    parties[2].memory.answer[3].bytes[9] ^= 1;
    assert_rejected(open_sum(&opening, ALL, 0x3F, 0x1F), "trainer 3's secret");
}

TEST(keys_are_fresh_in_each_session_and_good_for_no_other) {
    advertise(1, 1);
    fl_advert old = circle.adverts[3];
    advertise(1, 1);
    assert_false(fl_bits_equal(&old.mask_key, &circle.adverts[3].mask_key));
    assert_false(fl_bits_equal(&old.cipher_key, &circle.adverts[3].cipher_key));
    for (uint64_t round = 1; round <= 2; round++) {
        advertise(round, 3 - round);
        circle.adverts[3] = old;
        assert_rejected(deal(0), "trainer 3 did not sign");
    }
}

TEST(no_byte_of_an_advert_can_be_changed) {
    advertise(1, 1);
    for (size_t byte = 0; byte < sizeof(fl_advert); byte++) {
        ((uint8_t *)&circle.adverts[1])[byte] ^= 1;
        assert_rejected(deal(0), "trainer");
        ((uint8_t *)&circle.adverts[1])[byte] ^= 1;
    }
    assert_ok(deal(0));
}

TEST(a_cohort_that_is_small_forged_or_on_weak_terms_is_refused) {
    advertise(1, 1);
    const fl_circle sound = circle;
    circle.count = circle.threshold = 3;
    assert_rejected(deal(0), "the job's minimum is 4");
    circle = sound;
    circle.threshold = 4;
    assert_rejected(deal(0), "a cohort of 7 needs 5");
    circle = sound;
    circle.total_weight = WEIGHT - 1;
    assert_rejected(deal(0), "total weight");
    circle.total_weight = (uint64_t)1 << 40;
    assert_rejected(deal(0), "total weight");
    circle = sound;
    circle.adverts[2] = circle.adverts[1];
    assert_rejected(deal(0), "trainer 1 twice");
    circle = sound;
    circle.count = 6;
    assert_rejected(deal(6), "lacks the keys");
    circle = sound;
    parties[4].keyring.secret = fl_virtual_keyring.secret;
    assert_ok(fl_party_advertise(&parties[4], &circle.adverts[4], &test_error));
    assert_rejected(deal(0), "trainer 4 did not sign");
}

TEST(a_copied_key_is_refused_and_would_cancel_no_mask) {
    advertise(1, 1);
    fl_advert *copy = &circle.adverts[4];
    fl_bits statement;
    copy->mask_key = circle.adverts[1].mask_key;
    assert_true(fl_advert_statement(&statement, &circle.session, copy));
    assert_true(fl_sign(&copy->signature, keys[4].secret.signing, &statement));
    assert_rejected(deal(2), "trainers 1 and 4 have the same keys");
    fl_mask pair[2];
    fl_agreement *ours = fl_agreement_new(&model);
    assert_true(fl_pair_mask(&pair[0], ours, 2, &copy->mask_key, 1, &model));
    assert_true(fl_pair_mask(&pair[1], ours, 2, &copy->mask_key, 4, &model));
    assert_memory_not_equal(pair[0].key, pair[1].key, FL_MASK_KEY_BYTES);
    fl_agreement_free(ours);
}

TEST(shares_open_only_unaltered_for_their_addressee_in_the_same_circle) {
    advertise(1, 1);
    deal_and_mask(0x3F, 0);
    circle.total_weight++;
    assert_ok(deal(6));
    assert_rejected(deal(0), "another cohort");
    assert_rejected(receive(0, ALL), "from trainer 6 do not open");
    assert_rejected(receive(0, 0x0F), "below the threshold of 5");
    assert_rejected(receive(0, 0x3E), "lacks this trainer");
    assert_rejected(receive(0, 0xBF), "stranger");
    assert_ok(receive(0, 0x3F));
    dealings[5][0] = dealings[5][1];
    assert_rejected(receive(0, 0x3F), "from trainer 5 do not open");
    dealings[4][0] = dealings[0][4];
    assert_rejected(receive(0, 0x3F), "from trainer 4 do not open");
}

TEST(a_restarted_trainer_repeats_itself_and_puts_nothing_else_under_its_masks) {
    advertise(1, 1);
    deal_and_mask(ALL, 1);
    uint64_t first[VALUES];
    fl_envelope dealt[COUNT];
    memcpy(first, words[0], sizeof first);
    memcpy(dealt, dealings[0], sizeof dealt);
    memset(parties[0].links, 0, sizeof parties[0].links);
    memset(parties[0].held, 0, sizeof parties[0].held);
    deal_and_mask(ALL, 1);
    assert_memory_equal(first, words[0], sizeof first);
    assert_memory_equal(dealt, dealings[0], sizeof dealt);
    assert_rejected(receive(0, 0x3F), "another list of dealers");
    assert_rejected(mask(0, &(fl_bits){{2}}), "another update");
    terms.bytes[0] ^= 1;
    assert_rejected(mask(0, &model), "another update");
    terms.bytes[0] ^= 1;
    deltas[0][VALUES - 1]++;
    assert_rejected(mask(0, &model), "another update");
    assert_memory_equal(first, words[0], sizeof first);
}

TEST(a_trainer_keeps_one_kind_of_share_for_each_peer_and_signs_one_list) {
    advertise(1, 1);
    deal_and_mask(ALL, 0x3F);
    assert_ok(receive(6, ALL));
    assert_rejected(pledge(6, ALL), "has sent no update");
    assert_rejected(pledge(0, 0x0F), "below the threshold of 5");
    assert_rejected(pledge(0, 0x3E), "lacks this trainer");
    fl_shares held[COUNT];
    memcpy(held, parties[0].held, sizeof held);
    fl_bits seed = parties[0].memory.seed;
    assert_ok(pledge(0, 0x3F));
    assert_rejected(pledge(0, 0x1F), "already signed");
    for (uint32_t id = 0; id < COUNT; id++) {
        assert_true(fl_bits_equal(&parties[0].memory.answer[id], id < 6 ? &held[id].self : &held[id].pairs));
        assert_null(
            memmem(parties, sizeof parties[0], id < 6 ? &held[id].pairs : &held[id].self, sizeof seed));
    }
    assert_null(memmem(parties, sizeof parties[0], &seed, sizeof seed));
}

TEST(shares_stay_home_unless_enough_signed_the_same_list_and_model) {
    advertise(1, 1);
    deal_and_mask(ALL, ALL);
    for (uint32_t id = 0; id < COUNT; id++)
        assert_ok(pledge(id, id < 3 ? 0x3F : ALL));
    for (uint32_t id = 0; id < COUNT; id++)
        assert_rejected(consent(id, ALL), "below the threshold of 5");

    advertise(1, 2);
    deal_and_mask(ALL, 0x3F);
    assert_ok(receive(6, ALL));
    assert_ok(mask(6, &(fl_bits){{2}}));
    for (uint32_t id = 0; id < COUNT; id++)
        assert_ok(pledge(id, ALL));
    assert_rejected(consent(6, ALL), "only 1 trainers signed");
    assert_rejected(consent(0, 0x4F), "only 4 trainers signed");
    assert_ok(consent(0, 0x1F));
    signatures[4] = signatures[3];
    assert_rejected(consent(0, 0x1F), "only 4 trainers signed");
}

TEST(a_release_is_only_ever_repeated_and_bars_its_round_and_its_model) {
    fl_folder_store folder;
    assert_ok(fl_folder_store_init(&folder, scratch_path("releases"), &test_error));
    fl_store *store = &folder.store;
    fl_party_memory given = {.session.round = 5, .model = model, .survivors = {{ALL}}, .count = COUNT};
    assert_ok(fl_releases_check(store, 5, &model, &test_error));
    assert_ok(fl_releases_add(store, &given, &test_error));
    assert_ok(fl_releases_add(store, &given, &test_error));
    fl_party_memory other = given;
    other.survivors = *PLACES(0x3F);
    assert_rejected(fl_releases_add(store, &other, &test_error), "second sum of round 5");
    other = given;
    other.binding.bytes[0] = 1;
    assert_rejected(fl_releases_add(store, &other, &test_error), "second sum of round 5");
    assert_rejected(fl_releases_check(store, 5, &(fl_bits){{2}}, &test_error), "second sum of round 5");
    assert_rejected(fl_releases_check(store, 4, NULL, &test_error), "second sum of round 4");
    assert_rejected(fl_releases_check(store, 6, &model, &test_error), "very same model");
    other = (fl_party_memory){.session.round = 6, .model = {{2}}, .blank = true};
    assert_ok(fl_releases_add(store, &other, &test_error));
    assert_ok(fl_releases_check(store, 7, &other.model, &test_error));
    assert_rejected(fl_releases_check(store, 7, &model, &test_error), "very same model");
    assert_rejected(fl_releases_check_turns(store, 7, 1, &test_error), "helped to unmask 2");
    assert_ok(fl_releases_check_turns(store, 7, 2, &test_error));
    assert_ok(fl_releases_check_turns(store, 7, 6, &test_error));
    assert_rejected(fl_releases_check_turns(store, 7, 7, &test_error), "counts 7 updates");
}

static int set_up(void **state) {
    (void)state;
    static const char recipe[] = "{model: pretend, data: {path: none}, privacy: {secure_aggregation: true},"
                                 " federation: {trainers: 7, min_per_round: 4}}";
    assert_ok(fl_recipe_parse(&job.recipe, recipe, strlen(recipe), "party.yaml", &test_error));
    assert_ok(fl_recipe_resolve(&job.recipe, false, &test_error));
    job.parts.size = VALUES;
    fl_random random = fl_random_stream(1, "deltas", 0, 0);
    for (uint32_t id = 0; id < COUNT; id++) {
        assert_ok(fl_key_pair_generate(&keys[id], &test_error));
        entries[id].peer = FL_PEER(FL_TRAINER, id);
        memcpy(entries[id].signing, keys[id].public.signing, FL_KEY_BYTES);
        for (size_t i = 0; i < VALUES; i++)
            deltas[id][i] = i == 0 ? -0x1.fp21F : (float)fl_random_normal(&random);
    }
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_survivors_sum_comes_out_whoever_drops_at_whichever_step),
        cmocka_unit_test(too_few_shares_or_a_wrong_one_open_nothing),
        cmocka_unit_test(keys_are_fresh_in_each_session_and_good_for_no_other),
        cmocka_unit_test(no_byte_of_an_advert_can_be_changed),
        cmocka_unit_test(a_cohort_that_is_small_forged_or_on_weak_terms_is_refused),
        cmocka_unit_test(a_copied_key_is_refused_and_would_cancel_no_mask),
        cmocka_unit_test(shares_open_only_unaltered_for_their_addressee_in_the_same_circle),
        cmocka_unit_test(a_restarted_trainer_repeats_itself_and_puts_nothing_else_under_its_masks),
        cmocka_unit_test(a_trainer_keeps_one_kind_of_share_for_each_peer_and_signs_one_list),
        cmocka_unit_test(shares_stay_home_unless_enough_signed_the_same_list_and_model),
        cmocka_unit_test(a_release_is_only_ever_repeated_and_bars_its_round_and_its_model)};
    int failed = cmocka_run_group_tests(tests, set_up, NULL);
    fl_job_free(&job);
    return failed;
}
