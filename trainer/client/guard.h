/* Holds a trainer to the privacy settings of its own folder, whatever the scheduler asks. */
#ifndef FL_TRAINER_CLIENT_GUARD_H
#define FL_TRAINER_CLIENT_GUARD_H

#include "privacy/budget.h"
#include "trainer/client/client.h"

/* In a job without privacy.dp it lets everything through. */
typedef struct {
    const fl_recipe *recipe;
    bool keeps_ledger;
    fl_budget budget;
} fl_guard;

fl_status fl_guard_open(fl_guard *guard, const fl_client_settings *settings, fl_error *error);

/* Warns of what weakens the guarantee at this site. */
void fl_guard_announce(const fl_guard *guard, const fl_client_settings *settings, fl_machine *machine);

/* Before training. Gives the turn its plan, and says whether the budget is too small for it. Fails if the
 * ledger lacks turns that have counted. */
fl_status fl_guard_admit(const fl_guard *guard, fl_turn *turn, uint64_t run, bool *declined, fl_error *error);

/* After training, and before anything of it is stored or sent: drops its metrics, clips the update if that is
 * the level, and charges the ledger. */
fl_status fl_guard_release(fl_guard *guard, const fl_turn *turn, uint64_t run, fl_error *warning,
                           fl_error *error);

#endif
