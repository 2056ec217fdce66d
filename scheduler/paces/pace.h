/* A way to pace rounds. With none, a round waits for its whole cohort, and each member does all of its work.
 * Several may hold at once. Any hook may be NULL, and each gets that pace's own state. */
#ifndef FL_SCHEDULER_PACES_PACE_H
#define FL_SCHEDULER_PACES_PACE_H

#include "scheduler/state.h"

typedef struct {
    bool (*is_chosen)(const fl_recipe *recipe);
    /* The state is `size` bytes and `trainer_size` more for each trainer. It starts as zeros. */
    size_t size, trainer_size;

    /* An attempt opens. `seat` seats it in place of a drawn cohort, and sets what that would. `plan` sees the
     * cohort before it is seated, and may change its order. Either may set `wanted`. */
    void (*seat)(fl_scheduler *scheduler, void *state);
    void (*plan)(fl_scheduler *scheduler, void *state, uint32_t *cohort, size_t count);
    /* After each event while it is open. */
    void (*advance)(fl_scheduler *scheduler, void *state);

    /* A trainer is about to be told to train. */
    void (*assign)(fl_scheduler *scheduler, void *state, fl_seat *seat);
    /* It has trained. False if the result is not wanted, and it is to be assigned again. */
    bool (*keeps)(fl_scheduler *scheduler, void *state, const fl_seat *seat, double seconds);
    /* The weight in the sum of an update that is accepted, in place of its samples'. */
    uint64_t (*weigh)(fl_scheduler *scheduler, void *state, fl_seat *seat);

    /* The round can close. False to wait; otherwise the seats that it leaves open are dropped. */
    bool (*close)(fl_scheduler *scheduler, void *state);
    /* Each counted update's entry in the list that the round's line has under `key`. */
    const char *key;
    json_t *(*describe)(const fl_seat *seat);
    /* How many of these scorers an evaluation may close without. */
    size_t (*spare_scorers)(const fl_scheduler *scheduler, const void *state, size_t scorers);
} fl_pace;

extern const fl_pace fl_pace_over_selection, fl_pace_fedbuff, fl_pace_balance;

#endif
