/* The forward pass of a 5x5 kernel by Winograd's F(2x2, 5x5), which interpolates at 0, 1, -1, 2, -2 and
 * infinity. Its 2x2 tile is exactly one pooling window, and takes 36 products for each channel and filter in
 * place of 100. Each transform below is one-dimensional, and is applied to columns and then to rows. */
#include "nn/cpu/vector/pooled.h"

enum { SIDE = 6, KERNEL = FL_WINOGRAD_KERNEL, POINTS = FL_WINOGRAD_POINTS };

FL_INLINE fl_vector scale_add(float factor, fl_vector a, fl_vector b) {
    return fl_fma(fl_splat(factor), a, b);
}

FL_INLINE void transform_filter(fl_vector *to, int64_t to_step, const fl_vector *from, int64_t step) {
    const fl_vector g0 = from[0], g1 = from[step], g2 = from[2 * step], g3 = from[3 * step],
                    g4 = from[4 * step];
    const fl_vector even1 = g0 + g2 + g4, odd1 = g1 + g3;
    const fl_vector even2 = scale_add(16, g4, scale_add(4, g2, g0)), odd2 = scale_add(4, g3, g1);
    to[0] = g0 * 0.25F;
    to[to_step] = (even1 + odd1) * (-1.0F / 6);
    to[2 * to_step] = (even1 - odd1) * (-1.0F / 6);
    to[3 * to_step] = scale_add(2, odd2, even2) * (1.0F / 24);
    to[4 * to_step] = scale_add(-2, odd2, even2) * (1.0F / 24);
    to[5 * to_step] = g4;
}

FL_INLINE void transform_input(fl_vector *to, int64_t to_step, const fl_vector d[SIDE]) {
    const fl_vector even1 = scale_add(-4, d[2], d[4]), odd1 = scale_add(-4, d[1], d[3]);
    const fl_vector even2 = d[4] - d[2], odd2 = d[3] - d[1];
    to[0] = scale_add(4, d[0] - d[2], even2);
    to[to_step] = even1 + odd1;
    to[2 * to_step] = even1 - odd1;
    to[3 * to_step] = scale_add(2, odd2, even2);
    to[4 * to_step] = scale_add(-2, odd2, even2);
    to[5 * to_step] = scale_add(-4, odd2, d[5] - d[3]);
}

FL_INLINE void transform_output(fl_vector *to, int64_t to_step, const fl_vector *m, int64_t step) {
    to[0] = m[0] + (m[step] + m[2 * step]) + (m[3 * step] + m[4 * step]);
    to[to_step] = scale_add(2, m[3 * step] - m[4 * step], m[step] - m[2 * step]) + m[5 * step];
}

void fl_winograd_transform_filters(const fl_pooled *self) {
    const int64_t plane = self->channels * self->filter_stride / FL_LANES;
    const fl_vector *taps = (const fl_vector *)self->taps;
    fl_vector *points = (fl_vector *)self->filter_points;
    for (int64_t i = 0; i < plane; i++) {
        fl_vector half[SIDE * KERNEL];
        for (int x = 0; x < KERNEL; x++)
            transform_filter(half + x, KERNEL, taps + x * plane + i, KERNEL * plane);
        for (int y = 0; y < SIDE; y++)
            transform_filter(points + y * SIDE * plane + i, plane, half + y * KERNEL, 1);
    }
}

/* Lanes past the last channel read the next pixel or the slack, and the products leave them out. */
static void transform_window(const fl_pooled *self, const float *corner, float *points) {
    const int64_t channels = self->channels, row = self->width * channels;
    const int64_t vectors = self->channel_stride / FL_LANES;
    for (int64_t v = 0; v < vectors; v++) {
        fl_vector half[POINTS];
        FL_UNROLL
        for (int x = 0; x < SIDE; x++) {
            fl_vector column[SIDE];
            FL_UNROLL
            for (int y = 0; y < SIDE; y++)
                column[y] = fl_load(corner + y * row + x * channels + v * FL_LANES);
            transform_input(half + x, SIDE, column);
        }
        FL_UNROLL
        for (int y = 0; y < SIDE; y++)
            transform_input((fl_vector *)points + y * SIDE * vectors + v, vectors, half + y * SIDE);
    }
}

static void finish_window(const fl_pooled *self, const float *products, int64_t window, float *pooled,
                          int32_t *winners) {
    const int64_t vectors = self->filter_stride / FL_LANES;
    for (int64_t v = 0; v * FL_LANES < self->filters; v++) {
        fl_vector half[2 * SIDE], sums[4];
        FL_UNROLL
        for (int x = 0; x < SIDE; x++)
            transform_output(half + x, SIDE, (const fl_vector *)products + x * vectors + v, SIDE * vectors);
        transform_output(sums, 1, half, 1);
        transform_output(sums + 2, 1, half + SIDE, 1);
        fl_pool_window(self, sums, window, v * FL_LANES, pooled, winners);
    }
}

void fl_pool_by_winograd(const fl_pooled *self, const fl_pooled_scratch *scratch, int32_t *winners) {
    for (int64_t first = 0, count; first < self->windows; first += count) {
        count = fl_even_piece(self->windows - first, FL_WINOGRAD_WINDOWS);
        for (int64_t i = 0; i < count; i++)
            transform_window(self, scratch->image + self->corners[first + i] * self->channels,
                             scratch->points + i * POINTS * self->channel_stride);
        for (int64_t point = 0; point < POINTS; point++) {
            fl_multiply(&(fl_product){
                .rows = count,
                .depth = self->channels,
                .columns = fl_round_up(self->filters, FL_LANES),
                .a = scratch->points + point * self->channel_stride,
                .a_row_step = POINTS * self->channel_stride,
                .a_depth_step = 1,
                .b = self->filter_points + point * self->channels * self->filter_stride,
                .b_rows = self->channel_rows,
                .c = scratch->products + point * self->filter_stride,
                .c_rows = self->window_rows,
            });
        }
        for (int64_t i = 0; i < count; i++)
            finish_window(self, scratch->products + self->window_rows[i], first + i, scratch->pooled,
                          winners);
    }
}
