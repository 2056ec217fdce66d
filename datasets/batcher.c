#include "datasets/storage.h"

#include <stdlib.h>

struct fl_batcher {
    size_t sample_size;
    float *inputs;   /* max_batch x sample_size */
    int32_t *labels; /* max_batch */
};

fl_status fl_batcher_new(const fl_data_shape *shape, int64_t max_batch, fl_batcher **batcher,
                         fl_error *error) {
    *batcher = NULL;
    FL_TRY(fl_data_shape_check(shape, error));
    if (max_batch < 1)
        return FL_REJECT(error, "a batch must hold at least one sample");
    fl_batcher *fresh = malloc(sizeof *fresh);
    if (!fresh)
        return FL_NO_MEMORY(error);
    fresh->sample_size = fl_sample_bytes(shape);
    fresh->inputs = calloc((size_t)max_batch, fresh->sample_size * sizeof *fresh->inputs);
    fresh->labels = calloc((size_t)max_batch, sizeof *fresh->labels);
    if (!fresh->inputs || !fresh->labels) {
        fl_batcher_free(fresh);
        return FL_NO_MEMORY(error);
    }
    *batcher = fresh;
    return FL_OK;
}

void fl_batcher_free(fl_batcher *batcher) {
    if (!batcher)
        return;
    free(batcher->inputs);
    free(batcher->labels);
    free(batcher);
}

/* A true division, as in PyTorch: multiplying by 1 / 255 rounds some pixels the other way. */
static void scale_pixels(float *restrict values, const uint8_t *restrict pixels, size_t count) {
    for (size_t i = 0; i < count; i++)
        values[i] = (float)pixels[i] / 255.0F;
}

fl_batch fl_batcher_gather(fl_batcher *batcher, const fl_dataset *dataset, const uint32_t *indices,
                           size_t count) {
    size_t size = batcher->sample_size;
    for (size_t i = 0; i < count; i++) {
        scale_pixels(batcher->inputs + i * size, dataset->pixels + indices[i] * size, size);
        batcher->labels[i] = dataset->labels[indices[i]];
    }
    return (fl_batch){.size = (int64_t)count, .inputs = batcher->inputs, .labels = batcher->labels};
}
