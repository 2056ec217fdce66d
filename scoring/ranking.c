#include "scoring/ranking.h"

#include <stdlib.h>

bool fl_rank_absorb(fl_rank *total, const fl_rank *rank) {
    if (rank->count > UINT32_MAX - total->count)
        return false;
    total->count += rank->count;
    for (int level = 0; level < FL_OVERLAPS; level++) {
        total->hits[level] += rank->hits[level];
        total->excused[level] += rank->excused[level];
    }
    return true;
}

fl_status fl_ranking_start(fl_ranking *ranking, size_t classes, fl_error *error) {
    *ranking = (fl_ranking){.classes = classes, .objects = calloc(classes + 1, sizeof(uint64_t))};
    return ranking->objects ? FL_OK : FL_NO_MEMORY(error);
}

void fl_ranking_free(fl_ranking *ranking) {
    free(ranking->objects);
    free(ranking->ranks);
    *ranking = (fl_ranking){0};
}

fl_status fl_ranking_add(fl_ranking *ranking, fl_rank rank, fl_error *error) {
    if (ranking->count == ranking->capacity) {
        size_t capacity = FL_MAX(2 * ranking->capacity, 256);
        fl_rank *ranks = realloc(ranking->ranks, capacity * sizeof *ranks);
        if (!ranks)
            return FL_NO_MEMORY(error);
        ranking->ranks = ranks;
        ranking->capacity = capacity;
    }
    rank.arrival = ranking->arrivals++;
    ranking->ranks[ranking->count++] = rank;
    return FL_OK;
}

static int compare(const void *left, const void *right) {
    const fl_rank *a = left, *b = right;
    if (a->label != b->label)
        return a->label < b->label ? -1 : 1;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return (a->arrival > b->arrival) - (a->arrival < b->arrival);
}

static void join_equals(fl_ranking *ranking) {
    size_t kept = 1;
    for (size_t i = 1; i < ranking->count; i++) {
        const fl_rank rank = ranking->ranks[i];
        fl_rank *last = &ranking->ranks[kept - 1];
        if (last->label != rank.label || last->score != rank.score || !fl_rank_absorb(last, &rank))
            ranking->ranks[kept++] = rank;
    }
    ranking->count = kept;
}

void fl_ranking_sort(fl_ranking *ranking) {
    if (ranking->count < 2)
        return;
    qsort(ranking->ranks, ranking->count, sizeof *ranking->ranks, compare);
    if (ranking->binned)
        join_equals(ranking);
    ranking->sorted = ranking->count;
}
