/* Keeps resized pictures, at three bytes a pixel, until a limit is reached. Loaders on any threads may share
 * one. It changes no batch. It must outlive those loaders, and serves only while their datasets live. */
#ifndef FL_DATASETS_PICTURE_CACHE_H
#define FL_DATASETS_PICTURE_CACHE_H

#include "datasets/framing.h"

typedef struct fl_picture_cache fl_picture_cache;

#define FL_PICTURE_CACHE_BYTES ((size_t)256 << 20) /* suits most hosts */

fl_status fl_picture_cache_new(size_t most_bytes, fl_picture_cache **cache, fl_error *error);
void fl_picture_cache_free(fl_picture_cache *cache);

/* The picture of this sample under this framing, or NULL. `cache` may be NULL in both. */
const fl_resized_picture *fl_picture_cache_find(fl_picture_cache *cache, const fl_scene_sample *sample,
                                                const fl_framing *framing);

/* Takes the picture, and frees it if there is no room. */
void fl_picture_cache_offer(fl_picture_cache *cache, const fl_scene_sample *sample, const fl_framing *framing,
                            fl_resized_picture *picture);

#endif
