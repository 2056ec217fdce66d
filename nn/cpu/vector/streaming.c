#include "nn/cpu/vector/streaming.h"

enum { TILE_ROWS = 6 };

/* Bytes fetched for each term of a tile: a little less than one core can draw from memory meanwhile. */
enum { PACE = 2 * FL_LANES };

typedef struct {
    const char *next;
    int64_t step;
} fetch;

FL_INLINE fetch take_share(fl_wish_list *list, const fl_streaming_product *product) {
    if (list->count == 0)
        return (fetch){(const char *)product->b, 0};
    fetch share = {list->wishes[list->count - 1].next, PACE};
    const int64_t left = list->wishes[list->count - 1].bytes, bytes = PACE * product->depth;
    if (left > bytes) {
        list->wishes[list->count - 1].next += bytes;
        list->wishes[list->count - 1].bytes -= bytes;
    } else {
        share.step = left / product->depth;
        list->count--;
    }
    return share;
}

FL_INLINE void multiply_tile(const fl_streaming_product *product, fetch ahead, int64_t row, int64_t column,
                             const int vectors, const int rows) {
    const int64_t row_step = product->a_row_step, depth_step = product->a_depth_step,
                  b_step = product->b_step;
    const float *a = product->a + row * row_step, *b = product->b + column;
    fl_vector sums[TILE_ROWS * FL_PRODUCT_VECTORS];
    FL_UNROLL
    for (int i = 0; i < rows * vectors; i++)
        sums[i] = fl_splat(0);
    int64_t left = product->depth;
    do {
        __builtin_prefetch(ahead.next, 0, 2);
        ahead.next += ahead.step;
        FL_UNROLL
        for (int i = 0; i < rows * vectors; i++)
            sums[i] =
                fl_fma(fl_splat(a[i / vectors * row_step]), fl_load(b + i % vectors * FL_LANES), sums[i]);
        a = fl_pin(a + depth_step);
        b = fl_pin(b + b_step);
    } while (--left > 0);

    const int64_t c_step = product->c_step;
    float *c = product->c + row * c_step + column;
    if (product->adds) {
        FL_UNROLL
        for (int i = 0; i < rows * vectors; i++)
            sums[i] += fl_load(c + i / vectors * c_step + i % vectors * FL_LANES);
    }
    FL_UNROLL
    for (int i = 0; i < rows * vectors; i++)
        fl_store(c + i / vectors * c_step + i % vectors * FL_LANES, sums[i]);
}

FL_INLINE void multiply_columns(const fl_streaming_product *product, fl_wish_list *list, int64_t column,
                                const int vectors) {
    for (int64_t row = 0, rows; row < product->rows; row += rows) {
        const fetch ahead = take_share(list, product);
        rows = fl_even_piece(product->rows - row, TILE_ROWS);
        FL_CALL_WITH_CONSTANT(rows, TILE_ROWS, multiply_tile, product, ahead, row, column, vectors);
    }
}

void fl_multiply_streaming(const fl_streaming_product *product, fl_wish_list *list) {
    for (int64_t column = 0, vectors; column < product->columns; column += vectors * FL_LANES) {
        vectors = fl_even_piece((product->columns - column) / FL_LANES, FL_PRODUCT_VECTORS);
        FL_CALL_WITH_CONSTANT(vectors, FL_PRODUCT_VECTORS, multiply_columns, product, list, column);
    }
}
