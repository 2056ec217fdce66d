/* Trainer-level privacy: cohorts drawn in secret, and a ledger that is charged before each release. */
#include "scheduler/state.h"

#include <stdlib.h>

bool fl_secrecy_holds(const fl_scheduler *scheduler) {
    return fl_recipe_protects(scheduler->recipe, FL_LEVEL_TRAINER);
}

static void take_stock(fl_secrecy *secrecy) {
    secrecy->epsilon = secrecy->budget.epsilon;
    secrecy->spent = !fl_budget_affords(&secrecy->budget, 1);
}

fl_status fl_secrecy_open(fl_scheduler *scheduler, fl_error *error) {
    const fl_scheduler_settings *settings = &scheduler->settings;
    fl_secrecy *secrecy = &scheduler->secrecy;
    if (!fl_secrecy_holds(scheduler))
        return FL_OK;
    scheduler->machine.usage.is_secret = true;
    FL_TRY(fl_budget_open(&secrecy->budget, settings->job, 0, settings->store, settings->witness, error));
    FL_TRY(fl_budget_check(&secrecy->budget, (uint64_t)fl_durable(scheduler), error));
    take_stock(secrecy);
    return fl_noise_new(&secrecy->source, error);
}

/* Counters that went up with each seat would tell a trainer how many there are, so they follow the clock. */
void fl_secrecy_blur_counters(fl_scheduler *scheduler) {
    if (!fl_secrecy_holds(scheduler))
        return;
    fl_machine *machine = &scheduler->machine;
    uint64_t nanoseconds = (uint64_t)((machine->now - scheduler->secrecy.started_at) * 1e9);
    uint64_t id = (machine->incarnation + nanoseconds) / FL_MAX_CREDITS * FL_MAX_CREDITS;
    machine->sequence = FL_MAX(machine->sequence, nanoseconds);
    scheduler->next_id = FL_MAX(scheduler->next_id, id);
}

void fl_secrecy_seed(fl_scheduler *scheduler, fl_random *random) {
    fl_error error;
    if (fl_secrecy_holds(scheduler) &&
        fl_noise_bits(scheduler->secrecy.source, &random->state, &error) != FL_OK)
        fl_end(&scheduler->machine, FL_FAILED, "%s", error.message);
}

size_t fl_secrecy_draw(fl_scheduler *scheduler, uint32_t *cohort) {
    const fl_secrecy *secrecy = &scheduler->secrecy;
    size_t count = 0;
    fl_error error;
    if (fl_noise_sample(secrecy->source, secrecy->budget.plan.turn.rate, (uint32_t)scheduler->member_count,
                        cohort, &count, &error) == FL_OK)
        return count;
    fl_end(&scheduler->machine, FL_FAILED, "%s", error.message);
    return 0;
}

static bool is_paid(const fl_scheduler *scheduler) {
    fl_release paid = scheduler->secrecy.paid;
    return paid.generation == scheduler->generation && paid.attempt == scheduler->attempt;
}

static fl_status run_charge(fl_task *task, fl_error *error) {
    fl_secrecy *secrecy = &((fl_scheduler *)task->machine)->secrecy;
    return fl_budget_charge(&secrecy->budget, 1, 0, 0, error);
}

/* Servers draw a round's noise once in a generation. One that restarts begins a new generation, and so a new
 * charge. */
void fl_secrecy_advance(fl_scheduler *scheduler, const fl_event *event) {
    fl_secrecy *secrecy = &scheduler->secrecy;
    if (event->type == FL_EVENT_DONE && event->task == &secrecy->task && event->task->status == FL_OK) {
        take_stock(secrecy);
        secrecy->paid = secrecy->paying;
        scheduler->servers_stale = true;
    }
    if (!fl_secrecy_holds(scheduler) || scheduler->machine.ended || scheduler->phase != FL_APPLYING ||
        secrecy->task.busy || is_paid(scheduler))
        return;
    if (secrecy->spent) {
        fl_spending_stop(scheduler);
        return;
    }
    secrecy->paying = (fl_release){scheduler->generation, scheduler->attempt};
    fl_start_task(&scheduler->machine, &secrecy->task, FL_LANE_DISK, run_charge);
}

uint64_t fl_secrecy_counted_weight(const fl_scheduler *scheduler) {
    if (!fl_secrecy_holds(scheduler))
        return scheduler->counted_weight;
    return is_paid(scheduler) ? scheduler->total_weight : 0;
}
