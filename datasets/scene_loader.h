/* Makes batches of scenes: decodes, resizes, flips and normalises their pictures, on a thread of its own. */
#ifndef FL_DATASETS_SCENE_LOADER_H
#define FL_DATASETS_SCENE_LOADER_H

#include "datasets/picture_cache.h"

/* One thread at a time may call a loader. */
typedef struct fl_scene_loader fl_scene_loader;

typedef struct {
    fl_framing framing;
    size_t ahead;            /* the most batches that are made before they are taken; at least 1 */
    fl_picture_cache *cache; /* or NULL */
} fl_scene_loader_settings;

fl_status fl_scene_loader_new(const fl_scene_loader_settings *settings, fl_scene_loader **loader,
                              fl_error *error);
void fl_scene_loader_free(fl_scene_loader *loader);

/* What one batch holds. */
typedef struct {
    const fl_dataset *dataset; /* must live until the batch is taken or abandoned */
    const uint32_t *indices;   /* count */
    const bool *flips;         /* count: which pictures are mirrored left to right; NULL for none */
    size_t count;              /* at least 1 */
} fl_scene_request;

/* Copies the request, and never waits. Any number may be queued: only the first `ahead` take much memory. */
fl_status fl_scene_loader_queue(fl_scene_loader *loader, const fl_scene_request *request, fl_error *error);

/* How many are queued and not yet taken, and whether the oldest of them equals `request`. */
size_t fl_scene_loader_queued(const fl_scene_loader *loader);
bool fl_scene_loader_is_next(const fl_scene_loader *loader, const fl_scene_request *request);

/* Waits for the oldest, which is valid until the next take. A scene has its sample's objects, in their order.
 * Fails, naming the file, if a picture has vanished or changed; that batch is then off the queue. */
fl_status fl_scene_loader_take(fl_scene_loader *loader, fl_batch *batch, fl_error *error);

/* Forgets all that is queued. Waits for at most one picture. */
void fl_scene_loader_abandon(fl_scene_loader *loader);

#endif
