/* Each transform is one of a line, applied to the columns of a square and then to its rows. */
#include "nn/cpu/vector/convolution/winograd.h"

#define NEAR 0.70710678118654752f /* the sampling points are +-NEAR and +-FAR */
#define FAR 1.41421356237309505f
#define NEAR_GAIN (-2.0f / 3) /* one over their Lagrange divisors */
#define FAR_GAIN (1.0f / 6)

FL_INLINE fl_vector add_scaled(fl_vector sum, float factor, fl_vector value) {
    return fl_fma(fl_splat(factor), value, sum);
}

/* B' */
FL_INLINE void sample_patch(const fl_vector d[FL_PATCH], fl_vector p[FL_PATCH]) {
    const fl_vector near_even = add_scaled(d[4], -2, d[2]), near_odd = add_scaled(d[3], -2, d[1]);
    const fl_vector far_even = add_scaled(d[4], -0.5f, d[2]), far_odd = add_scaled(d[3], -0.5f, d[1]);
    p[0] = add_scaled(d[0] + d[4], -2.5f, d[2]);
    p[1] = add_scaled(near_even, NEAR, near_odd);
    p[2] = add_scaled(near_even, -NEAR, near_odd);
    p[3] = add_scaled(far_even, FAR, far_odd);
    p[4] = add_scaled(far_even, -FAR, far_odd);
    p[5] = add_scaled(d[1] + d[5], -2.5f, d[3]);
}

/* G */
FL_INLINE void sample_taps(const fl_vector g[3], fl_vector p[FL_PATCH]) {
    const fl_vector near_even = add_scaled(g[0], 0.5f, g[2]), far_even = add_scaled(g[0], 2, g[2]);
    p[0] = g[0];
    p[1] = add_scaled(near_even, NEAR, g[1]);
    p[2] = add_scaled(near_even, -NEAR, g[1]);
    p[3] = add_scaled(far_even, FAR, g[1]);
    p[4] = add_scaled(far_even, -FAR, g[1]);
    p[5] = g[2];
}

/* G' */
FL_INLINE void combine_taps(const fl_vector p[FL_PATCH], fl_vector g[3]) {
    const fl_vector near = p[1] + p[2], far = p[3] + p[4];
    g[0] = p[0] + near + far;
    g[1] = add_scaled(NEAR * (p[1] - p[2]), FAR, p[3] - p[4]);
    g[2] = add_scaled(add_scaled(p[5], 0.5f, near), 2, far);
}

/* A' */
FL_INLINE void combine_tile(const fl_vector p[FL_PATCH], fl_vector y[FL_TILE]) {
    const fl_vector near_even = NEAR_GAIN * (p[1] + p[2]), near_odd = p[1] - p[2];
    const fl_vector far_even = p[3] + p[4], far_odd = p[3] - p[4];
    y[0] = add_scaled(p[0] + near_even, FAR_GAIN, far_even);
    y[1] = add_scaled(NEAR_GAIN * NEAR * near_odd, FAR_GAIN * FAR, far_odd);
    y[2] = add_scaled(0.5f * near_even, 2 * FAR_GAIN, far_even);
    y[3] = add_scaled(add_scaled(p[5], 0.5f * NEAR_GAIN * NEAR, near_odd), 2 * FAR_GAIN * FAR, far_odd);
}

/* A */
FL_INLINE void sample_tile(const fl_vector y[FL_TILE], fl_vector p[FL_PATCH]) {
    const fl_vector near_even = NEAR_GAIN * add_scaled(y[0], 0.5f, y[2]);
    const fl_vector far_even = FAR_GAIN * add_scaled(y[0], 2, y[2]);
    const fl_vector near_odd = add_scaled(y[1], 0.5f, y[3]), far_odd = add_scaled(y[1], 2, y[3]);
    p[0] = y[0];
    p[1] = add_scaled(near_even, NEAR_GAIN * NEAR, near_odd);
    p[2] = add_scaled(near_even, -NEAR_GAIN * NEAR, near_odd);
    p[3] = add_scaled(far_even, FAR_GAIN * FAR, far_odd);
    p[4] = add_scaled(far_even, -FAR_GAIN * FAR, far_odd);
    p[5] = y[3];
}

/* Vectors at y * y_step + x * x_step. */
typedef struct {
    const float *values;
    int64_t y_step, x_step;
} square;

typedef void line_transform(const fl_vector *from, fl_vector *to);

/* Transforms a square of side `in` into one of side `out`. */
FL_INLINE void transform(line_transform *line, const int in, const int out, square from, float *to,
                         int64_t step, const bool adds) {
    fl_vector half[FL_PATCH][FL_PATCH], before[FL_PATCH], after[FL_PATCH];
    FL_UNROLL
    for (int x = 0; x < in; x++) {
        const float *column = fl_pin(from.values + x * from.x_step);
        FL_UNROLL
        for (int y = 0; y < in; y++)
            before[y] = fl_load(column + y * from.y_step);
        line(before, after);
        FL_UNROLL
        for (int y = 0; y < out; y++)
            half[y][x] = after[y];
    }
    FL_UNROLL
    for (int y = 0; y < out; y++) {
        line(half[y], after);
        float *row = (float *)fl_pin(to + y * out * step);
        FL_UNROLL
        for (int x = 0; x < out; x++)
            fl_store(row + x * step, adds ? after[x] + fl_load(row + x * step) : after[x]);
    }
}

/* A vector of channels of a square of pixels: where they are, or at an edge in `spare`. */
FL_INLINE square find_square(const fl_pictures *source, fl_corner corner, const int side, int64_t channel,
                             float *spare) {
    const int64_t at = fl_place(source, corner) + channel, y_step = source->width * source->pitch;
    if (corner.y >= 0 && corner.x >= 0 && corner.y + side <= source->height &&
        corner.x + side <= source->width)
        return (square){source->values + at, y_step, source->pitch};
    for (int y = 0; y < side; y++) {
        const int64_t width = corner.y + y >= 0 && corner.y + y < source->height ? source->width : 0;
        FL_UNROLL
        for (int x = 0; x < side; x++)
            fl_store(spare + (y * side + x) * FL_LANES,
                     corner.x + x >= 0 && corner.x + x < width
                         ? fl_load(source->values + (at + y * y_step + x * source->pitch))
                         : fl_splat(0));
    }
    return (square){spare, side * FL_LANES, FL_LANES};
}

void fl_patch_to_points(const fl_pictures *source, fl_corner corner, int64_t first, int64_t channels,
                        float *points, int64_t step) {
    _Alignas(fl_vector) float spare[FL_POINTS * FL_LANES];
    for (int64_t i = 0; i < channels; i += FL_LANES)
        transform(sample_patch, FL_PATCH, FL_PATCH, find_square(source, corner, FL_PATCH, first + i, spare),
                  points + i, step, false);
}

void fl_tile_to_points(const fl_pictures *source, fl_corner corner, int64_t first, float *points,
                       int64_t step) {
    _Alignas(fl_vector) float spare[FL_TILE * FL_TILE * FL_LANES];
    for (int64_t i = 0; i < FL_LINE; i += FL_LANES)
        transform(sample_tile, FL_TILE, FL_PATCH, find_square(source, corner, FL_TILE, first + i, spare),
                  points + i, step, false);
}

void fl_weights_to_points(const float *weights, int64_t tap_step, int64_t count, float *points,
                          int64_t step) {
    for (int64_t i = 0; i < count; i += FL_LANES)
        transform(sample_taps, 3, FL_PATCH, (square){weights + i, 3 * tap_step, tap_step}, points + i, step,
                  false);
}

void fl_points_to_weights(const float *points, int64_t step, int64_t count, bool adds, float *weights,
                          int64_t tap_step) {
    for (int64_t i = 0; i < count; i += FL_LANES)
        transform(combine_taps, FL_PATCH, 3, (square){points + i, FL_PATCH * step, step}, weights + i,
                  tap_step, adds);
}

void fl_points_to_tile(const float *points, int64_t step, const fl_pass_part *pass, const fl_pictures *size,
                       fl_corner corner, int64_t first) {
    const fl_epilogue epilogue = pass->epilogue;
    const int64_t height = FL_MIN(size->height - corner.y, FL_TILE), width = size->width - corner.x;
    const int64_t pitch = size->pitch, y_step = size->width * pitch, at = fl_place(size, corner);
    float *result = pass->result;
    _Alignas(fl_vector) float tile[FL_TILE * FL_TILE * FL_LANES];
    for (int64_t i = 0; i < FL_LINE; i += FL_LANES) {
        transform(combine_tile, FL_PATCH, FL_TILE, (square){points + i, FL_PATCH * step, step}, tile,
                  FL_LANES, false);
        for (int64_t y = 0; y < height; y++) {
            FL_UNROLL
            for (int x = 0; x < FL_TILE; x++)
                if (x < width)
                    fl_finish(&epilogue, fl_load(tile + (y * FL_TILE + x) * FL_LANES), first + i, result,
                              at + y * y_step + x * pitch + first + i);
        }
    }
}
