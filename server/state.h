/* What the parts of the server's machine share. */
#ifndef FL_SERVER_STATE_H
#define FL_SERVER_STATE_H

#include "job/fixed_point.h"
#include "net/uplink.h"
#include "privacy/plan.h"
#include "privacy/updates.h"
#include "server/checkpoint.h"
#include "server/server.h"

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

enum { FL_KEPT_CHECKPOINTS = 8 }; /* the most that an order may list */

/* The newest order, less its credits. */
typedef struct {
    uint64_t run, generation, attempt, total_weight, counted_weight, checkpoint;
    double noise;
    int64_t round;
    fl_checkpoint_id restore, masked_sum, keep[FL_KEPT_CHECKPOINTS + 1]; /* with the masked sum */
    size_t keep_count;
    bool store_sum, finished, leave;
    char failure[sizeof(fl_error)];
} fl_server_order;

typedef struct {
    fl_machine machine;
    fl_server_settings settings;
    fl_slicing slicing, uploads;
    fl_range slice;
    uint32_t chunks, upload_chunks;
    fl_uplink uplink;
    fl_server_order order;
    fl_bytes *opening; /* the order's, or NULL */
    bool changed;      /* the scheduler has not heard the latest */

    uint64_t generation; /* the last whose restore has ended */
    char restore_failure[FL_REASON_BYTES * 2];
    int64_t round; /* that produced `weights` */
    fl_bytes *weights;
    uint64_t checkpointed, stored_sum;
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

/* masked.c. All that follow the first two are for the sum's task, or for when it is not busy. */
bool fl_server_is_masked(const fl_server *server);
void fl_server_take_masking(fl_server *server, const Fl__ServerOrder *given);
void fl_server_add_masked(fl_server *server);
bool fl_server_owes_sum(const fl_server *server);
fl_status fl_server_store_sum(fl_task *task, fl_error *error);
fl_status fl_server_load_sum(fl_server *server, fl_error *error);
fl_status fl_server_unmask(fl_server *server, fl_error *error);

#endif
