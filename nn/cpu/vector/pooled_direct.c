/* The forward pass by the definition, for any kernel size. */
#include "nn/cpu/vector/pooled.h"

enum { TILE_WINDOWS = FL_REGISTERS == 32 ? 2 : 1, TILE_VECTORS = FL_FILTER_GROUP / FL_LANES };

FL_INLINE void pool_tile(const fl_pooled *self, const fl_pooled_scratch *scratch, int32_t *winners,
                         int64_t window, int64_t filter, const int windows, const int vectors) {
    const int64_t channels = self->channels, row = self->width * channels;
    const float *corners[TILE_WINDOWS], *taps = self->taps + filter;
    fl_vector sums[TILE_WINDOWS][TILE_VECTORS][4];
    FL_UNROLL
    for (int w = 0; w < windows; w++) {
        corners[w] = scratch->image + self->corners[window + w] * channels;
        FL_UNROLL
        for (int i = 0; i < 4 * vectors; i++)
            sums[w][i / 4][i % 4] = fl_splat(0);
    }
    for (int64_t start = 0; start < self->kernel * row; start += row) {
        for (int64_t i = start; i < start + self->kernel * channels; i++, taps += self->filter_stride) {
            FL_UNROLL
            for (int pixel = 0; pixel < 4 * windows; pixel++) {
                const int w = pixel / 4, p = pixel % 4;
                const fl_vector value = fl_splat(corners[w][p / 2 * row + p % 2 * channels + i]);
                FL_UNROLL
                for (int v = 0; v < vectors; v++)
                    sums[w][v][p] = fl_fma(value, fl_load(taps + v * FL_LANES), sums[w][v][p]);
            }
        }
    }
    FL_UNROLL
    for (int w = 0; w < windows; w++) {
        FL_UNROLL
        for (int v = 0; v < vectors; v++)
            fl_pool_window(self, sums[w][v], window + w, filter + v * FL_LANES, scratch->pooled, winners);
    }
}

FL_INLINE void pool_image(const fl_pooled *self, const fl_pooled_scratch *scratch, int32_t *winners,
                          const int vectors) {
    for (int64_t filter = 0; filter < self->filters; filter += FL_FILTER_GROUP) {
        int64_t window = 0;
        for (; window + TILE_WINDOWS <= self->windows; window += TILE_WINDOWS)
            pool_tile(self, scratch, winners, window, filter, TILE_WINDOWS, vectors);
        for (; window < self->windows; window++)
            pool_tile(self, scratch, winners, window, filter, 1, vectors);
    }
}

void fl_pool_directly(const fl_pooled *self, const fl_pooled_scratch *scratch, int32_t *winners) {
    if (self->filter_stride == FL_LANES)
        pool_image(self, scratch, winners, 1);
    else
        pool_image(self, scratch, winners, TILE_VECTORS);
}
