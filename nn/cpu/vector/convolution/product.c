/* The matrix product under every method: a strip of rows by two vectors of columns at a time. With so few
 * columns both factors may stream from the second-level cache, so the size of the first does not matter. */
#include "nn/cpu/vector/convolution/parts.h"

/* Rows are reached from one address for each group, which leaves enough integer registers. */
enum { GROUP = 3, GROUPS = FL_STRIP / GROUP };

typedef struct {
    const fl_slab_product *product;
    const float *a, *b;
    float *c;
} strip;

FL_INLINE void store_sums(float *c, fl_vector sums, bool adds) {
    fl_store(c, adds ? sums + fl_load(c) : sums);
}

/* The loops have constant bounds and no loop within them. Otherwise Clang keeps the sums in memory. */
FL_INLINE void multiply_strip(const strip *at, const int vectors, const int rows) {
    const fl_slab_product *product = at->product;
    const int64_t row_step = product->a_row_step, depth_step = product->a_depth_step;
    const int64_t b_step = FL_LANES == FL_LINE ? product->b_slab_step : FL_LANES;
    const int64_t c_step = FL_LANES == FL_LINE ? product->c_slab_step : FL_LANES;
    fl_vector first[FL_STRIP], second[FL_STRIP];
    const float *a[GROUPS], *b = at->b;
    FL_UNROLL
    for (int r = 0; r < FL_STRIP; r++) {
        first[r] = second[r] = fl_splat(0);
        if (r % GROUP == 0)
            a[r / GROUP] = at->a + (r < rows ? r * row_step : 0);
    }
    fl_wishes *wishes = product->wishes;
    int64_t left = product->depth * FL_LINE;
    do {
        const float *end = b + FL_MIN(left, FL_RUN);
        const float *wish = wishes->next < wishes->count ? wishes->runs[wishes->next++] : b;
        do {
            __builtin_prefetch(wish, 0, 2);
            const fl_vector b_first = fl_load(b), b_second = fl_load(b + (vectors - 1) * b_step);
            FL_UNROLL
            for (int r = 0; r < FL_STRIP; r++) {
                if (r >= rows)
                    continue;
                const fl_vector factor = fl_splat(a[r / GROUP][r % GROUP * row_step]);
                first[r] = fl_fma(factor, b_first, first[r]);
                if (vectors == 2)
                    second[r] = fl_fma(factor, b_second, second[r]);
                if (r % GROUP == GROUP - 1 || r == rows - 1)
                    a[r / GROUP] = fl_pin(a[r / GROUP] + depth_step);
            }
            wish += FL_LINE;
            b = fl_pin(b + FL_LINE);
        } while (b != end);
        left -= FL_RUN;
    } while (left > 0);

    const bool adds = product->adds;
    float *c = at->c;
    FL_UNROLL
    for (int r = 0; r < FL_STRIP; r++) {
        if (r < rows)
            store_sums(c + r * FL_LINE, first[r], adds);
        if (r < rows && vectors == 2)
            store_sums(c + c_step + r * FL_LINE, second[r], adds);
    }
}

FL_INLINE void multiply_tall_strip(const strip *at, const int vectors, const int rows_over_half) {
    multiply_strip(at, vectors, FL_STRIP / 2 + rows_over_half);
}

FL_INLINE void multiply_columns(const fl_slab_product *product, int64_t column, const int vectors) {
    const int64_t slab = column / FL_LINE, lane = column % FL_LINE;
    strip at = {product, product->a, product->b + slab * product->b_slab_step + lane,
                product->c + slab * product->c_slab_step + lane};
    for (int64_t left = product->rows, rows; left > 0; left -= rows) {
        rows = fl_even_piece(left, FL_STRIP);
        FL_CALL_WITH_CONSTANT(rows, FL_STRIP / 2, multiply_strip, &at, vectors);
        FL_CALL_WITH_CONSTANT(rows - FL_STRIP / 2, FL_STRIP / 2, multiply_tall_strip, &at, vectors);
        at.a += rows * product->a_row_step;
        at.c += rows * FL_LINE;
    }
}

void fl_multiply_slabs(const fl_slab_product *product) {
    const int64_t columns = product->slabs * FL_LINE;
    int64_t column = 0;
    for (; column + 2 * FL_LANES <= columns; column += 2 * FL_LANES)
        multiply_columns(product, column, 2);
    if (FL_LANES == FL_LINE && column < columns)
        multiply_columns(product, column, 1);
}
