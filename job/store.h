/* Named records that outlive a process: checkpoints and trainers' state. The state machines reach the disk
 * only through this table, so tests can give them one in memory. Any thread may call it. */
#ifndef FL_JOB_STORE_H
#define FL_JOB_STORE_H

#include "base/file.h"

typedef struct fl_store fl_store;
struct fl_store {
    /* Replaces the record atomically and durably. */
    fl_status (*put)(fl_store *store, const char *name, const void *bytes, size_t size, fl_error *error);
    /* Fails unless the record is whole, and has exactly `size` bytes. */
    fl_status (*get)(fl_store *store, const char *name, void *bytes, size_t size, fl_error *error);
    fl_status (*each)(fl_store *store, fl_folder_visitor visit, void *context, fl_error *error);
    void (*remove)(fl_store *store, const char *name);
};

/* A folder with one file for each record: a header with the format version, the length and a CRC-32 of the
 * name and the bytes, then the bytes. `get` gives FL_INVALID only for a newer format. */
typedef struct {
    fl_store store;
    fl_path folder;
} fl_folder_store;

fl_status fl_folder_store_init(fl_folder_store *store, const char *folder, fl_error *error);

/* The record that a server or trainer keeps once the job has ended. All zeros stands for none. */
typedef struct {
    uint64_t run, round;
} fl_finish;

fl_finish fl_finish_read(fl_store *store);
fl_status fl_finish_write(fl_store *store, fl_finish finish, fl_error *error);

/* The round at which the job ended, or 0 if it has not or now has more `rounds`. */
int64_t fl_finish_round(fl_finish finish, int64_t rounds);

#endif
