/* A parameter server's state machine. It holds one slice of the model, checks and sums the updates to it, and
 * writes its checkpoints. It decides nothing: the scheduler says what counts. */
#ifndef FL_SERVER_SERVER_H
#define FL_SERVER_SERVER_H

#include "job/job.h"
#include "job/store.h"
#include "net/sight.h"

/* Everything is borrowed for the machine's life. */
typedef struct {
    const fl_job *job;
    uint32_t id;
    uint64_t incarnation;
    int64_t chunk_values;
    int port;        /* to tell the scheduler */
    bool in_process; /* with the scheduler, as in fl_sim */
    /* Its own store first. The rest are read only, for a job that had other servers before. */
    fl_store *const *stores;
    size_t store_count;
    /* Fills the slice with the starting weights. Called on another thread. */
    fl_status (*load_initial)(void *context, fl_range slice, float *weights, fl_error *error);
    void *context;
} fl_server_settings;

fl_status fl_server_new(const fl_server_settings *settings, fl_machine **machine, fl_error *error);

/* Its state is connecting, restoring, serving or aggregating. */
fl_sight fl_server_look(const fl_machine *machine, double now);

#endif
