/* The record of each round for which a trainer released shares. It is written before they leave, and is never
 * removed: two sums from one model that differ by one trainer reveal that trainer's update.
 *
 * The name, round<R>-<model's hash>-<hash of what was signed>.released, is all that decides, so damage to the
 * content frees nothing. The content lists the survivors. An update of zeros puts nothing in a sum, and its
 * name has `blank` for the model. */
#ifndef FL_TRAINER_CLIENT_RELEASES_H
#define FL_TRAINER_CLIENT_RELEASES_H

#include "job/store.h"
#include "privacy/party.h"

/* FL_INVALID if shares were released for this round or a later one, or for `model`, which may be NULL. */
fl_status fl_releases_check(fl_store *store, uint64_t round, const fl_bits *model, fl_error *error);

/* FL_INVALID if so many turns cannot have counted before this round. A schedule by steps follows them, so
 * with false ones a scheduler could choose whose updates are large. */
fl_status fl_releases_check_turns(fl_store *store, uint64_t round, uint64_t turns, fl_error *error);

/* Records the pledge, with the same check; but one that is already recorded may be repeated. */
fl_status fl_releases_add(fl_store *store, const fl_party_memory *pledge, fl_error *error);

#endif
