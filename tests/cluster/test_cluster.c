/* test_cluster             runs 1,000 seeds
 * test_cluster FIRST LAST  runs those
 * test_cluster SEED        replays one as a trace; `| grep -v -e '->'` leaves out the messages */
#include "tests/cluster/world.h"
#include "tests/support/check.h"

#include <inttypes.h>
#include <string.h>

static int64_t first = 1;
static int64_t last = 1000;
static bool tracing;

typedef struct {
    int dropped, corrupted, redrawn;
} coverage;

static void describe(const scenario *plan) {
    printf("seed %" PRIu64
           ": %d servers, %d of %d trainers, %d rounds, %s faults, loss %g, duplication %g, delay %g s\n",
           plan->seed, plan->servers, plan->per_round, plan->trainers, plan->rounds,
           plan->gentle ? "gentle" : "harsh", plan->loss, plan->duplication, plan->delay);
}

static fl_error run_seed(uint64_t seed, coverage *seen) {
    static world disturbed;
    static world undisturbed;
    scenario plan = scenario_draw(seed);
    scenario calm = scenario_undisturbed(&plan);
    if (tracing)
        describe(&plan);
    world_start(&disturbed, &plan, tracing);
    world_advance(&disturbed, FL_NEVER);
    world_start(&undisturbed, &calm, false);
    world_advance(&undisturbed, FL_NEVER);
    oracle_check(&disturbed);
    if (undisturbed.violation.message[0])
        world_violate(&disturbed, "even undisturbed, %s", undisturbed.violation.message);
    oracle_compare(&disturbed, &undisturbed);
    seen->dropped += disturbed.metrics.data && strstr(disturbed.metrics.data, "silent");
    seen->corrupted += disturbed.corrupted;
    seen->redrawn += disturbed.redrawn;
    fl_error violation = disturbed.violation;
    world_free(&disturbed);
    world_free(&undisturbed);
    return violation;
}

TEST(every_seed_ends_with_the_mean_of_the_updates_that_counted) {
    coverage seen = {0};
    for (int64_t seed = first; seed <= last; seed++) {
        fl_error violation = run_seed((uint64_t)seed, &seen);
        if (violation.message[0])
            fail_msg("seed %" PRId64 ": %s\nreplay it with: test_cluster %" PRId64, seed, violation.message,
                     seed);
    }
    printf("%d seeds lost a trainer, %d a checkpoint, and %d drew a cohort again\n", seen.dropped,
           seen.corrupted, seen.redrawn);
    if (last - first >= 999)
        assert_true(seen.dropped > 0 && seen.corrupted > 0 && seen.redrawn > 0);
}

int main(int argc, char **argv) {
    if (argc > 3 ||
        (argc > 1 && !(fl_parse_integer(argv[1], &first) && fl_parse_integer(argv[argc - 1], &last)))) {
        fprintf(stderr, "usage: test_cluster [SEED | FIRST LAST]\n");
        return FL_INVALID;
    }
    tracing = argc == 2;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_seed_ends_with_the_mean_of_the_updates_that_counted)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
