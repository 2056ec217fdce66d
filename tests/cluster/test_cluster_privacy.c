/* Under the cluster's faults, no model or update is ever seen before a ledger on disk holds its price. Noise
 * and cohorts are secret, so a seed fixes only the faults. */
#include "net/transfer.h"
#include "privacy/budget.h"
#include "tests/cluster/world.h"
#include "tests/support/check.h"

#include <inttypes.h>
#include <string.h>

enum { SEEDS = 80, MOST = 256 };

typedef struct {
    float values[MOST];
    size_t count;
} sightings;

static world cluster;
static sightings updates[MAX_TRAINERS], models[2];
static float stamp;

static bool is_by_sample(void) {
    return fl_recipe_protects(&cluster.job.recipe, FL_LEVEL_SAMPLE);
}

/* Noise makes each new thing differ from all before it. */
static void sight(sightings *seen, float value, node *payer) {
    for (size_t i = 0; i < seen->count; i++)
        if (seen->values[i] == value)
            return;
    assert_true(seen->count < MOST);
    seen->values[seen->count++] = value;
    fl_spent spent = {0};
    fl_error absent;
    payer->disk.store.get(&payer->disk.store, FL_LEDGER_FILE, &spent, sizeof spent, &absent);
    if (spent.turns < seen->count)
        world_violate(&cluster, "%s released more than it paid for", fl_peer_format(payer->peer).text);
    if (fl_epsilon(spent.entries, spent.count, 1e-5) > 3)
        world_violate(&cluster, "%s passed its budget", fl_peer_format(payer->peer).text);
}

/* The two places are on different servers, if there are several. */
static fl_status look(fl_learner *learner, const fl_turn *turn, fl_error *error) {
    (void)learner, (void)error;
    const int64_t places[] = {0, turn->parts->statistics - 1};
    for (size_t i = 0; i < FL_COUNT(places) && !is_by_sample(); i++)
        if (turn->weights[places[i]] != cluster.initial[places[i]])
            sight(&models[i], turn->weights[places[i]], &cluster.nodes[0]);
    return FL_OK;
}

static fl_status train(fl_learner *learner, const fl_turn *turn, fl_error *error) {
    memset(turn->delta, 0, (size_t)turn->parts->size * sizeof(float));
    turn->delta[0] = ++stamp;
    return look(learner, turn, error);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
__typeof__(fl_transfer_start) __wrap_fl_transfer_start, __real_fl_transfer_start;

fl_transfer *__wrap_fl_transfer_start(fl_machine *machine, const fl_transfer_plan *plan) {
    uint32_t id = machine->self.id;
    if (plan->upload && is_by_sample())
        sight(&updates[id], *(float *)plan->values->data, &cluster.nodes[1 + cluster.plan.servers + (int)id]);
    return __real_fl_transfer_start(machine, plan);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* Whether the job ended early. */
static bool run_seed(uint64_t seed, const char *dp) {
    scenario plan = scenario_draw(seed);
    plan.dp = dp;
    plan.pooled = false;
    memset(updates, 0, sizeof updates);
    memset(models, 0, sizeof models);
    stamp = 0;
    world_start(&cluster, &plan, false);
    for (int i = 0; i < cluster.node_count; i++)
        cluster.nodes[i].learner =
            (fl_learner){.train = train, .evaluate = look, .device = "pretend", .clips_examples = true};
    world_advance(&cluster, FL_NEVER);
    fl_error violation = cluster.violation;
    if (!violation.message[0] && (!cluster.nodes[0].exited || !cluster.model))
        fl_error_set(&violation, "the job gave no model");
    int rounds = 0;
    for (size_t i = 0; i < cluster.metrics.size; i++)
        rounds += cluster.metrics.data[i] == '\n';
    if (plan.fault_count == 0 && plan.loss == 0 && rounds < plan.rounds && plan.per_round == plan.trainers)
        fl_error_set(&violation, "the budget ran out with no fault");
    world_free(&cluster);
    if (violation.message[0] && !strstr(violation.message, "does not cover one round"))
        fail_msg("seed %" PRIu64 ": %s", seed, violation.message);
    return rounds < plan.rounds;
}

static void run_seeds(const char *dp) {
    int early = 0;
    for (uint64_t seed = 1; seed <= SEEDS; seed++)
        early += run_seed(seed, dp);
    printf("%d of %d jobs ran out of budget\n", early, SEEDS);
    assert_in_range(early, 1, SEEDS - 1);
}

TEST(each_update_is_charged_before_it_leaves) {
    run_seeds("{level: sample, epsilon: 3}");
}

TEST(each_noisy_model_is_charged_before_it_is_served) {
    run_seeds("{level: trainer, epsilon: 3, test_metrics: true}");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_update_is_charged_before_it_leaves),
                                       cmocka_unit_test(each_noisy_model_is_charged_before_it_is_served)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
