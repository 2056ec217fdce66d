/* A trainer's side of the round protocol, as a state machine. It holds no model code: a learner does the
 * work. */
#ifndef FL_TRAINER_CLIENT_CLIENT_H
#define FL_TRAINER_CLIENT_CLIENT_H

#include "job/job.h"
#include "job/store.h"
#include "net/sight.h"
#include "privacy/session.h"
#include "trainer/client/learner.h"

/* Everything is borrowed for the machine's life. */
typedef struct {
    const fl_job *job;
    uint32_t id;
    uint64_t incarnation;
    int64_t chunk_values;
    uint64_t samples, test_samples;
    bool is_virtual; /* exists for one assignment, in the scheduler's process, and says nothing */
    fl_learner *learner;
    fl_store *store;
    fl_store *witness;  /* see fl_budget_open */
    fl_keyring keyring; /* for secure aggregation, unless it is virtual */
    /* Keeps the finished model. Called on another thread. */
    fl_status (*save_model)(void *context, int64_t round, const fl_weights *weights, const fl_scale *scales,
                            fl_error *error);
    void *context;
} fl_client_settings;

fl_status fl_client_new(const fl_client_settings *settings, fl_machine **machine, fl_error *error);

/* Its state is connecting, idle, downloading, training, evaluating, waiting, uploading or saving. */
fl_sight fl_client_look(const fl_machine *machine, double now);

/* Ends the machine and tells the scheduler so: that it failed for this reason, or with "" that it left. */
void fl_client_leave(fl_machine *machine, const char *failure);

/* Of a machine that ended well: whether the finished model could not be fetched. */
bool fl_client_missed_model(const fl_machine *machine);

/* Whether it has no assignment and no task, so that a virtual trainer can be freed. */
bool fl_client_is_idle(const fl_machine *machine);

#endif
