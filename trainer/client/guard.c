#include "trainer/client/guard.h"

#include "privacy/updates.h"

static const char *name_what_needs_our_steps(const fl_recipe *recipe) {
    return fl_recipe_follows(recipe, "fedprox, scaffold") ? recipe->strategy.name
           : recipe->federation.balance_work              ? "federation.balance_work"
           : recipe->data.validation > 0                  ? "data.validation"
                                                          : NULL;
}

fl_status fl_guard_open(fl_guard *guard, const fl_client_settings *settings, fl_error *error) {
    const fl_recipe *recipe = &settings->job->recipe;
    bool by_sample = fl_recipe_protects(recipe, FL_LEVEL_SAMPLE);
    /* At the trainer level, the scheduler's ledger serves the trainers that live in its process. */
    *guard = (fl_guard){
        .recipe = recipe,
        .keeps_ledger = by_sample || (fl_recipe_protects(recipe, FL_LEVEL_TRAINER) && !settings->is_virtual)};
    if (by_sample && !settings->learner->clips_examples)
        return FL_REJECT(error, "this job has privacy.dp.level sample, which only fl_trainer can keep to: we "
                                "do not see your own code's gradients. Run fl_trainer, or use level trainer");
    const char *unmet = settings->learner->is_foreign ? name_what_needs_our_steps(recipe) : NULL;
    if (unmet)
        return FL_REJECT(error,
                         "this job has %s, which only fl_trainer can keep to: your own code takes its own "
                         "steps on its own data. Run fl_trainer, or leave that out of the recipe",
                         unmet);
    FL_TRY(fl_privacy_check_scaling(settings->job, error));
    if (!guard->keeps_ledger)
        return FL_OK;
    return fl_budget_open(&guard->budget, settings->job, settings->samples, settings->store,
                          settings->witness, error);
}

void fl_guard_announce(const fl_guard *guard, const fl_client_settings *settings, fl_machine *machine) {
    if (!guard->keeps_ledger || settings->is_virtual)
        return;
    const fl_budget *budget = &guard->budget;
    if (budget->forgets)
        fl_say(machine, "warning: this site has spent privacy on another job, which this state folder's new "
                        "ledger does not count; on the same data, the two add up");
    if (fl_recipe_protects(guard->recipe, FL_LEVEL_SAMPLE) &&
        budget->plan.delta * (double)settings->samples >= 1)
        fl_say(machine, "warning: privacy.dp.delta is not below one over our number of samples, so it would "
                        "allow giving some away");
}

/* At the trainer level each round costs the same, whether or not this trainer was drawn for it. The round
 * last paid for may never have been released, so when the job goes back, that payment covers the first to be
 * run again. */
static uint64_t price(const fl_guard *guard, const fl_turn *turn, uint64_t run) {
    if (fl_recipe_protects(guard->recipe, FL_LEVEL_SAMPLE))
        return 1;
    uint64_t paid = guard->budget.spent.run == run ? guard->budget.spent.round : 0;
    return (uint64_t)turn->round - FL_MIN(paid, (uint64_t)turn->round);
}

fl_status fl_guard_admit(const fl_guard *guard, fl_turn *turn, uint64_t run, bool *declined,
                         fl_error *error) {
    *declined = false;
    if (!guard->keeps_ledger)
        return FL_OK;
    FL_TRY(fl_budget_check(&guard->budget, (uint64_t)turn->turns, error));
    *declined = !fl_budget_affords(&guard->budget, price(guard, turn, run));
    if (fl_recipe_protects(guard->recipe, FL_LEVEL_SAMPLE))
        turn->privacy = &guard->budget.plan;
    return FL_OK;
}

fl_status fl_guard_release(fl_guard *guard, const fl_turn *turn, uint64_t run, fl_error *warning,
                           fl_error *error) {
    if (!fl_recipe_protects(guard->recipe, FL_LEVEL_ANY))
        return FL_OK;
    fl_metrics_clear(turn->metrics);
    if (fl_recipe_protects(guard->recipe, FL_LEVEL_TRAINER) &&
        !fl_update_clip(turn->delta, turn->parts, guard->recipe->privacy.dp.clip))
        fl_error_set(warning, "the update is not finite, so zero is sent in its place; try a lower local.lr");
    if (!guard->keeps_ledger)
        return FL_OK;
    return fl_budget_charge(&guard->budget, price(guard, turn, run), run, (uint64_t)turn->round, error);
}
