/* Callers have checked every range, so this file is built without the sanitizers, which would slow it
 * tenfold. */
#include "tests/cuda/double/product.h"

#include "tests/cuda/double/device.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { TILE_ROWS = 4, TILE_COLUMNS = 16 };

static float to_tf32(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits = isfinite(value) ? (bits + 0x1000) & 0xffffe000 : bits;
    memcpy(&value, &bits, sizeof bits);
    return value;
}

/* Copies `width` columns from the first, with zeros for those past the last. */
static void pack(fl_double_matrix matrix, int64_t first, int64_t width, bool tf32, float *panel) {
    int64_t present = matrix.columns - first < width ? matrix.columns - first : width;
    if (present < width)
        memset(panel, 0, (size_t)(matrix.rows * width) * sizeof *panel);
    for (int64_t i = 0; i < matrix.rows; i++)
        for (int64_t j = 0; j < present; j++)
            panel[i * width + j] = matrix.at[i * matrix.down + (first + j) * matrix.across];
    for (int64_t i = 0; tf32 && i < matrix.rows * width; i++)
        panel[i] = to_tf32(panel[i]);
}

typedef float eight __attribute__((vector_size(32), aligned(4), may_alias));

static inline __attribute__((always_inline)) void sum_tile(const float *a, const float *b, int64_t depth,
                                                           float *tile) {
    eight sums[TILE_ROWS][2] = {{{0}}};
    for (int64_t k = 0; k < depth; k++, a += TILE_ROWS, b += TILE_COLUMNS)
#pragma GCC unroll 4
        for (int i = 0; i < TILE_ROWS; i++) {
            sums[i][0] += a[i] * ((const eight *)b)[0];
            sums[i][1] += a[i] * ((const eight *)b)[1];
        }
    memcpy(tile, sums, sizeof sums);
}

#ifdef __x86_64__
__attribute__((target("avx"))) static void sum_tile_avx(const float *a, const float *b, int64_t depth,
                                                        float *tile) {
    sum_tile(a, b, depth, tile);
}
#endif

static void sum_tile_best(const float *a, const float *b, int64_t depth, float *tile) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx")) {
        sum_tile_avx(a, b, depth, tile);
        return;
    }
#endif
    sum_tile(a, b, depth, tile);
}

void fl_double_multiply(float alpha, fl_double_matrix a, fl_double_matrix b, float beta, fl_double_matrix c,
                        bool tf32) {
    if (c.rows > c.columns) { /* All of a is packed at once, so it should be the smaller. */
        fl_double_multiply(alpha, fl_double_transposed(b), fl_double_transposed(a), beta,
                           fl_double_transposed(c), tf32);
        return;
    }
    int64_t depth = a.columns;
    float *columns =
        fl_double_host_memory((size_t)((TILE_COLUMNS + c.rows + TILE_ROWS) * depth) * sizeof(float));
    float *rows = columns + TILE_COLUMNS * depth;
    for (int64_t top = 0; top < c.rows; top += TILE_ROWS)
        pack(fl_double_transposed(a), top, TILE_ROWS, tf32, rows + top * depth);
    for (int64_t left = 0; left < c.columns; left += TILE_COLUMNS) {
        pack(b, left, TILE_COLUMNS, tf32, columns);
        for (int64_t top = 0; top < c.rows; top += TILE_ROWS) {
            float tile[TILE_ROWS * TILE_COLUMNS];
            sum_tile_best(rows + top * depth, columns, depth, tile);
            for (int64_t i = 0; i < TILE_ROWS && top + i < c.rows; i++)
                for (int64_t j = 0; j < TILE_COLUMNS && left + j < c.columns; j++)
                    fl_double_blend(&c.at[(top + i) * c.down + (left + j) * c.across], alpha,
                                    tile[i * TILE_COLUMNS + j], beta);
        }
    }
    free(columns);
}
