/* The matrix product, in tiles whose sums stay in registers. */
#include "nn/cpu/vector/kernels.h"

enum { TILE_ROWS = 6 };

FL_INLINE void multiply_tile(const fl_product *product, int64_t row, int64_t column, const int vectors,
                             const int rows) {
    fl_vector sums[TILE_ROWS][FL_PRODUCT_VECTORS];
    FL_UNROLL
    for (int r = 0; r < rows; r++) {
        FL_UNROLL
        for (int v = 0; v < vectors; v++)
            sums[r][v] = fl_splat(0);
    }
    const float *a = product->a + row * product->a_row_step;
    int64_t k = 0;
    do {
        const float *b = fl_pin(product->b + column + product->b_rows[k]);
        FL_UNROLL
        for (int r = 0; r < rows; r++) {
            const fl_vector factor = fl_splat(a[r * product->a_row_step]);
            FL_UNROLL
            for (int v = 0; v < vectors; v++)
                sums[r][v] = fl_fma(factor, fl_load(b + v * FL_LANES), sums[r][v]);
        }
        a = fl_pin(a + product->a_depth_step);
    } while (++k < product->depth);

    const bool adds = product->adds;
    const fl_vector scale = fl_splat(product->scale);
    FL_UNROLL
    for (int r = 0; r < rows; r++) {
        float *c = product->c + column + product->c_rows[row + r];
        FL_UNROLL
        for (int v = 0; v < vectors; v++)
            fl_store(c + v * FL_LANES,
                     adds ? fl_fma(scale, sums[r][v], fl_load(c + v * FL_LANES)) : sums[r][v]);
    }
}

FL_INLINE void multiply_columns(const fl_product *product, int64_t column, const int vectors) {
    for (int64_t row = 0, rows; row < product->rows; row += rows) {
        rows = fl_even_piece(product->rows - row, TILE_ROWS);
        FL_CALL_WITH_CONSTANT(rows, TILE_ROWS, multiply_tile, product, row, column, vectors);
    }
}

void fl_multiply(const fl_product *product) {
    for (int64_t column = 0, vectors; column < product->columns; column += vectors * FL_LANES) {
        vectors = fl_even_piece((product->columns - column) / FL_LANES, FL_PRODUCT_VECTORS);
        FL_CALL_WITH_CONSTANT(vectors, FL_PRODUCT_VECTORS, multiply_columns, product, column);
    }
}
