#include "nn/cuda/kernels/tools.h"
#include "nn/cuda/kernels/winograd.h"

/* Each of these works in place on FL_POINTS values that are `step` apart. */
FL_DEVICE void transform_window(float *v, int step) {
    const float a = v[0], b = v[step], c = v[2 * step], d = v[3 * step], e = v[4 * step], f = v[5 * step];
    v[0] = 4 * a - 5 * c + e;
    v[step] = (e - 4 * c) + (d - 4 * b);
    v[2 * step] = (e - 4 * c) - (d - 4 * b);
    v[3 * step] = (e - c) + 2 * (d - b);
    v[4 * step] = (e - c) - 2 * (d - b);
    v[5 * step] = 4 * b - 5 * d + f;
}

/* From `side` coefficients to their polynomial's values. */
FL_DEVICE void evaluate(float *v, int step, int side) {
    float at_one[2] = {0, 0}, at_two[2] = {0, 0}; /* even and odd terms */
    FL_EACH_BELOW(power, side) {
        at_one[power % 2] += v[power * step];
        at_two[power % 2] += v[power * step] * (float)(1 << power);
    }
    v[5 * step] = v[(side - 1) * step];
    v[step] = at_one[0] + at_one[1];
    v[2 * step] = at_one[0] - at_one[1];
    v[3 * step] = at_two[0] + at_two[1];
    v[4 * step] = at_two[0] - at_two[1];
}

FL_DEVICE void evaluate_transposed(float *v, int step, int side) {
    const float at_zero = v[0], at_infinity = v[5 * step];
    const float at_one[2] = {v[step] + v[2 * step], v[step] - v[2 * step]};
    const float at_two[2] = {v[3 * step] + v[4 * step], v[3 * step] - v[4 * step]};
    FL_EACH_BELOW(power, side) v[power * step] = at_one[power % 2] + at_two[power % 2] * (float)(1 << power);
    v[0] += at_zero;
    v[(side - 1) * step] += at_infinity;
}

FL_DEVICE float factor_at(int point) {
    return point == 0 ? 1.0F / 4 : point < 3 ? -1.0F / 6 : point < 5 ? 1.0F / 24 : 1;
}

FL_DEVICE float weigh(const fl_tiles *tiles, int point, float value) {
    return tiles->is_weight ? value * (factor_at(point / FL_POINTS) * factor_at(point % FL_POINTS)) : value;
}

typedef struct {
    int picture, top, left, channel;
} tile_corner;

FL_DEVICE tile_corner corner_of(const fl_tiles *tiles, int thread) {
    const int tile = tiles->first + thread / tiles->channels;
    const tile_corner corner = {
        tile / tiles->across / tiles->down, tile / tiles->across % tiles->down * tiles->step - tiles->padding,
        tile % tiles->across * tiles->step - tiles->padding, thread % tiles->channels};
    return corner;
}

/* Negative outside the picture. */
FL_DEVICE int cell_of(const fl_tiles *tiles, tile_corner corner, int down, int across) {
    const int y = corner.top + down, x = corner.left + across;
    if (corner.picture >= tiles->pictures || y < 0 || y >= tiles->height || x < 0 || x >= tiles->width)
        return -1;
    return ((corner.picture * tiles->height + y) * tiles->width + x) * tiles->channels + corner.channel;
}

FL_DEVICE void transform(float *v, int step, int side) {
    if (side == FL_POINTS)
        transform_window(v, step);
    else
        evaluate(v, step, side);
}

FL_DEVICE void tile_to_points(const fl_cuda_to_points_arguments *a, int thread, int side) {
    const fl_tiles *tiles = &a->tiles;
    const tile_corner corner = corner_of(tiles, thread);
    float v[FL_POINTS * FL_POINTS];
    FL_EACH_BELOW(i, side * side) {
        const int from = a->flips ? side * side - 1 - i : i,
                  cell = cell_of(tiles, corner, from / side, from % side);
        v[i / side * FL_POINTS + i % side] = cell < 0 ? 0 : a->pictures[cell];
    }
    FL_EACH_BELOW(y, side) transform(v + y * FL_POINTS, 1, side);
    FL_EACH_BELOW(x, FL_POINTS) transform(v + x, FL_POINTS, side);
    FL_EACH_BELOW(i, FL_POINTS * FL_POINTS)
    a->points[i * tiles->count * tiles->channels + thread] = weigh(tiles, i, v[i]);
}

FL_DEVICE void tile_from_points(const fl_cuda_from_points_arguments *a, int thread, int side) {
    const fl_tiles *tiles = &a->tiles;
    const tile_corner corner = corner_of(tiles, thread);
    float v[FL_POINTS * FL_POINTS];
    const int size = tiles->count * tiles->channels;
    FL_EACH_BELOW(i, FL_POINTS * FL_POINTS) v[i] = a->points[i * a->parts * size + thread];
    for (int part = 1; part < a->parts; part++)
        FL_EACH_BELOW(i, FL_POINTS * FL_POINTS) v[i] += a->points[(i * a->parts + part) * size + thread];
    FL_EACH_BELOW(i, FL_POINTS * FL_POINTS) v[i] = weigh(tiles, i, v[i]);
    FL_EACH_BELOW(x, FL_POINTS) evaluate_transposed(v + x, FL_POINTS, side);
    FL_EACH_BELOW(y, side) evaluate_transposed(v + y * FL_POINTS, 1, side);
    FL_EACH_BELOW(i, side * side) {
        const int cell = cell_of(tiles, corner, i / side, i % side);
        if (cell >= 0)
            a->pictures[cell] = v[i / side * FL_POINTS + i % side] + (a->adds ? a->pictures[cell] : 0);
    }
}

/* A constant side lets a tile stay in registers. */
#define WITH_CONSTANT_SIDE(function, thread)                                                                 \
    (a->tiles.side == 2   ? function(a, thread, 2)                                                           \
     : a->tiles.side == 3 ? function(a, thread, 3)                                                           \
     : a->tiles.side == 4 ? function(a, thread, 4)                                                           \
                          : function(a, thread, 5))

FL_KERNEL(fl_cuda_to_points, tiles) {
    FL_EACH_THREAD(t) {
        const int thread = (int)fl_thread_number(block, t);
        if (thread >= a->tiles.count * a->tiles.channels)
            continue;
        if (a->tiles.side == FL_POINTS)
            tile_to_points(a, thread, FL_POINTS);
        else
            WITH_CONSTANT_SIDE(tile_to_points, thread);
    }
}

FL_KERNEL(fl_cuda_from_points, tiles) {
    FL_EACH_THREAD(t) {
        const int thread = (int)fl_thread_number(block, t);
        if (thread < a->tiles.count * a->tiles.channels)
            WITH_CONSTANT_SIDE(tile_from_points, thread);
    }
}
