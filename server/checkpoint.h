/* A server's checkpoints: its slice of the model after a round, as one record in its store.
 *
 * The name, round<R>-<run>-<generation>-<first value>-<count>.checkpoint, says all there is to know. So
 * slices from different histories are never mixed, and a job can resume with another number of servers. */
#ifndef FL_SERVER_CHECKPOINT_H
#define FL_SERVER_CHECKPOINT_H

#include "base/slices.h"
#include "job/store.h"

typedef struct {
    uint64_t run, generation, round;
    bool masked_sum; /* of an attempt, which stands for the generation; its name ends in .sum */
} fl_checkpoint_id;

fl_status fl_checkpoint_write(fl_store *store, fl_checkpoint_id id, fl_range slice, const float *weights,
                              fl_error *error);

/* Fills the slice from whichever of the stores hold parts of it. */
fl_status fl_checkpoint_read(fl_store *const *stores, size_t store_count, fl_checkpoint_id id, fl_range slice,
                             float *weights, fl_error *error);

/* What a strategy keeps follows the weights in their record, so that a crash cannot part them. */
typedef struct {
    size_t planes; /* arrays of the slice's size, one after another; the first is the weights */
    size_t tail;   /* bytes after those, which every slice has alike */
} fl_checkpoint_form;

size_t fl_checkpoint_bytes(fl_checkpoint_form form, fl_range slice);
fl_status fl_checkpoint_write_as(fl_store *store, fl_checkpoint_id id, fl_range slice,
                                 fl_checkpoint_form form, const float *values, fl_error *error);
fl_status fl_checkpoint_read_as(fl_store *const *stores, size_t store_count, fl_checkpoint_id id,
                                fl_range slice, fl_checkpoint_form form, float *values, fl_error *error);

/* Removes the checkpoints of `run` that are not listed. Other runs' are left alone. */
void fl_checkpoint_prune(fl_store *store, uint64_t run, const fl_checkpoint_id *keep, size_t keep_count);

/* False for any other name. */
bool fl_checkpoint_parse_name(const char *name, fl_checkpoint_id *id, fl_range *slice);

#endif
