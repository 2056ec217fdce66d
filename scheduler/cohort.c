#include "scheduler/cohort.h"

#include <stdlib.h>

/* Adds to an open-addressed set of numbers plus one. False if the number was there. */
static bool insert(uint32_t *set, size_t size, uint32_t number) {
    size_t place = (size_t)(number * 0x9E3779B97F4A7C15U >> 32) % size;
    while (set[place] != 0 && set[place] != number + 1)
        place = (place + 1) % size;
    bool fresh = set[place] == 0;
    set[place] = number + 1;
    return fresh;
}

static int ascending(const void *a, const void *b) {
    uint32_t left = *(const uint32_t *)a;
    uint32_t right = *(const uint32_t *)b;
    return (left > right) - (left < right);
}

/* Robert Floyd's sampling algorithm. */
bool fl_cohort_draw(fl_random *random, uint32_t population, uint32_t count, uint32_t *drawn) {
    size_t size = 2 * (size_t)count + 1;
    uint32_t *set = calloc(size, sizeof *set);
    if (!set)
        return false;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t top = population - count + i;
        drawn[i] = (uint32_t)fl_random_below(random, (uint64_t)top + 1);
        if (!insert(set, size, drawn[i])) {
            drawn[i] = top;
            insert(set, size, top);
        }
    }
    free(set);
    qsort(drawn, count, sizeof *drawn, ascending);
    return true;
}
