/* Putting things in order of score. A rank packs a score and an index into one integer, which is smaller for
 * a higher score, and then for a lower index. So ranks all differ, and their order is the same everywhere. */
#ifndef FL_NN_DETECTION_RANKS_H
#define FL_NN_DETECTION_RANKS_H

#include <stdint.h>
#include <string.h>

typedef uint64_t fl_rank;

/* Maps a float's bits to an integer that falls as it rises, and back. */
static inline uint32_t fl_rank_flip(uint32_t bits) {
    return bits >> 31 ? bits : bits ^ 0x7FFFFFFFU;
}

static inline fl_rank fl_rank_of(float score, uint32_t index) {
    uint32_t bits;
    score += 0.0F; /* the two zeros are one score */
    memcpy(&bits, &score, sizeof bits);
    return (uint64_t)fl_rank_flip(bits) << 32 | index;
}

static inline float fl_rank_score(fl_rank rank) {
    const uint32_t bits = fl_rank_flip((uint32_t)(rank >> 32));
    float score;
    memcpy(&score, &bits, sizeof score);
    return score;
}

static inline uint32_t fl_rank_index(fl_rank rank) {
    return (uint32_t)rank;
}

/* Into rising order. No two may be equal. */
void fl_ranks_sort(fl_rank *ranks, int64_t count);

/* Writes the ranks of the `wanted` highest scores, in no order, and gives their number. Indices count from
 * `first`. NaN and minus infinity are left out. `ranks` has room for twice `wanted`. */
int64_t fl_ranks_of_best(const float *scores, int64_t count, uint32_t first, int64_t wanted, fl_rank *ranks);

#endif
