#include "trainer/learner/devices.h"

#include "base/log.h"
#include "nn/device.h"

#include <stdlib.h>

/* A device that one or more workers have taken. */
typedef struct {
    fl_device device;
    fl_resident *residents;
    fl_kept_images *kept; /* NULL until the shards have been offered */
    size_t kept_count, offered;
} place;

struct fl_devices {
    size_t *place_of; /* by worker */
    char description[128];
    size_t count;
    place *places;
};

static fl_status seat(fl_devices *self, size_t worker, const fl_device *device, fl_error *error) {
    size_t index = 0;
    while (index < self->count && self->places[index].device.ordinal != device->ordinal)
        index++;
    self->place_of[worker] = index;
    if (index < self->count)
        return FL_OK;
    place *places = reallocarray(self->places, self->count + 1, sizeof *places);
    if (!places)
        return FL_NO_MEMORY(error);
    self->places = places;
    places[self->count++] = (place){.device = *device};
    return FL_OK;
}

fl_status fl_devices_new(const char *wanted, uint32_t first, size_t workers, fl_devices **devices,
                         fl_error *error) {
    fl_devices *self = *devices = calloc(1, sizeof *self);
    if (self)
        self->place_of = calloc(workers, sizeof *self->place_of);
    if (!self || !self->place_of)
        return FL_NO_MEMORY(error);
    fl_device device = {0};
    for (size_t worker = 0; worker < workers; worker++) {
        if (device.ordinal != FL_CPU_ORDINAL) /* or no GPU works, and there is no need to ask again */
            FL_TRY(fl_device_choose(wanted, first + (uint32_t)worker, &device, error));
        FL_TRY(seat(self, worker, &device, error));
    }
    return FL_OK;
}

void fl_devices_free(fl_devices *devices) {
    if (!devices)
        return;
    for (size_t index = 0; index < devices->count; index++) {
        place *at = &devices->places[index];
        for (size_t i = 0; i < at->kept_count; i++)
            fl_resident_free(&at->residents[i]);
        free(at->residents);
        free(at->kept);
    }
    free(devices->places);
    free(devices->place_of);
    free(devices);
}

const char *fl_devices_name(const fl_devices *devices, size_t worker) {
    return devices->places[devices->place_of[worker]].device.name;
}

static fl_status offer_shards(place *at, const fl_shards *shards, fl_error *error) {
    const size_t count = fl_shards_dataset_count(shards);
    at->residents = calloc(count, sizeof *at->residents);
    at->kept = calloc(count, sizeof *at->kept);
    if (!at->residents || !at->kept)
        return FL_NO_MEMORY(error);
    for (size_t i = 0; i < count; i++) {
        const fl_dataset *dataset = fl_shards_dataset(shards, i);
        const fl_data_shape shape = fl_dataset_shape(dataset);
        if (shape.kind != FL_SAMPLE_IMAGE || fl_dataset_size(dataset) == 0)
            continue;
        at->offered++;
        fl_resident *resident = &at->residents[at->kept_count];
        if (fl_resident_make(&at->device, fl_dataset_pixels(dataset), (int64_t)fl_dataset_size(dataset),
                             shape.channels * shape.height * shape.width, resident))
            at->kept[at->kept_count++] = (fl_kept_images){dataset, resident};
    }
    fl_kept_images_sort(at->kept, at->kept_count);
    return FL_OK;
}

fl_status fl_devices_keep_shards(fl_devices *devices, size_t worker, const fl_shards *shards,
                                 fl_batcher *batcher, fl_error *error) {
    place *at = &devices->places[devices->place_of[worker]];
    if (!batcher || at->device.ordinal == FL_CPU_ORDINAL)
        return FL_OK;
    if (!at->kept)
        FL_TRY(offer_shards(at, shards, error));
    fl_batcher_set_kept(batcher, at->kept, at->kept_count);
    return FL_OK;
}

const char *fl_devices_describe(fl_devices *devices, const char *first) {
    if (devices->count == 1)
        return first;
    fl_format(devices->description, sizeof devices->description, "%s and %zu more", first,
              devices->count - 1);
    return devices->description;
}

void fl_devices_announce(const fl_devices *devices) {
    for (size_t i = 0; devices && i < devices->count; i++) {
        const place *at = &devices->places[i];
        if (at->device.note[0])
            fl_log("%s", at->device.note);
        if (at->kept_count < at->offered)
            fl_log("%s has no room to keep %zu of %zu sets of images, so each of their batches is sent to it",
                   at->device.name, at->offered - at->kept_count, at->offered);
    }
}
