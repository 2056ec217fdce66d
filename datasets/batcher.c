#include "datasets/storage.h"

#include <stdlib.h>

fl_status fl_batcher_new(const fl_data_shape *shape, int64_t max_batch, fl_batcher **batcher,
                         fl_error *error) {
    *batcher = NULL;
    FL_TRY(fl_data_shape_check(shape, error));
    if (!fl_sample_type_of(shape->kind)->gather)
        return FL_REJECT(error, "%s are not gathered by a batcher", fl_sample_kind_name(shape->kind));
    if (max_batch < 1)
        return FL_REJECT(error, "a batch must hold at least one sample");
    fl_batcher *fresh = calloc(1, sizeof *fresh);
    if (!fresh)
        return FL_NO_MEMORY(error);
    fresh->values = calloc((size_t)max_batch, fl_sample_type_of(shape->kind)->batch_bytes(shape));
    fresh->numbers = calloc((size_t)max_batch, sizeof *fresh->numbers);
    if (!fresh->values || !fresh->numbers) {
        fl_batcher_free(fresh);
        return FL_NO_MEMORY(error);
    }
    *batcher = fresh;
    return FL_OK;
}

void fl_batcher_free(fl_batcher *batcher) {
    if (!batcher)
        return;
    free(batcher->values);
    free(batcher->numbers);
    free(batcher);
}

static int compare_kept(const void *a, const void *b) {
    uintptr_t one = (uintptr_t)((const fl_kept_images *)a)->dataset;
    uintptr_t other = (uintptr_t)((const fl_kept_images *)b)->dataset;
    return (one > other) - (one < other);
}

void fl_kept_images_sort(fl_kept_images *kept, size_t count) {
    qsort(kept, count, sizeof *kept, compare_kept);
}

void fl_batcher_set_kept(fl_batcher *batcher, const fl_kept_images *kept, size_t count) {
    batcher->kept = kept;
    batcher->kept_count = count;
}

fl_batch fl_batcher_gather(fl_batcher *batcher, const fl_dataset *dataset, const uint32_t *indices,
                           size_t count) {
    const fl_kept_images key = {.dataset = dataset};
    const fl_kept_images *kept =
        batcher->kept ? bsearch(&key, batcher->kept, batcher->kept_count, sizeof key, compare_kept) : NULL;
    if (!kept)
        return fl_sample_type_of(dataset->shape.kind)->gather(batcher, dataset, indices, count);
    for (size_t i = 0; i < count; i++)
        batcher->numbers[i] = dataset->labels[indices[i]];
    return (fl_batch){
        .size = (int64_t)count, .labels = batcher->numbers, .resident = kept->resident, .indices = indices};
}
