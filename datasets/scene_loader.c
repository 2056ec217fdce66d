#include "datasets/scene_loader.h"

#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    uint32_t index;
    bool flip;
} choice;

/* A request, copied. */
typedef struct order order;
struct order {
    order *next;
    const fl_dataset *dataset;
    size_t count;
    choice choices[];
};

/* Memory that grows to the largest batch that it has held. */
typedef struct {
    void *data;
    size_t size;
} buffer;

typedef struct {
    buffer values, scenes, objects;
    fl_batch batch;
    fl_status status;
    fl_error error;
} slot;

/* Orders are numbered as they are queued. Order n is made in slot n % (ahead + 1), so the slot of the batch
 * that the caller holds is never written. */
struct fl_scene_loader {
    fl_scene_loader_settings settings;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    order *oldest, *newest; /* of those not taken */
    order *unmade;          /* the oldest that is not finished */
    size_t queued, made, taken;
    bool busy, closing;
    atomic_bool abandoning;
    slot slots[];
};

static bool reserve(buffer *memory, size_t count, size_t each) {
    size_t size = FL_MAX(count * each, 1);
    if (size > memory->size) {
        free(memory->data);
        memory->data = malloc(size);
        memory->size = memory->data ? size : 0;
    }
    return memory->data != NULL;
}

/* Scales one axis of a box. Rounding must not leave it with no length, or outside the picture. */
static void scale_span(float *low, float *high, int32_t full, int32_t resized, bool flip) {
    const float least = 1.0F / 64;
    float ratio = (float)resized / (float)full;
    float from = flip ? (float)resized - *high * ratio : *low * ratio;
    float to = flip ? (float)resized - *low * ratio : *high * ratio;
    *low = fminf(fmaxf(from, 0), (float)resized - least);
    *high = fminf(fmaxf(to, *low + least), (float)resized);
}

static fl_status lay_out(const fl_framing *framing, const order *wanted, slot *place, fl_error *error) {
    size_t object_count = 0;
    for (size_t i = 0; i < wanted->count; i++)
        object_count += (size_t)fl_dataset_scene(wanted->dataset, wanted->choices[i].index).object_count;
    if (!reserve(&place->scenes, wanted->count, sizeof(fl_scene)) ||
        !reserve(&place->objects, object_count, sizeof(fl_object)))
        return FL_NO_MEMORY(error);
    fl_scene *scenes = place->scenes.data;
    fl_object *object = place->objects.data;
    fl_batch *batch = &place->batch;
    *batch = (fl_batch){.size = (int64_t)wanted->count, .scenes = scenes};
    for (size_t i = 0; i < wanted->count; i++) {
        fl_scene_sample sample = fl_dataset_scene(wanted->dataset, wanted->choices[i].index);
        scenes[i] = fl_framing_apply(framing, sample.height, sample.width);
        scenes[i].object_count = sample.object_count;
        scenes[i].objects = object;
        for (int32_t k = 0; k < sample.object_count; k++, object++) {
            *object = sample.objects[k];
            scale_span(&object->box.left, &object->box.right, sample.width, scenes[i].width,
                       wanted->choices[i].flip);
            scale_span(&object->box.top, &object->box.bottom, sample.height, scenes[i].height, false);
        }
        batch->height = FL_MAX(batch->height, fl_framing_pad(framing, scenes[i].height));
        batch->width = FL_MAX(batch->width, fl_framing_pad(framing, scenes[i].width));
    }
    if (!reserve(&place->values, wanted->count, (size_t)(3 * batch->height * batch->width) * sizeof(float)))
        return FL_NO_MEMORY(error);
    batch->inputs = place->values.data;
    return FL_OK;
}

/* The picture was sound when the dataset was loaded, so whatever is wrong now is a failure, not bad input. */
static fl_status read_again(const fl_scene_sample *sample, const fl_framing *framing,
                            fl_resized_picture **picture, fl_error *error) {
    if (fl_resized_picture_read(sample->path, framing, picture, error) != FL_OK)
        return FL_FAILED;
    if ((*picture)->full_height == sample->height && (*picture)->full_width == sample->width)
        return FL_OK;
    free(*picture);
    return FL_FAIL(error, "%s has changed its size since it was checked; start again, to read its boxes anew",
                   sample->path);
}

static fl_status make_batch(fl_scene_loader *loader, const order *wanted, slot *place) {
    const fl_framing *framing = &loader->settings.framing;
    const fl_batch *batch = &place->batch;
    FL_TRY(lay_out(framing, wanted, place, &place->error));
    for (size_t i = 0; i < wanted->count && !atomic_load(&loader->abandoning); i++) {
        fl_scene_sample sample = fl_dataset_scene(wanted->dataset, wanted->choices[i].index);
        const fl_resized_picture *kept = fl_picture_cache_find(loader->settings.cache, &sample, framing);
        fl_resized_picture *fresh = NULL;
        if (!kept)
            FL_TRY(read_again(&sample, framing, &fresh, &place->error));
        fl_resized_picture_normalise(
            kept ? kept : fresh, wanted->choices[i].flip, batch->height, batch->width,
            (float *)place->values.data + i * (size_t)(3 * batch->height * batch->width));
        if (fresh)
            fl_picture_cache_offer(loader->settings.cache, &sample, framing, fresh);
    }
    return FL_OK;
}

static void *work(void *context) {
    fl_scene_loader *loader = context;
    pthread_mutex_lock(&loader->lock);
    while (!loader->closing) {
        const order *wanted = loader->unmade;
        if (!wanted || loader->made - loader->taken == loader->settings.ahead ||
            atomic_load(&loader->abandoning)) {
            pthread_cond_wait(&loader->changed, &loader->lock);
            continue;
        }
        slot *place = &loader->slots[loader->made % (loader->settings.ahead + 1)];
        loader->busy = true;
        pthread_mutex_unlock(&loader->lock);
        place->status = make_batch(loader, wanted, place);
        pthread_mutex_lock(&loader->lock);
        loader->busy = false;
        loader->unmade = wanted->next;
        loader->made++;
        pthread_cond_broadcast(&loader->changed);
    }
    pthread_mutex_unlock(&loader->lock);
    return NULL;
}

fl_status fl_scene_loader_new(const fl_scene_loader_settings *settings, fl_scene_loader **loader,
                              fl_error *error) {
    *loader = NULL;
    const fl_framing *framing = &settings->framing;
    if (settings->ahead < 1 || framing->short_side < 1 || framing->long_side < 1 || framing->multiple < 1)
        return FL_REJECT(error, "a loader needs room for a batch, and a framing of positive sizes");
    fl_scene_loader *fresh = calloc(1, sizeof *fresh + (settings->ahead + 1) * sizeof(slot));
    if (!fresh)
        return FL_NO_MEMORY(error);
    fresh->settings = *settings;
    pthread_mutex_init(&fresh->lock, NULL);
    pthread_cond_init(&fresh->changed, NULL);
    int cause = pthread_create(&fresh->thread, NULL, work, fresh);
    if (cause != 0) {
        free(fresh);
        return FL_FAIL(error, "cannot start a thread to read pictures: %s", strerror(cause));
    }
    *loader = fresh;
    return FL_OK;
}

void fl_scene_loader_free(fl_scene_loader *loader) {
    if (!loader)
        return;
    fl_scene_loader_abandon(loader);
    pthread_mutex_lock(&loader->lock);
    loader->closing = true;
    pthread_cond_broadcast(&loader->changed);
    pthread_mutex_unlock(&loader->lock);
    pthread_join(loader->thread, NULL);
    for (slot *place = loader->slots; place <= loader->slots + loader->settings.ahead; place++) {
        free(place->values.data);
        free(place->scenes.data);
        free(place->objects.data);
    }
    pthread_cond_destroy(&loader->changed);
    pthread_mutex_destroy(&loader->lock);
    free(loader);
}

fl_status fl_scene_loader_queue(fl_scene_loader *loader, const fl_scene_request *request, fl_error *error) {
    size_t size = fl_dataset_size(request->dataset);
    if (request->count < 1 || fl_dataset_shape(request->dataset).kind != FL_SAMPLE_SCENE)
        return FL_REJECT(error, "a batch must hold at least one picture");
    for (size_t i = 0; i < request->count; i++)
        if (request->indices[i] >= size)
            return FL_REJECT(error, "there is no sample %" PRIu32 " among %zu", request->indices[i], size);
    order *copy = malloc(sizeof *copy + request->count * sizeof(choice));
    if (!copy)
        return FL_NO_MEMORY(error);
    *copy = (order){.dataset = request->dataset, .count = request->count};
    for (size_t i = 0; i < request->count; i++)
        copy->choices[i] = (choice){request->indices[i], request->flips && request->flips[i]};
    pthread_mutex_lock(&loader->lock);
    *(loader->oldest ? &loader->newest->next : &loader->oldest) = copy;
    loader->newest = copy;
    loader->unmade = loader->unmade ? loader->unmade : copy;
    loader->queued++;
    pthread_cond_broadcast(&loader->changed);
    pthread_mutex_unlock(&loader->lock);
    return FL_OK;
}

/* These two need no lock, since only the caller's thread changes what they read. */
size_t fl_scene_loader_queued(const fl_scene_loader *loader) {
    return loader->queued - loader->taken;
}

bool fl_scene_loader_is_next(const fl_scene_loader *loader, const fl_scene_request *request) {
    const order *next = loader->oldest;
    bool same = next && next->dataset == request->dataset && next->count == request->count;
    for (size_t i = 0; same && i < request->count; i++)
        same = next->choices[i].index == request->indices[i] &&
               next->choices[i].flip == (request->flips && request->flips[i]);
    return same;
}

static void drop_oldest(fl_scene_loader *loader) {
    order *next = loader->oldest->next;
    free(loader->oldest);
    loader->oldest = next;
}

fl_status fl_scene_loader_take(fl_scene_loader *loader, fl_batch *batch, fl_error *error) {
    if (!loader->oldest)
        return FL_FAIL(error, "no batch of pictures is queued");
    pthread_mutex_lock(&loader->lock);
    while (loader->made == loader->taken)
        pthread_cond_wait(&loader->changed, &loader->lock);
    const slot *place = &loader->slots[loader->taken++ % (loader->settings.ahead + 1)];
    drop_oldest(loader);
    pthread_cond_broadcast(&loader->changed);
    pthread_mutex_unlock(&loader->lock);
    if (place->status == FL_OK)
        *batch = place->batch;
    else
        *error = place->error;
    return place->status;
}

void fl_scene_loader_abandon(fl_scene_loader *loader) {
    pthread_mutex_lock(&loader->lock);
    atomic_store(&loader->abandoning, true);
    while (loader->busy)
        pthread_cond_wait(&loader->changed, &loader->lock);
    while (loader->oldest)
        drop_oldest(loader);
    loader->unmade = NULL;
    loader->queued = loader->made = loader->taken;
    atomic_store(&loader->abandoning, false);
    pthread_mutex_unlock(&loader->lock);
}
