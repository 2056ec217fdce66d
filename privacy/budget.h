/* A role's ledger: all the privacy that it has spent, whatever became of the rounds. It only ever grows, and
 * outlasts the job: another that is run in the same state folder starts from it. */
#ifndef FL_PRIVACY_BUDGET_H
#define FL_PRIVACY_BUDGET_H

#include "job/job.h"
#include "job/store.h"
#include "privacy/plan.h"

#define FL_LEDGER_FILE "privacy.ledger"
enum { FL_LEDGER_ENTRIES = 16 };

/* As it is stored. */
typedef struct {
    uint64_t turns;
    uint64_t run, round; /* that the last charge was for */
    uint64_t count;
    fl_spending entries[FL_LEDGER_ENTRIES]; /* one for each rate and noise */
} fl_spent;

typedef struct {
    fl_privacy_plan plan;
    fl_spent spent;
    double epsilon; /* so far */
    bool forgets;   /* the ledger is new, although the witness has marks of other jobs */
    fl_store *store, *witness;
    char mark[2 * FL_JOB_ID_BYTES + 8]; /* the witness's record, until that is written */
} fl_budget;

/* Reads the ledger from `store`. `witness`, which may be NULL, is a second place: the first charge leaves a
 * mark there if it can, so that the loss of the whole store shows. Both are borrowed. Fails if the ledger is
 * damaged, or is gone although there is a mark. */
fl_status fl_budget_open(fl_budget *budget, const fl_job *job, uint64_t samples, fl_store *store,
                         fl_store *witness, fl_error *error);

/* Fails if the ledger lacks some of the turns that are known to have been taken. */
fl_status fl_budget_check(const fl_budget *budget, uint64_t turns, fl_error *error);

bool fl_budget_affords(const fl_budget *budget, uint64_t turns);

/* Adds the turns, durably. Fails, changing nothing, if that would pass the budget or cannot be written. */
fl_status fl_budget_charge(fl_budget *budget, uint64_t turns, uint64_t run, uint64_t round, fl_error *error);

#endif
