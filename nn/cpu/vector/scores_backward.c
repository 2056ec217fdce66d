/* The second sweep over the candidates: from their odds to the gradients of the states, weights and biases.
 */
#include "nn/cpu/vector/scores.h"

enum { DOT_ITEMS = 4, DOT_COLUMNS = FL_REGISTERS == 32 ? 5 : 2 };

static void multiply_panel(const fl_scorer *self, const fl_score_share *share, fl_range block, int64_t first,
                           fl_wish_list *wishes) {
    const int64_t width = fl_panel_width(self, first), items = block.end - block.begin;
    const float *odds = fl_panel_odds(self, block, first);
    const fl_streaming_product to_states = {
        .rows = self->depth,
        .depth = items,
        .columns = width,
        .a = self->weights + block.begin * self->stride,
        .a_row_step = 1,
        .a_depth_step = self->stride,
        .b = odds,
        .b_step = width,
        .c = share->state_gradients + first * self->depth,
        .c_step = width,
        .adds = true,
    };
    const fl_streaming_product to_weights = {
        .rows = items,
        .depth = FL_MIN(width, self->chunk.end - self->chunk.begin - first),
        .columns = self->wide_columns,
        .a = odds,
        .a_row_step = width,
        .a_depth_step = 1,
        .b = self->scaled_states + first * self->stride,
        .b_step = self->stride,
        .c = share->block_gradient,
        .c_step = self->stride,
        .adds = first > 0,
    };
    if (self->operation->input->gradient)
        fl_multiply_streaming(&to_states, wishes);
    if (self->operation->weight->trains)
        fl_multiply_streaming(&to_weights, wishes);
}

/* The gradients of a few rows of the block, from `row` on, in a few of the narrow columns. */
FL_INLINE void find_dots(const fl_scorer *self, const fl_score_share *share, fl_range block, int64_t row,
                         int64_t narrow, const int columns) {
    const int64_t items = FL_MIN(DOT_ITEMS, block.end - block.begin - row);
    fl_vector sums[DOT_COLUMNS][DOT_ITEMS];
    FL_UNROLL
    for (int i = 0; i < columns * DOT_ITEMS; i++)
        sums[i / DOT_ITEMS][i % DOT_ITEMS] = fl_splat(0);
    for (int64_t first = 0, width; first < self->width; first += width) {
        width = fl_panel_width(self, first);
        const float *odds = fl_panel_odds(self, block, first) + row * width;
        const float *factors = self->narrow_columns + narrow * self->width + first;
        for (int64_t lane = 0; lane < width; lane += FL_LANES) {
            FL_UNROLL
            for (int i = 0; i < columns * DOT_ITEMS; i++) {
                const int c = i / DOT_ITEMS, r = i % DOT_ITEMS;
                sums[c][r] = fl_fma(fl_load(odds + r * width + lane),
                                    fl_load(factors + c * self->width + lane), sums[c][r]);
            }
        }
    }
    FL_UNROLL
    for (int c = 0; c < columns; c++) {
        const fl_quad dots = fl_sum_lanes(sums[c]);
        const int64_t column = self->wide_columns + narrow + c;
        if (column < self->depth) {
            FL_UNROLL
            for (int r = 0; r < DOT_ITEMS; r++)
                share->block_gradient[(row + r) * self->stride + column] = dots[r];
            continue;
        }
        for (int64_t r = 0; r < items; r++)
            self->operation->bias->gradient[fl_scores_candidate(self->operation, block.begin + row + r)] +=
                dots[r];
    }
}

/* Rows past the end of a short block hold anything, and what is found for them is not used. */
static void find_narrow_columns(const fl_scorer *self, const fl_score_share *share, fl_range block) {
    const int64_t count = FL_MAX(self->depth - self->wide_columns, 0) + 1;
    for (int64_t row = 0; row < block.end - block.begin; row += DOT_ITEMS)
        for (int64_t narrow = 0; narrow < count; narrow += DOT_COLUMNS)
            FL_CALL_WITH_CONSTANT(FL_MIN(count - narrow, DOT_COLUMNS), DOT_COLUMNS, find_dots, self, share,
                                  block, row, narrow);
}

/* The update for rows that get no more gradient after this chunk, or NULL if all must store theirs. */
static const fl_update *update_on_the_way(const fl_scorer *self) {
    const fl_engine *engine = self->operation->engine;
    return self->chunk.end == engine->pass->sessions->query_count ? engine->fused_update : NULL;
}

/* Updates the untouched rows while they are in the cache, and stores the gradient of the others. */
static void finish_block(const fl_scorer *self, const fl_score_share *share, fl_range block) {
    fl_parameter *table = self->operation->weight;
    const fl_sampler *negatives = self->operation->engine->pass->negatives;
    const fl_update *update = update_on_the_way(self);
    for (int64_t index = block.begin; index < block.end; index++) {
        const int32_t item = fl_scores_candidate(self->operation, index);
        float *gradient = share->block_gradient + (index - block.begin) * self->stride;
        float *stored = fl_parameter_row_gradient(table, item);
        if (negatives && update && index + FL_ROWS_AHEAD < negatives->count)
            fl_parameter_prefetch_row(table, negatives->items[index + FL_ROWS_AHEAD], FL_PLANE_COUNT);
        if (self->chunk.begin > 0)
            fl_add_floats(gradient, stored, self->stride);
        if (update && !table->touched.has[item])
            fl_update_weights(update, table, item * self->stride, gradient, 1, self->stride);
        else
            memcpy(stored, gradient, fl_float_bytes(self->stride));
    }
}

/* What finishing this block needs, unless its rows are scattered, and then what multiplying the next one
 * does. */
static fl_wish_list list_wishes(const fl_scorer *self, fl_range block, fl_range next) {
    const fl_parameter *table = self->operation->weight;
    const int64_t offset = block.begin * self->stride, count = (block.end - block.begin) * self->stride;
    fl_wish_list wishes = {.count = 0};
    if (next.begin < next.end) {
        fl_wish_for(&wishes, self->weights + next.begin * self->stride,
                    (next.end - next.begin) * self->stride);
        fl_wish_for(&wishes, fl_panel_odds(self, next, 0), FL_BLOCK_ITEMS * self->width);
    }
    if (self->operation->engine->pass->negatives || !table->trains)
        return wishes;
    const bool updates = update_on_the_way(self) != NULL;
    if (!updates || self->chunk.begin > 0)
        fl_wish_for(&wishes, table->gradient + offset, count);
    for (int plane = FL_FIRST_MOMENT; updates && plane < FL_PLANE_COUNT && table->planes[plane]; plane++)
        fl_wish_for(&wishes, table->planes[plane] + offset, count);
    return wishes;
}

void fl_sweep_gradients(void *scorer, fl_part part) {
    const fl_scorer *self = scorer;
    const fl_score_share *share = &self->shares[part.index];
    const fl_range candidates = fl_part_range(part, self->candidates, FL_BLOCK_ITEMS);
    memset(share->state_gradients, 0, fl_float_bytes(self->depth * self->width));
    memset(share->block_gradient, 0, fl_float_bytes(FL_BLOCK_ITEMS * self->stride));
    for (int64_t item = candidates.begin; item < candidates.end; item += FL_BLOCK_ITEMS) {
        const fl_range block = fl_block_at(candidates, item);
        fl_wish_list wishes = list_wishes(self, block, fl_block_at(candidates, block.end));
        for (int64_t first = 0; first < self->width; first += fl_panel_width(self, first))
            multiply_panel(self, share, block, first, &wishes);
        find_narrow_columns(self, share, block);
        if (self->operation->weight->trains)
            finish_block(self, share, block);
    }
}
