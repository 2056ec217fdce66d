/* One worker's training batches. A trainer's batches form one endless sequence: pass after pass over its
 * shard, each shuffled by its number. A turn takes the next stretch of it, so the place to go on from follows
 * from the turns that have counted. */
#ifndef FL_TRAINER_LEARNER_FEEDER_H
#define FL_TRAINER_LEARNER_FEEDER_H

#include "datasets/scene_loader.h"
#include "trainer/learner/shards.h"

typedef struct fl_feeder fl_feeder;

/* Everything is borrowed for the feeder's life. */
typedef struct {
    const fl_recipe *recipe;
    const fl_shards *shards;
    fl_batcher *batcher;     /* for samples that are in memory */
    fl_scene_loader *loader; /* for scenes, in its place */
    bool one_trainer;        /* so the next turn's pictures can be read during this one */
} fl_feeder_settings;

/* How many batches of scenes it asks the loader for before they are needed. */
enum { FL_BATCHES_AHEAD = 3 };

fl_status fl_feeder_new(const fl_feeder_settings *settings, fl_feeder **feeder, fl_error *error);
void fl_feeder_free(fl_feeder *feeder);

/* Starts the stretch that follows so many turns, and gives its number of steps. A `work` above 0 cuts it to
 * that fraction, and at least a step. Each pass has a new order, so no sample is always cut off. */
uint64_t fl_feeder_begin(fl_feeder *feeder, uint32_t trainer, int64_t turns, double work);

/* The batch is valid until the next call. */
fl_status fl_feeder_next(fl_feeder *feeder, fl_batch *batch, fl_error *error);

#endif
