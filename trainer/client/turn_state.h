/* What a trainer carries from round to round, as one record for each round that it trained in: its
 * private tensors, the residual of its compression, and then its learner's state.
 *
 * A record is saved before the update is uploaded. Only the scheduler knows whether the update then counted,
 * so each order names the record to start from. */
#ifndef FL_TRAINER_CLIENT_TURN_STATE_H
#define FL_TRAINER_CLIENT_TURN_STATE_H

#include "job/store.h"

fl_status fl_turn_state_save(fl_store *store, uint64_t run, int64_t round, const void *state, size_t size,
                             fl_error *error);
fl_status fl_turn_state_load(fl_store *store, uint64_t run, int64_t round, void *state, size_t size,
                             fl_error *error);

/* Removes the records after `counted`, which never counted, and those that a return to round `oldest` would
 * not need. */
void fl_turn_state_prune(fl_store *store, uint64_t run, int64_t counted, int64_t oldest);

#endif
