/* What the parts of the server's machine share. */
#ifndef FL_SERVER_STATE_H
#define FL_SERVER_STATE_H

#include "job/fixed_point.h"
#include "net/uplink.h"
#include "privacy/plan.h"
#include "privacy/updates.h"
#include "server/checkpoint.h"
#include "server/server.h"
#include "server/strategies/strategy.h"

typedef struct {
    uint64_t id; /* 0: the place is free */
    uint32_t trainer;
    bool upload;
    uint64_t weight; /* not 0 once accepted */
    Fl__Stage stage;
    uint32_t moved;    /* different chunks */
    bool *seen;        /* for each chunk */
    fl_bytes **staged; /* for each chunk of an upload */
    fl_squares squares;
    char reason[FL_REASON_BYTES];
} fl_server_credit;

/* An accepted update on its way into the sum. */
typedef struct {
    uint64_t credit, weight;
    fl_bytes **staged;
} fl_server_addend;

typedef struct {
    uint32_t trainer;
    fl_bytes **staged;
} fl_held_update;

/* An attempt's accepted updates, for a strategy that combines them itself. */
typedef struct {
    uint64_t attempt;
    size_t count;
    fl_held_update updates[FL_MAX_ROBUST_COHORT]; /* by ascending trainer */
    bool chosen[FL_MAX_ROBUST_COHORT];
    fl_bytes *distances; /* while they are being measured */
} fl_server_holding;

typedef struct {
    size_t count;
    uint32_t trainers[FL_MAX_ROBUST_COHORT];
} fl_trainer_list;

enum { FL_KEPT_CHECKPOINTS = 8 }; /* the most that an order may list */

/* The newest order, less its credits. */
typedef struct {
    uint64_t run, generation, attempt, total_weight, counted_weight, population, checkpoint;
    double noise;
    int64_t round;
    fl_checkpoint_id restore, masked_sum, keep[FL_KEPT_CHECKPOINTS + 1]; /* with the masked sum */
    size_t keep_count;
    fl_trainer_list compare, chosen;
    bool store_sum, finished, leave;
    char failure[sizeof(fl_error)];
} fl_server_order;

typedef struct {
    fl_machine machine;
    fl_server_settings settings;
    const fl_strategy *strategy;
    fl_slicing slicing, uploads;
    fl_range slice;
    uint32_t chunks, upload_chunks;
    fl_uplink uplink;
    fl_server_order order;
    fl_bytes *opening; /* the order's, or NULL */
    bool changed;      /* the scheduler has not heard the latest */

    uint64_t generation; /* the last whose restore has ended */
    char restore_failure[FL_REASON_BYTES * 2];
    int64_t round;     /* that produced `weights` */
    fl_bytes *weights; /* and then the strategy's state, as in a checkpoint */
    uint64_t checkpointed, stored_sum;
    uint64_t compared; /* the attempt that `distances` are for */
    fl_bytes *distances;
    fl_finish finish; /* as stored */
    fl_server_credit credits[FL_MAX_CREDITS];

    /* One task at a time works on `sum`, and with it on the rest of this group. */
    fl_task sum_task;
    uint64_t *sum;
    uint64_t sum_attempt; /* what the sum holds updates of; 0 while it is clear */
    fl_server_order sum_order;
    fl_bytes *sum_opening;
    fl_server_addend addends[FL_MAX_CREDITS];
    size_t addend_count;
    fl_server_holding held;
    fl_bytes *next_weights;
    fl_noise *noise; /* NULL but under trainer-level privacy */
    fl_privacy_plan privacy;
    bool in_place; /* the task rewrites `weights` itself */

    fl_task disk_task;
    fl_server_order disk_order;
    fl_bytes *disk_weights;
} fl_server;

/* Whether it holds the model of the scheduler's current generation. */
bool fl_server_is_current(const fl_server *server);

/* Opens the credits that are new, notes those accepted, and drops those left out. */
void fl_server_update_credits(fl_server *server, const Fl__ServerOrder *order);
void fl_server_release_staged(const fl_server *server, fl_bytes ***staged);
void fl_server_drop_credit(const fl_server *server, fl_server_credit *credit);

/* Answers a pull, push or probe. */
void fl_server_serve(fl_server *server, const fl_event *event);

/* apply.c. Below, weights are followed by the strategy's state, and `sum` is the block's. */
fl_checkpoint_form fl_server_form(const fl_server *server);
void fl_server_start_state(const fl_server *server, float *weights);
void fl_server_note_population(const fl_server *server, float *weights); /* once every block is applied */
fl_status fl_server_add_noise(const fl_server *server, fl_range block, uint64_t *sum, fl_error *error);

/* Clears `sum`. `after` may be `before`. */
void fl_server_apply_block(const fl_server *server, fl_range range, float *after, const float *before,
                           uint64_t *sum);

/* holding.c. All that follow the first three are for the sum's task, or for when it is not busy. */
void fl_server_take_lists(fl_server *server, const Fl__ServerOrder *given);
bool fl_server_owes_distances(const fl_server *server);
bool fl_server_shows_distances(const fl_server *server);
void fl_server_hold_accepted(fl_server *server);
void fl_server_release_held(fl_server *server);
fl_status fl_server_compare(fl_task *task, fl_error *error);
void fl_server_on_compared(fl_server *server);
fl_status fl_server_mark_chosen(fl_server *server, fl_error *error);
void fl_server_combine_block(const fl_server *server, fl_range block, uint64_t *sum);

/* masked.c. All that follow the first two are for the sum's task, or for when it is not busy. */
bool fl_server_is_masked(const fl_server *server);
void fl_server_take_masking(fl_server *server, const Fl__ServerOrder *given);
void fl_server_add_masked(fl_server *server);
bool fl_server_owes_sum(const fl_server *server);
fl_status fl_server_store_sum(fl_task *task, fl_error *error);
fl_status fl_server_load_sum(fl_server *server, fl_error *error);
fl_status fl_server_unmask(fl_server *server, fl_error *error);

#endif
