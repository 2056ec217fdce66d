/* The learner that trains a job's model with nn/, on samples from datasets/. */
#ifndef FL_TRAINER_LEARNER_NATIVE_H
#define FL_TRAINER_LEARNER_NATIVE_H

#include "job/job.h"
#include "trainer/client/learner.h"
#include "trainer/learner/shards.h"

typedef struct {
    const fl_job *job; /* borrowed */
    bool everyone;     /* it serves every trainer, as in fl_sim */
    uint32_t trainer;  /* or this one */
    int workers;
    /* Each replaces the recipe's, unless it is NULL or 0. */
    const char *data, *test, *columns, *layout, *device;
    int threads;
} fl_native_settings;

/* Loads the data and makes the model ready, so that bad input shows before any round starts. */
fl_status fl_native_learner_new(const fl_native_settings *settings, fl_learner **learner, fl_error *error);
void fl_native_learner_free(fl_learner *learner);

const fl_shards *fl_native_learner_shards(const fl_learner *learner);

/* Logs what it found of the devices and the data. */
void fl_native_learner_announce(const fl_learner *learner);

#endif
