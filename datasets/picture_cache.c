/* Nothing is ever evicted. Each pass over a shard reads every picture once, so any that are kept serve as
 * well as any others, and a picture that is found can be read without the lock. */
#include "datasets/picture_cache.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { BUCKET_BITS = 12 };

typedef struct entry entry;
struct entry {
    entry *next;
    const char *path; /* its address stands for the sample, in every selection of a dataset */
    fl_framing framing;
    fl_resized_picture *picture;
};

struct fl_picture_cache {
    pthread_mutex_t lock;
    size_t room; /* bytes */
    entry *buckets[1 << BUCKET_BITS];
};

fl_status fl_picture_cache_new(size_t most_bytes, fl_picture_cache **cache, fl_error *error) {
    *cache = calloc(1, sizeof **cache);
    if (!*cache)
        return FL_NO_MEMORY(error);
    pthread_mutex_init(&(*cache)->lock, NULL);
    (*cache)->room = most_bytes;
    return FL_OK;
}

void fl_picture_cache_free(fl_picture_cache *cache) {
    if (!cache)
        return;
    for (size_t i = 0; i < FL_COUNT(cache->buckets); i++) {
        for (entry *next = NULL; cache->buckets[i]; cache->buckets[i] = next) {
            next = cache->buckets[i]->next;
            free(cache->buckets[i]->picture);
            free(cache->buckets[i]);
        }
    }
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

/* The link to the entry, or the empty one where it belongs. */
static entry **probe(fl_picture_cache *cache, const char *path, const fl_framing *framing) {
    entry **link = &cache->buckets[(uint64_t)(uintptr_t)path * 0x9E3779B97F4A7C15U >> (64 - BUCKET_BITS)];
    while (*link && ((*link)->path != path || memcmp(&(*link)->framing, framing, sizeof *framing) != 0))
        link = &(*link)->next;
    return link;
}

const fl_resized_picture *fl_picture_cache_find(fl_picture_cache *cache, const fl_scene_sample *sample,
                                                const fl_framing *framing) {
    if (!cache)
        return NULL;
    pthread_mutex_lock(&cache->lock);
    const entry *found = *probe(cache, sample->path, framing);
    pthread_mutex_unlock(&cache->lock);
    return found ? found->picture : NULL;
}

void fl_picture_cache_offer(fl_picture_cache *cache, const fl_scene_sample *sample, const fl_framing *framing,
                            fl_resized_picture *picture) {
    size_t bytes = sizeof(entry) + sizeof *picture + 3 * (size_t)picture->height * (size_t)picture->width;
    entry *added = NULL;
    if (cache) {
        pthread_mutex_lock(&cache->lock);
        entry **link = probe(cache, sample->path, framing);
        added = !*link && bytes <= cache->room ? malloc(sizeof *added) : NULL;
        if (added) {
            *added = (entry){NULL, sample->path, *framing, picture};
            *link = added;
            cache->room -= bytes;
        }
        pthread_mutex_unlock(&cache->lock);
    }
    if (!added)
        free(picture);
}
