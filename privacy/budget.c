#include "privacy/budget.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define MARK ".spent"
#define MEND "What was spent is then unknown, so we refuse to go on; put the ledger back in the state folder"

typedef struct {
    const char *name;
    bool found, marked; /* the second: by any job */
} search;

static fl_status compare_name(void *context, const char *name, fl_error *error) {
    (void)error;
    search *sought = context;
    sought->found |= strcmp(name, sought->name) == 0;
    sought->marked |= fl_ends_with(name, MARK);
    return FL_OK;
}

static bool is_sound(const fl_spent *spent) {
    bool sound = spent->count <= FL_LEDGER_ENTRIES;
    for (const fl_spending *one = spent->entries; sound && one < spent->entries + spent->count; one++)
        sound = one->rate >= 0 && one->rate <= 1 && one->noise >= 1e-12 && one->noise <= 1e12 &&
                one->steps >= 0 && isfinite(one->steps);
    return sound;
}

static fl_status read_ledger(fl_budget *budget, fl_error *error) {
    fl_status status =
        budget->store->get(budget->store, FL_LEDGER_FILE, &budget->spent, sizeof budget->spent, error);
    if (status == FL_OK && !is_sound(&budget->spent))
        status = FL_FAIL(error, FL_LEDGER_FILE " is corrupt: its figures are impossible");
    if (status == FL_FAILED)
        return FL_FAIL(error, "the privacy ledger cannot be read: %s. " MEND, error->message);
    return status;
}

fl_status fl_budget_open(fl_budget *budget, const fl_job *job, uint64_t samples, fl_store *store,
                         fl_store *witness, fl_error *error) {
    *budget = (fl_budget){.store = store, .witness = witness};
    FL_TRY(fl_privacy_plan_make(&job->recipe, samples, &budget->plan, error));
    fl_hex_encode(budget->mark, job->id, sizeof job->id);
    fl_append(budget->mark, sizeof budget->mark, MARK);
    search ledger = {.name = FL_LEDGER_FILE};
    search mark = {.name = budget->mark};
    FL_TRY(store->each(store, compare_name, &ledger, error));
    if (witness)
        FL_TRY(witness->each(witness, compare_name, &mark, error));
    if (mark.found && !ledger.found)
        return FL_FAIL(error,
                       "this role has spent privacy on this job, as %s in its folder shows, but its ledger "
                       "(" FL_LEDGER_FILE ") is missing. " MEND ", or name the old one with --state",
                       budget->mark);
    budget->forgets = mark.marked && !ledger.found;
    if (ledger.found)
        FL_TRY(read_ledger(budget, error));
    budget->epsilon = fl_epsilon(budget->spent.entries, budget->spent.count, budget->plan.delta);
    return FL_OK;
}

fl_status fl_budget_check(const fl_budget *budget, uint64_t turns, fl_error *error) {
    if (turns <= budget->spent.turns)
        return FL_OK;
    return FL_FAIL(error,
                   "this role has contributed to %" PRIu64 " round%s, but its privacy ledger (" FL_LEDGER_FILE
                   ") is %s. " MEND,
                   turns, turns == 1 ? "" : "s", budget->spent.turns == 0 ? "missing" : "an older copy");
}

/* When the entries run out, the last takes the rest at the higher rate and the lower noise. */
static fl_spent after(const fl_budget *budget, uint64_t turns) {
    const fl_spending *turn = &budget->plan.turn;
    fl_spent spent = budget->spent;
    fl_spending *entry = spent.entries;
    while (entry < spent.entries + FL_MIN(spent.count, FL_LEDGER_ENTRIES - 1) &&
           (entry->rate != turn->rate || entry->noise != turn->noise))
        entry++;
    if (entry == spent.entries + spent.count)
        spent.entries[spent.count++] = (fl_spending){turn->rate, turn->noise, 0};
    entry->rate = fmax(entry->rate, turn->rate);
    entry->noise = fmin(entry->noise, turn->noise);
    entry->steps += (double)turns * turn->steps;
    spent.turns += turns;
    return spent;
}

bool fl_budget_affords(const fl_budget *budget, uint64_t turns) {
    fl_spent spent = after(budget, turns);
    return isinf(budget->plan.budget) ||
           fl_epsilon(spent.entries, spent.count, budget->plan.delta) <= budget->plan.budget;
}

fl_status fl_budget_charge(fl_budget *budget, uint64_t turns, uint64_t run, uint64_t round, fl_error *error) {
    fl_spent spent = after(budget, turns);
    spent.run = run;
    spent.round = round;
    double epsilon = fl_epsilon(spent.entries, spent.count, budget->plan.delta);
    if (!(epsilon <= budget->plan.budget))
        return FL_FAIL(error, "the privacy budget of epsilon %g is spent", budget->plan.budget);
    FL_TRY(budget->store->put(budget->store, FL_LEDGER_FILE, &spent, sizeof spent, error));
    budget->spent = spent;
    budget->epsilon = epsilon;
    fl_error ignored; /* a role's folder may be read-only */
    if (budget->witness && budget->mark[0] &&
        budget->witness->put(budget->witness, budget->mark, &run, sizeof run, &ignored) == FL_OK)
        budget->mark[0] = '\0';
    return FL_OK;
}
