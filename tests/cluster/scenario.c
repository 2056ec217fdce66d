#include "tests/cluster/world.h"

static int below(fl_random *random, int bound) {
    return (int)fl_random_below(random, (uint64_t)bound);
}

static fault draw_fault(const scenario *plan, fl_random *random, double span) {
    int nodes = 1 + plan->servers + plan->trainers;
    fault drawn = {.kind = (fault_kind)below(random, plan->gentle ? ISOLATE + 1 : CORRUPT_AND_CRASH + 1)};
    drawn.node = below(random, 2) ? below(random, nodes) : below(random, 1 + plan->servers);
    drawn.at = span * fl_random_uniform(random) + (below(random, 8) ? 1 : 0); /* joining takes a heartbeat */
    drawn.lasts = (plan->gentle || below(random, 2) ? 2 : 30) * fl_random_uniform(random);
    if (drawn.kind == CRASH && below(random, 5) == 0)
        drawn.node = EVERY_NODE;
    if (drawn.kind == CUT_FROM_SERVERS || (drawn.lasts > 10 && below(random, 3)))
        drawn.node = 1 + plan->servers + below(random, plan->trainers);
    if (drawn.kind == CORRUPT_AND_CRASH)
        drawn.node = 1 + below(random, plan->servers);
    return drawn;
}

scenario scenario_draw(uint64_t seed) {
    static const double losses[] = {0, 0.01, 0.05, 0.15};
    static const double delays[] = {0.001, 0.02, 0.2};
    static const double steps[] = {0.01, 0.5, 3};
    static const double disks[] = {0.001, 0.1, 3};
    fl_random random = fl_random_stream(seed, "scenario", 0, 0);
    scenario plan = {.seed = seed, .nan_trainer = -1, .typed = seed % 3 != 0, .pooled = seed % 4 == 1};
    plan.servers = 1 + below(&random, MAX_SERVERS);
    plan.trainers = 1 + below(&random, MAX_TRAINERS);
    plan.per_round = below(&random, 2) ? plan.trainers : 1 + below(&random, plan.trainers);
    plan.rounds = 2 + below(&random, 6);
    plan.one_credit = below(&random, 3) == 0;
    plan.gentle = below(&random, 2);
    for (int id = 0; id < plan.trainers; id++)
        plan.samples[id] = 1 + (uint32_t)below(&random, 5000);
    if (plan.trainers > 1 && below(&random, 5) == 0)
        plan.samples[below(&random, plan.trainers)] = 0;
    else if (plan.per_round >= 3 && below(&random, 4) == 0)
        plan.nan_trainer = below(&random, plan.trainers);
    plan.loss = losses[below(&random, FL_COUNT(losses))];
    plan.duplication = losses[below(&random, FL_COUNT(losses))];
    plan.delay = delays[below(&random, FL_COUNT(delays))];
    plan.step_seconds = steps[below(&random, FL_COUNT(steps))];
    plan.disk_seconds = disks[below(&random, FL_COUNT(disks))];
    /* About how long the job takes, so that faults fall in all its phases. */
    double span =
        plan.rounds * (plan.step_seconds + 15 * plan.delay + 40 * plan.loss) + 3 * plan.disk_seconds;
    plan.fault_count = below(&random, plan.gentle ? 4 : MAX_FAULTS + 1);
    for (int i = 0; i < plan.fault_count; i++)
        plan.faults[i] = draw_fault(&plan, &random, span * (1 + i / 2.0));
    return plan;
}

scenario scenario_undisturbed(const scenario *disturbed) {
    scenario plan = *disturbed;
    plan.servers = plan.servers % MAX_SERVERS + 1;
    plan.gentle = true;
    plan.one_credit = false;
    plan.loss = plan.duplication = 0;
    plan.delay = plan.step_seconds = plan.disk_seconds = 0.001;
    plan.fault_count = 0;
    return plan;
}
