/* What the parts of libflurry share.
 *
 * Three threads meet here. The caller's makes the API's calls. The loop's runs the state machine. The
 * machine's worker offers each turn to the caller, and sleeps until it is handed back. */
#ifndef FL_TRAINER_LIBRARY_STATE_H
#define FL_TRAINER_LIBRARY_STATE_H

#include "base/safetensors.h"
#include "trainer/shell/shell.h"

#include <flurry.h>
#include <locale.h>
#include <pthread.h>

typedef enum {
    FL_SET_ID,
    FL_SET_CONFIG,
    FL_SET_STATE,
    FL_SET_SCHEDULER,
    FL_SET_EP,
    FL_SET_DEVICE,
    FL_SETTINGS
} fl_setting;

typedef enum {
    FL_STAGE_NEW,
    FL_STAGE_OPEN,
    FL_STAGE_CONNECTED,
    FL_STAGE_LEFT,    /* or it failed to connect */
    FL_STAGE_DISOWNED /* this process is the child of a fork */
} fl_stage;

/* The caller's model, in the order of its binding. */
typedef struct {
    fl_layout layout;
    json_t *indexes; /* by name */
    struct fl_binding {
        void *values;
        size_t tensor; /* in the job's layout, once connected */
        bool written;  /* in this turn */
    } * items;
} fl_bindings;

struct flurry_client {
    fl_learner learner;

    /* The caller's. */
    fl_stage stage;
    fl_error error;
    char *settings[FL_SETTINGS];
    locale_t locale; /* "C", whatever the program has chosen, since numbers in recipes have a point */
    void (*log)(const char *line, void *context);
    void *log_context;
    flurry_job job;
    flurry_tensor *tensors;
    fl_bindings bindings;
    flurry_round round;
    const fl_turn *turn;         /* from flurry_next to flurry_send */
    fl_safetensors *final_model; /* once finished */
    pthread_t thread;

    /* Set before the loop's thread reads them. */
    uint64_t samples, test_samples;
    fl_error failure;

    fl_trainer_shell shell; /* once connected, the caller only reads its job and its paths */
    atomic_int bell;        /* an eventfd that wakes the caller, or -1 */
    atomic_bool interrupted;
    flurry_client *next; /* of those that a fork must disown */

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    const fl_turn *offer;
    flurry_task offered_task;
    bool started, ended, closing;
    fl_status outcome; /* once ended */
    fl_error last_words;
    fl_text lines; /* for the log, each with its terminator */
};

/* client.c: gives the status of a call, whose message is in the client. */
flurry_status fl_library_answer(flurry_client *client, fl_status status);

/* client.c: fails, saying why, if the client is not at that stage. */
fl_status fl_library_expect(flurry_client *client, fl_stage stage, const char *call);

/* link.c */
fl_status fl_library_start(flurry_client *client);
void fl_library_stop(flurry_client *client);
void fl_library_ring(flurry_client *client);
void fl_library_deliver_log(flurry_client *client);

/* forks.c: the client is known to forks from the first call on, and the second frees its shell. */
bool fl_library_enlist(flurry_client *client);
void fl_library_retire(flurry_client *client);

/* model.c */
fl_status fl_library_describe(flurry_client *client);
fl_status fl_library_match(flurry_client *client);
fl_status fl_library_fill(flurry_client *client);
fl_status fl_library_take(flurry_client *client);
void fl_bindings_free(fl_bindings *bindings);

/* turns.c: the learner's two calls. */
fl_status fl_library_offer_training(fl_learner *learner, const fl_turn *turn, fl_error *error);
fl_status fl_library_offer_evaluation(fl_learner *learner, const fl_turn *turn, fl_error *error);

#endif
