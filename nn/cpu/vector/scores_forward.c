/* The first sweep over the candidates: their scores, a few rows at a time, and what is made of them. */
#include "nn/cpu/vector/functions.h"
#include "nn/cpu/vector/scores.h"

/* So few rows of scores stay in the first-level cache beside a panel of states. */
enum { SLAB_ROWS = 24, PANEL_WIDTH = FL_PRODUCT_VECTORS * FL_LANES };

/* Some candidates' scores for a panel, without their biases. */
typedef struct {
    _Alignas(fl_vector) float products[SLAB_ROWS * PANEL_WIDTH];
    float sums[PANEL_WIDTH]; /* of the odds of the block so far */
    int64_t item, rows;      /* its candidates */
    int64_t first, width;    /* its queries */
} slab;

FL_INLINE fl_vector score_at(const fl_scorer *self, const slab *scores, int64_t row, int64_t lane) {
    return fl_load(scores->products + row * scores->width + lane) + self->biases[scores->item + row];
}

FL_INLINE void keep_odds(const fl_scorer *self, slab *scores, float *odds, const int vectors) {
    fl_vector sums[FL_PRODUCT_VECTORS], shifts[FL_PRODUCT_VECTORS];
    FL_UNROLL
    for (int v = 0; v < vectors; v++) {
        sums[v] = fl_load(scores->sums + v * FL_LANES);
        shifts[v] = fl_load(self->shifts + scores->first + v * FL_LANES);
    }
    const float *products = scores->products, *biases = self->biases + scores->item;
    for (int64_t row = 0, rows = scores->rows; row < rows; row++) {
        const float bias = biases[row];
        FL_UNROLL
        for (int v = 0; v < vectors; v++) {
            const int64_t at = (row * vectors + v) * FL_LANES;
            const fl_vector value = fl_exp(fl_load(products + at) + bias - shifts[v]);
            fl_store(odds + at, value);
            sums[v] += value;
        }
    }
    FL_UNROLL
    for (int v = 0; v < vectors; v++)
        fl_store(scores->sums + v * FL_LANES, sums[v]);
}

static void count_below(const fl_scorer *self, const slab *scores, fl_score_share *share) {
    for (int64_t lane = 0; lane < scores->width; lane += FL_LANES) {
        const fl_vector own = fl_load(self->own_scores + scores->first + lane);
        fl_integers below;
        memcpy(&below, share->below + scores->first + lane, sizeof below);
        for (int64_t row = 0; row < scores->rows; row++)
            below = fl_choose(own, score_at(self, scores, row, lane), below + 1, below);
        memcpy(share->below + scores->first + lane, &below, sizeof below);
    }
}

static void raise_peaks(const fl_scorer *self, const slab *scores, fl_score_share *share) {
    for (int64_t lane = 0; lane < scores->width; lane += FL_LANES) {
        float *peaks = share->peaks + scores->first + lane;
        for (int64_t row = 0; row < scores->rows; row++)
            fl_store(peaks, fl_max(score_at(self, scores, row, lane), fl_load(peaks)));
    }
}

static void write_logits(const fl_scorer *self, const slab *scores) {
    const int64_t first = self->chunk.begin + scores->first;
    for (int64_t lane = 0; lane < FL_MIN(scores->width, self->chunk.end - first); lane++) {
        float *logits = self->operation->engine->pass->logits + (first + lane) * self->candidates;
        for (int64_t row = 0, item = scores->item; row < scores->rows; row++, item++)
            logits[item] = scores->products[row * scores->width + lane] + self->biases[item];
    }
}

static void score_panel(const fl_scorer *self, fl_score_share *share, fl_range block, int64_t first,
                        fl_wish_list *wishes) {
    slab scores;
    scores.first = first;
    scores.width = fl_panel_width(self, first);
    memset(scores.sums, 0, sizeof scores.sums);
    fl_streaming_product product = {
        .depth = self->depth,
        .columns = scores.width,
        .a_row_step = self->stride,
        .a_depth_step = 1,
        .b = self->states + first * self->depth,
        .b_step = scores.width,
        .c = scores.products,
        .c_step = scores.width,
    };
    for (scores.item = block.begin; scores.item < block.end; scores.item += SLAB_ROWS) {
        product.rows = scores.rows = FL_MIN(SLAB_ROWS, block.end - scores.item);
        product.a = self->weights + scores.item * self->stride;
        fl_multiply_streaming(&product, wishes);
        float *odds = scores.products;
        switch (self->use) {
        case FL_WRITE_LOGITS:
            write_logits(self, &scores);
            continue;
        case FL_FIND_PEAKS:
            raise_peaks(self, &scores, share);
            continue;
        case FL_COUNT_RANKS:
            count_below(self, &scores, share);
            break;
        case FL_KEEP_ODDS:
            odds = fl_panel_odds(self, block, first) + (scores.item - block.begin) * scores.width;
            break;
        }
        FL_CALL_WITH_CONSTANT(scores.width / FL_LANES, FL_PRODUCT_VECTORS, keep_odds, self, &scores, odds);
    }
    for (int64_t lane = 0; lane < scores.width; lane++)
        share->sums[first + lane] += scores.sums[lane];
}

void fl_sweep_scores(void *scorer, fl_part part) {
    const fl_scorer *self = scorer;
    fl_score_share *share = &self->shares[part.index];
    const fl_range candidates = fl_part_range(part, self->candidates, FL_BLOCK_ITEMS);
    for (int64_t i = 0; i < self->width; i++) {
        share->sums[i] = 0;
        share->peaks[i] = self->own_scores[i];
        share->below[i] = 0;
    }
    for (int64_t item = candidates.begin; item < candidates.end; item += FL_BLOCK_ITEMS) {
        const fl_range block = fl_block_at(candidates, item), next = fl_block_at(candidates, block.end);
        fl_wish_list wishes = {.count = 0};
        fl_wish_for(&wishes, self->weights + next.begin * self->stride,
                    (next.end - next.begin) * self->stride);
        if (self->use == FL_KEEP_ODDS && next.begin < next.end)
            fl_wish_for(&wishes, fl_panel_odds(self, next, 0), FL_BLOCK_ITEMS * self->width);
        for (int64_t first = 0; first < self->width; first += fl_panel_width(self, first))
            score_panel(self, share, block, first, &wishes);
    }
}
