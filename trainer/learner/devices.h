/* Which device each of a learner's workers takes, and the shards that stay on those devices. */
#ifndef FL_TRAINER_LEARNER_DEVICES_H
#define FL_TRAINER_LEARNER_DEVICES_H

#include "trainer/learner/shards.h"

typedef struct fl_devices fl_devices;

/* Worker w chooses as trainer `first + w` would. Free it after a failure too, and after the networks. */
fl_status fl_devices_new(const char *wanted, uint32_t first, size_t workers, fl_devices **devices,
                         fl_error *error);
void fl_devices_free(fl_devices *devices);

/* For the worker's fl_network_settings. */
const char *fl_devices_name(const fl_devices *devices, size_t worker);

/* Has the worker's batcher name the images that fit on its GPU. They are copied once for each GPU, however
 * many workers and trainers share it. Call it once all networks exist, since they need the memory more. */
fl_status fl_devices_keep_shards(fl_devices *devices, size_t worker, const fl_shards *shards,
                                 fl_batcher *batcher, fl_error *error);

/* `first` describes the first worker's device. This adds how many others there are. */
const char *fl_devices_describe(fl_devices *devices, const char *first);

/* Logs each GPU's facts, or why there is none. */
void fl_devices_announce(const fl_devices *devices);

#endif
