/* Products with a sparse gradient, which visit only its non-zero entries. */
#include "nn/cpu/vector/kernels.h"

enum { STRIP_VECTORS = 10 };

/* Some vectors of a block, evenly spaced along a row or down a column. */
typedef struct {
    const float *source;
    float *target;
    int64_t source_step, target_step;
} strip;

FL_INLINE void add_strip(const fl_sparse_product *product, strip at, const int vectors) {
    const fl_lists lists = *product->lists;
    for (int64_t list = 0; list < lists.count; list++) {
        const fl_entry *entry = lists.entries + list * lists.capacity, *end = entry + lists.lengths[list];
        if (entry == end)
            continue;
        fl_vector sums[STRIP_VECTORS];
        FL_UNROLL
        for (int v = 0; v < vectors; v++)
            sums[v] = fl_splat(0);
        do {
            const float *source = fl_pin(at.source + entry->offset);
            const fl_vector value = fl_splat(entry->value);
            FL_UNROLL
            for (int v = 0; v < vectors; v++)
                sums[v] = fl_fma(value, fl_load(source + v * at.source_step), sums[v]);
        } while (++entry < end);
        float *target = at.target + list * product->target_step;
        FL_UNROLL
        for (int v = 0; v < vectors; v++)
            fl_store(target + v * at.target_step, fl_load(target + v * at.target_step) + sums[v]);
    }
}

FL_INLINE void add_strips(const fl_sparse_product *product, strip at, int64_t length) {
    for (int64_t done = 0, vectors; done < length; done += vectors) {
        const strip piece = {at.source + done * at.source_step, at.target + done * at.target_step,
                             at.source_step, at.target_step};
        vectors = fl_even_piece(length - done, STRIP_VECTORS);
        FL_CALL_WITH_CONSTANT(vectors, STRIP_VECTORS, add_strip, product, piece);
    }
}

void fl_add_sparse(const fl_sparse_product *product) {
    const int64_t source_step = product->source_row_step, target_step = product->target_row_step;
    if (product->span / FL_LANES < product->rows) {
        for (int64_t i = 0; i < product->span; i += FL_LANES)
            add_strips(product, (strip){product->source + i, product->target + i, source_step, target_step},
                       product->rows);
        return;
    }
    for (int64_t row = 0; row < product->rows; row++) {
        const strip along = {product->source + row * source_step, product->target + row * target_step,
                             FL_LANES, FL_LANES};
        add_strips(product, along, product->span / FL_LANES);
    }
}
