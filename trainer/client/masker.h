/* Secure aggregation in a trainer's machine. It follows each order's `masking` one step at a time, on another
 * thread than the training, and stores what a step decides before the scheduler hears of it. */
#ifndef FL_TRAINER_CLIENT_MASKER_H
#define FL_TRAINER_CLIENT_MASKER_H

#include "trainer/client/client.h"

typedef struct fl_masker fl_masker;

/* Both arguments outlive it. NULL if out of memory. */
fl_masker *fl_masker_new(fl_machine *machine, const fl_client_settings *settings);
void fl_masker_free(fl_masker *masker);

void fl_masker_take_order(fl_masker *masker, const Fl__Message *message);

/* What one assignment's training gave. */
typedef struct {
    uint64_t assignment;
    int64_t round, rounds, turns;
    fl_bytes *weights, *delta;
    fl_bytes *scales; /* or NULL */
} fl_plain_update;

/* Retains the update until it is masked or no longer wanted. */
void fl_masker_offer(fl_masker *masker, const fl_plain_update *update);

/* The assignment's masked update, or NULL while there is none. */
fl_bytes *fl_masker_update(const fl_masker *masker, uint64_t assignment);

/* True if the task was its own; then there is news for the scheduler. */
bool fl_masker_finish(fl_masker *masker, const fl_task *task);

/* Call it after every event. */
void fl_masker_advance(fl_masker *masker);

/* The report borrows from the masker until its next call. */
void fl_masker_report(const fl_masker *masker, Fl__MaskingReport *report);

/* Whether no order needs it and no task is running. */
bool fl_masker_is_idle(const fl_masker *masker);

#endif
