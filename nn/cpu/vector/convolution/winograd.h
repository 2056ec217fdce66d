/* Winograd's F(4x4, 3x3), for 3x3 convolutions of stride 1 (Lavin and Gray, 2016). A tile of 4x4 results
 * takes 36 multiplications for each pair of channels, not 144:
 *
 *     tile = A' [(G weights G') . (B' patch B)] A
 *
 * The polynomials are sampled at 0, +-sqrt(1/2), +-sqrt(2) and infinity, which loses less precision than the
 * usual 0, +-1 and +-2. Lagrange's divisors are in A, because G is applied most often. The 36 values are
 * called points here. Each function moves vectors of channels, and point i is at `step` * i. */
#ifndef FL_NN_CPU_VECTOR_CONVOLUTION_WINOGRAD_H
#define FL_NN_CPU_VECTOR_CONVOLUTION_WINOGRAD_H

#include "nn/cpu/vector/convolution/parts.h"

#define fl_patch_to_points FL_ON_PATH(fl_patch_to_points)
#define fl_weights_to_points FL_ON_PATH(fl_weights_to_points)
#define fl_points_to_tile FL_ON_PATH(fl_points_to_tile)
#define fl_tile_to_points FL_ON_PATH(fl_tile_to_points)
#define fl_points_to_weights FL_ON_PATH(fl_points_to_weights)

enum { FL_TILE = 4, FL_PATCH = 6, FL_POINTS = FL_PATCH * FL_PATCH, FL_TAPS = 9 };

static inline int64_t fl_count_tiles(const fl_convolution *convolution, const fl_pictures *size) {
    return convolution->rows * fl_divide_up(size->height, FL_TILE) * fl_divide_up(size->width, FL_TILE);
}

/* A square's corner in a picture, where it need not lie. */
typedef struct {
    int64_t picture, y, x;
} fl_corner;

static inline int64_t fl_place(const fl_pictures *pictures, fl_corner corner) {
    return ((corner.picture * pictures->height + corner.y) * pictures->width + corner.x) * pictures->pitch;
}

/* B' patch B, for `channels` of the 6x6 patch from `first` on. */
void fl_patch_to_points(const fl_pictures *source, fl_corner corner, int64_t first, int64_t channels,
                        float *points, int64_t step);

/* G weights G', for `count` values of each tap. Taps are `tap_step` apart. */
void fl_weights_to_points(const float *weights, int64_t tap_step, int64_t count, float *points, int64_t step);

/* A' points A, for the line of channels at `first`. Finishes the pixels that are within pictures of `size`.
 */
void fl_points_to_tile(const float *points, int64_t step, const fl_pass_part *pass, const fl_pictures *size,
                       fl_corner corner, int64_t first);

/* The gradients of the last two: A tile A', and G' points G. */
void fl_tile_to_points(const fl_pictures *source, fl_corner corner, int64_t first, float *points,
                       int64_t step);
void fl_points_to_weights(const float *points, int64_t step, int64_t count, bool adds, float *weights,
                          int64_t tap_step);

#endif
