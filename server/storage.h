/* The files that a real server reads: its checkpoints, its neighbours', and the starting weights. */
#ifndef FL_SERVER_STORAGE_H
#define FL_SERVER_STORAGE_H

#include "base/peer.h"
#include "base/slices.h"
#include "job/store.h"

typedef struct {
    fl_folder_store *folders;
    fl_store **stores; /* as fl_server_settings wants them */
    size_t count;
} fl_server_stores;

/* The store in `state`, then those of any server folders beside it. Free the result whatever happens. */
fl_status fl_server_stores_open(fl_server_stores *stores, const char *state, fl_error *error);
void fl_server_stores_free(fl_server_stores *stores);

/* The file of a server's folder that holds its slice of the starting weights. */
fl_status fl_initial_slice_write(const char *path, fl_range slice, const float *weights, fl_error *error);
fl_status fl_initial_slice_read(const char *path, fl_range slice, float *weights, fl_error *error);

#endif
