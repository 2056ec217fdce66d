/* Secure aggregation under the cluster's faults. It takes seeds as test_cluster does. Besides the model, it
 * checks that nothing is said before what it depends on is stored, and that no round is opened twice. */
#include "privacy/session.h"
#include "tests/cluster/world.h"
#include "tests/support/check.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_ROUNDS = 8 };

static int64_t first = 1;
static int64_t last = 100;
static bool tracing;

typedef struct {
    uint64_t session, scheduler; /* the first for which shares were asked, and who began it */
    uint64_t asker;              /* the last scheduler that asked for them */
    unsigned released;           /* by trainer */
    bool lost_a_dealer;
    fl_places dealers;
} round_notes;

static round_notes notes[MOST_ROUNDS];

/* The protocol's steps are too short for faults at random times to find, so each seed also has one that waits
 * for a step to be asked for. */
static struct {
    uint64_t round; /* 0 once it has struck */
    Fl__Step step;
    fault trouble;
} ambush;

static void lay_ambush(const scenario *plan) {
    fl_random random = fl_random_stream(plan->seed, "ambush", 0, 0);
    const int nodes[] = {0, 1, 1 + plan->servers + (int)fl_random_below(&random, (uint64_t)plan->trainers),
                         EVERY_NODE};
    ambush.round = 1 + fl_random_below(&random, (uint64_t)plan->rounds);
    ambush.step = FL__STEP__STEP_KEYS + fl_random_below(&random, FL__STEP__STEP_RELEASE);
    ambush.trouble = (fault){.kind = CRASH, .node = nodes[fl_random_below(&random, FL_COUNT(nodes))]};
    ambush.trouble.at = 4 * plan->delay * fl_random_uniform(&random);
    ambush.trouble.lasts = plan->gentle ? 2 : 30;
}

static bool has_record(const node *holder, uint64_t round, const char *ending) {
    char start[32];
    fl_format(start, sizeof start, "round%06" PRIu64 "-", round);
    for (const stored_record *one = holder->disk.records; one < holder->disk.records + STORE_RECORDS; one++)
        if (fl_starts_with(one->name, start) && fl_ends_with(one->name, ending))
            return true;
    return false;
}

static bool journal_has_seal(world *home, uint64_t round, uint64_t session) {
    const uint64_t fields[] = {round, session};
    char hex[2 * sizeof fields + 1];
    fl_hex_encode(hex, (const uint8_t *)fields, sizeof fields);
    fl_text seal = {0};
    assert_ok(fl_journal_seal(home->journal, &seal, &test_error));
    bool found = seal.data && strstr(seal.data, hex);
    fl_text_free(&seal);
    return found;
}

static void hear_order(world *home, const Fl__Message *message) {
    const Fl__MaskingOrder *order = message->trainer_order->masking;
    round_notes *round = &notes[message->round];
    if (message->round == ambush.round && order->step == ambush.step) {
        world_add_fault(home, ambush.trouble);
        ambush.round = 0;
    }
    if (round->session != 0 && round->session != order->session)
        world_violate(home, "round %" PRIu64 " was begun again after shares were asked for", message->round);
    if (order->step == FL__STEP__STEP_KEYS && round->session == 0)
        round->scheduler = message->incarnation;
    if (order->step == FL__STEP__STEP_MASK)
        memcpy(&round->dealers, order->places.data, sizeof round->dealers);
    if (order->step == FL__STEP__STEP_SIGN)
        round->lost_a_dealer = memcmp(&round->dealers, order->places.data, sizeof round->dealers) != 0;
    if (order->step != FL__STEP__STEP_RELEASE)
        return;
    round->session = order->session;
    round->asker = message->incarnation;
    bool stored = journal_has_seal(home, message->round, order->session);
    for (int server = 1; server <= home->plan.servers; server++)
        stored &= has_record(&home->nodes[server], message->round, ".sum");
    if (!stored)
        world_violate(home, "shares were asked for before the sums and the survivors were durable");
}

static void hear_shares(const node *from, uint64_t session) {
    for (uint64_t round = 1; round < MOST_ROUNDS; round++) {
        if (notes[round].session != session)
            continue;
        notes[round].released |= 1U << from->peer.id;
        if (has_record(from, round, ".released"))
            return;
    }
    world_violate(from->home, "trainer %u released shares unasked, or with no record", from->peer.id);
}

static void overhear(node *from, const node *to, const Fl__Message *message) {
    (void)to;
    if (message->body_case == FL__MESSAGE__BODY_TRAINER_ORDER && message->trainer_order->masking) {
        hear_order(from->home, message);
    } else if (message->body_case == FL__MESSAGE__BODY_TRAINER_REPORT) {
        const Fl__MaskingReport *report = message->trainer_report->masking;
        if (report->step == FL__STEP__STEP_RELEASE && report->answer.len > 0)
            hear_shares(from, report->session);
    } else if (message->body_case == FL__MESSAGE__BODY_PUSH) {
        if (notes[message->round + 1].released >> from->peer.id & 1)
            world_violate(from->home, "trainer %u sent an update after its shares", from->peer.id);
    } else if (message->body_case == FL__MESSAGE__BODY_SERVER_ORDER &&
               message->server_order->opening.len > 0) {
        if (3 * __builtin_popcount(notes[message->round].released) <= 2 * from->home->plan.per_round)
            world_violate(from->home, "a sum was opened by two thirds of its cohort or fewer");
    }
}

/* A cohort of fewer than four can spare nobody. */
static scenario draw(uint64_t seed) {
    scenario plan = scenario_draw(seed);
    plan.masked = true;
    plan.trainers = FL_MAX(plan.trainers, seed % 2 ? 4 : 2);
    plan.per_round = FL_MAX(plan.per_round, seed % 2 ? 4 : 2);
    plan.rounds = FL_MIN(plan.rounds, 4);
    for (int id = 0; id < plan.trainers; id++)
        plan.samples[id] += plan.samples[id] == 0 && (plan.per_round < 4 || id > 0 || plan.nan_trainer >= 0);
    if (plan.per_round < 4)
        plan.nan_trainer = -1;
    return plan;
}

typedef struct {
    int recovered, resumed, stopped;
} coverage;

static fl_error run_seed(uint64_t seed, coverage *seen) {
    static world masked;
    static world plain;
    scenario plan = draw(seed);
    scenario calm = scenario_undisturbed(&plan);
    calm.masked = false;
    memset(notes, 0, sizeof notes);
    lay_ambush(&plan);
    world_start(&masked, &plan, tracing);
    masked.overhear = overhear;
    world_advance(&masked, FL_NEVER);
    world_start(&plain, &calm, false);
    world_advance(&plain, FL_NEVER);
    if (masked.corrupted && strstr(masked.violation.message, "no round can be run twice")) {
        seen->stopped++;
        masked.violation.message[0] = '\0';
    } else {
        oracle_check(&masked);
        oracle_compare(&masked, &plain);
    }
    for (const round_notes *round = notes; round < notes + MOST_ROUNDS; round++) {
        seen->recovered += round->lost_a_dealer;
        seen->resumed += round->asker != 0 && round->asker != round->scheduler;
    }
    fl_error violation = masked.violation;
    world_free(&masked);
    world_free(&plain);
    return violation;
}

TEST(every_seed_opens_each_round_once_and_ends_with_the_unmasked_model) {
    coverage seen = {0};
    for (int64_t seed = first; seed <= last; seed++) {
        fl_error violation = run_seed((uint64_t)seed, &seen);
        if (violation.message[0])
            fail_msg("seed %" PRId64 ": %s\nreplay it with: test_cluster_masking %" PRId64, seed,
                     violation.message, seed);
    }
    printf("%d rounds lost a dealer, %d were finished by a later scheduler, and %d jobs stopped for a lost "
           "checkpoint\n",
           seen.recovered, seen.resumed, seen.stopped);
    if (last - first >= 99)
        assert_true(seen.recovered > 0 && seen.resumed > 0 && seen.stopped > 0);
}

int main(int argc, char **argv) {
    if (argc > 3 ||
        (argc > 1 && !(fl_parse_integer(argv[1], &first) && fl_parse_integer(argv[argc - 1], &last)))) {
        fprintf(stderr, "usage: test_cluster_masking [SEED | FIRST LAST]\n");
        return FL_INVALID;
    }
    tracing = argc == 2;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_seed_opens_each_round_once_and_ends_with_the_unmasked_model)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
