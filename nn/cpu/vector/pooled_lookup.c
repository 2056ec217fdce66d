/* The weights' gradient for an image of very few channels, whose patches are too short for the sparse
 * product's vectors. Here the lanes are filters. The four pixels that a tap may have read in a window lie
 * side by side in a quad, and each lane looks up the one under its own winner. */
#include "nn/cpu/vector/pooled.h"

enum { TILE_TAPS = 5, TILE_VECTORS = FL_FILTER_GROUP / FL_LANES };

static void make_quads(const fl_pooled *self, const fl_pooled_scratch *scratch) {
    const int64_t right = self->channels, down = self->width * self->channels;
    const int64_t count = self->height * down - down - right;
    for (int64_t i = 0; i < count; i += 4) {
        const float *at = scratch->image + i;
        fl_quad block[4] = {*(const fl_loose_quad *)at, *(const fl_loose_quad *)(at + right),
                            *(const fl_loose_quad *)(at + down), *(const fl_loose_quad *)(at + down + right)};
        fl_transpose_quads(block);
        FL_UNROLL
        for (int k = 0; k < 4; k++)
            scratch->quads[i + k] = block[k];
    }
}

/* Adds to `count` taps of one kernel row, from column `first` of its span on. */
FL_INLINE void add_tile(const fl_pooled *self, const fl_pooled_scratch *scratch, const int32_t *winners,
                        int64_t filter, int64_t y, int64_t first, const int vectors, const int count) {
    const fl_quad *origin = scratch->quads + y * self->width * self->channels + first;
    float *total =
        scratch->tap_gradient + (y * self->kernel * self->channels + first) * self->filter_stride + filter;
    fl_vector sums[TILE_TAPS][TILE_VECTORS];
    FL_UNROLL
    for (int i = 0; i < count * vectors; i++)
        sums[i / vectors][i % vectors] = fl_splat(0);
    for (int64_t window = 0; window < self->windows; window++) {
        const fl_quad *quads = origin + self->corners[window] * self->channels;
        FL_UNROLL
        for (int v = 0; v < vectors; v++) {
            const int64_t at = window * self->filter_stride + filter + v * FL_LANES;
            const fl_integers winner = *(const fl_integers *)(winners + at);
            const fl_vector gradient = fl_load(scratch->pooled + at);
            FL_UNROLL
            for (int t = 0; t < count; t++)
                sums[t][v] = fl_fma(gradient, fl_look_up(quads + t, winner), sums[t][v]);
        }
    }
    FL_UNROLL
    for (int t = 0; t < count; t++) {
        FL_UNROLL
        for (int v = 0; v < vectors; v++) {
            float *to = total + t * self->filter_stride + v * FL_LANES;
            fl_store(to, fl_load(to) + sums[t][v]);
        }
    }
}

void fl_add_gradient_by_lookup(const fl_pooled *self, const fl_pooled_scratch *scratch,
                               const int32_t *winners) {
    const int64_t used = self->kernel * self->channels;
    make_quads(self, scratch);
    for (int64_t filter = 0; filter < self->filters; filter += FL_FILTER_GROUP) {
        for (int64_t y = 0; y < self->kernel; y++) {
            for (int64_t first = 0, count; first < used; first += count) {
                count = fl_even_piece(used - first, TILE_TAPS);
                if (self->filter_stride == FL_LANES)
                    FL_CALL_WITH_CONSTANT(count, TILE_TAPS, add_tile, self, scratch, winners, filter, y,
                                          first, 1);
                else
                    FL_CALL_WITH_CONSTANT(count, TILE_TAPS, add_tile, self, scratch, winners, filter, y,
                                          first, TILE_VECTORS);
            }
        }
    }
    for (int64_t filter = 0; filter < self->filters; filter += FL_LANES) {
        fl_vector sum = fl_splat(0);
        for (int64_t window = 0; window < self->windows; window++)
            sum += fl_load(scratch->pooled + window * self->filter_stride + filter);
        for (int64_t lane = 0; lane < FL_MIN(FL_LANES, self->filters - filter); lane++)
            scratch->bias_gradient[filter + lane] += sum[lane];
    }
}
