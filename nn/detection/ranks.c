#include "nn/detection/ranks.h"

#include <math.h>

enum { FEW = 8, BLOCK = 16 };

/* Moves the smaller ranks before a pivot and the larger ones after it, and gives its place. The pivot is
 * picked by a hash, as scores often come in order. The loop has no branch to mispredict. */
static int64_t partition(fl_rank *ranks, int64_t count) {
    const uint64_t hash = (ranks[0] + (uint64_t)count) * 0x9E3779B97F4A7C15U >> 32;
    fl_rank *picked = &ranks[hash * (uint64_t)count >> 32];
    const fl_rank pivot = *picked;
    *picked = ranks[count - 1];
    int64_t smaller = 0;
    for (int64_t i = 0; i < count - 1; i++) {
        const fl_rank rank = ranks[i];
        ranks[i] = ranks[smaller];
        ranks[smaller] = rank;
        smaller += rank < pivot;
    }
    ranks[count - 1] = ranks[smaller];
    ranks[smaller] = pivot;
    return smaller;
}

static void sort_few(fl_rank *ranks, int64_t count) {
    for (int64_t i = 1; i < count; i++) {
        const fl_rank rank = ranks[i];
        int64_t place = i;
        for (; place > 0 && ranks[place - 1] > rank; place--)
            ranks[place] = ranks[place - 1];
        ranks[place] = rank;
    }
}

/* Quicksort. The longer side waits, so no more wait than a count has bits. */
void fl_ranks_sort(fl_rank *ranks, int64_t count) {
    typedef struct {
        fl_rank *ranks;
        int64_t count;
    } part;
    part waiting[64] = {{ranks, count}};
    for (int depth = 1; depth > 0;) {
        part next = waiting[--depth];
        while (next.count > FEW) {
            const int64_t place = partition(next.ranks, next.count);
            const part low = {next.ranks, place}, high = {next.ranks + place + 1, next.count - place - 1};
            waiting[depth++] = low.count > high.count ? low : high;
            next = low.count > high.count ? high : low;
        }
        sort_few(next.ranks, next.count);
    }
}

/* Puts the rank that belongs at `place` there, with the smaller ones before it. */
static void select_rank(fl_rank *ranks, int64_t count, int64_t place) {
    for (int64_t start = 0, end = count; end - start > 1;) {
        const int64_t pivot = start + partition(ranks + start, end - start);
        start = pivot <= place ? pivot + 1 : start;
        end = pivot >= place ? pivot : end;
    }
}

static int any_above(const float *scores, float bar) {
    int above = 0;
#pragma GCC unroll 1
    for (int i = 0; i < BLOCK; i++)
        above |= scores[i] > bar;
    return above;
}

/* Whenever the room is full, the worse half goes and the bar rises; soon few scores pass it. */
int64_t fl_ranks_of_best(const float *scores, int64_t count, uint32_t first, int64_t wanted, fl_rank *ranks) {
    float bar = -INFINITY;
    int64_t held = 0;
    for (int64_t start = 0; start < count; start += BLOCK) {
        if (start + BLOCK <= count && !any_above(scores + start, bar))
            continue;
        for (int64_t i = start; i < count && i < start + BLOCK; i++) {
            ranks[held] = fl_rank_of(scores[i], first + (uint32_t)i);
            held += scores[i] > bar;
            if (held == 2 * wanted) {
                select_rank(ranks, held, wanted - 1);
                bar = fl_rank_score(ranks[wanted - 1]);
                held = wanted;
            }
        }
    }
    if (held <= wanted)
        return held;
    select_rank(ranks, held, wanted - 1);
    return wanted;
}
