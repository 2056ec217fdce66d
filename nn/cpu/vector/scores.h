/* Scores fused with their softmax cross-entropy: what scores.c shares with its two sweeps over the items.
 *
 * Queries are taken a chunk at a time, and lie along the lanes of vectors. So the weights are read in place,
 * one value at a time, and a sum over items never crosses lanes. A chunk is cut into panels of a few vectors,
 * and the candidates into blocks, which threads share.
 *
 * The first sweep finds each candidate's odds, exp(score - shift), and their sum for each query. The shift is
 * the target's score, which is known beforehand and keeps the sum from vanishing. The second sweep multiplies
 * the odds by the weights and by the states; the division by their sum is moved to those smaller matrices. */
#ifndef FL_NN_CPU_VECTOR_SCORES_H
#define FL_NN_CPU_VECTOR_SCORES_H

#include "nn/cpu/scores.h"
#include "nn/cpu/vector/streaming.h"

#define fl_sweep_scores FL_ON_PATH(fl_sweep_scores)
#define fl_sweep_gradients FL_ON_PATH(fl_sweep_gradients)

enum { FL_BLOCK_ITEMS = 96, FL_MAX_CHUNK = 512 };

/* What the first sweep makes of the scores. */
typedef enum {
    FL_KEEP_ODDS,   /* the odds, and their sums */
    FL_COUNT_RANKS, /* the sums, and how many candidates score below the target */
    FL_FIND_PEAKS,  /* the highest score */
    FL_WRITE_LOGITS
} fl_score_use;

/* One thread's results for its blocks. */
typedef struct {
    _Alignas(FL_LINE * sizeof(float)) double sums[FL_MAX_CHUNK];
    float peaks[FL_MAX_CHUNK];
    int32_t below[FL_MAX_CHUNK];
    float *state_gradients; /* like `states`; not yet multiplied by `scales` */
    float *block_gradient;  /* FL_BLOCK_ITEMS x stride */
} fl_score_share;

typedef struct {
    /* By query of the chunk, and zero beyond them. */
    float own_scores[FL_MAX_CHUNK], shifts[FL_MAX_CHUNK];
    float scales[FL_MAX_CHUNK]; /* 1 / (the sum of its odds * the batch's queries) */

    const fl_operation *operation;
    int64_t depth, stride; /* of a state or a row of weights, without and with padding */

    /* The columns of the weight's gradient that a product finds. Those after them would leave most of a
     * vector empty, so they are found as dot products along the queries, as the bias's gradient is. */
    int64_t wide_columns;

    int64_t candidates;
    const float *weights, *biases;       /* candidates x stride, and candidates */
    float *drawn_weights, *drawn_biases; /* what those point to under a sampled softmax */

    fl_range chunk; /* among the pass's queries */
    int64_t width;  /* its size in whole vectors */
    int parts;
    fl_score_use use;
    float *states;        /* for each panel, depth x its width */
    float *odds;          /* for each block, for each panel, FL_BLOCK_ITEMS x its width */
    float *scaled_states; /* queries x stride: the states times `scales` */
    float
        *narrow_columns; /* rows of `width`: the scaled states' columns after the wide ones, then `scales` */
    fl_score_share *shares; /* by part */
} fl_scorer;

/* The width of the panel that starts at this query of the chunk. */
static inline int64_t fl_panel_width(const fl_scorer *self, int64_t first) {
    return fl_even_piece((self->width - first) / FL_LANES, FL_PRODUCT_VECTORS) * FL_LANES;
}

/* The block that starts at this candidate. It is empty at the end of the range. */
static inline fl_range fl_block_at(fl_range candidates, int64_t first) {
    return (fl_range){first, FL_MIN(first + FL_BLOCK_ITEMS, candidates.end)};
}

static inline float *fl_panel_odds(const fl_scorer *self, fl_range block, int64_t first) {
    return self->odds + block.begin * self->width + first * FL_BLOCK_ITEMS;
}

/* Tasks on an fl_scorer. The second also stores or applies the gradients of the weight and the bias, all but
 * the targets' own terms. */
void fl_sweep_scores(void *scorer, fl_part part);
void fl_sweep_gradients(void *scorer, fl_part part);

#endif
