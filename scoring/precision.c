#include "scoring/precision.h"

#include <math.h>
#include <stdlib.h>

enum { RECALLS = 101 };

/* The fewest hits, and at least one, that reach a recall. It compares as pycocotools does, rounding and all.
 */
static double hits_needed(int point, double objects) {
    const double recall = point * (1.0 / (RECALLS - 1));
    double hits = fmax(ceil(recall * objects) - 1, 1);
    for (int tries = 0; tries < 2 && hits / objects < recall; tries++)
        hits++;
    return hits;
}

/* Walks one class's ranks from the least sure, so that the best precision beyond each is at hand. */
static double average_precision(const fl_rank *ranks, size_t count, int level, double objects) {
    double hits = 0, judged = 0; /* in the ranks that are still ahead */
    for (const fl_rank *rank = ranks; rank < ranks + count; rank++) {
        hits += rank->hits[level];
        judged += rank->count - rank->excused[level];
    }
    int point = RECALLS - 1;
    while (point >= 0 && hits_needed(point, objects) > hits)
        point--;
    double best = 0, sum = 0;
    for (size_t i = count; i-- > 0;) {
        const double own_hits = ranks[i].hits[level], own = ranks[i].count - ranks[i].excused[level];
        if (own_hits > 0)
            best = fmax(best, hits / judged);
        hits -= own_hits;
        judged -= own;
        if (own_hits == 0)
            continue;
        const double spacing = own / own_hits;
        for (; point >= 0 && hits_needed(point, objects) > hits; point--) {
            const double needed = hits_needed(point, objects);
            sum += fmax(best, needed / (judged + (needed - hits) * spacing));
        }
        best = fmax(best, (hits + 1) / (judged + spacing));
    }
    return sum / RECALLS;
}

static fl_precision class_precision(const fl_rank *ranks, size_t count, uint64_t objects) {
    fl_precision precision = {0, 0};
    for (int level = 0; level < FL_OVERLAPS; level++) {
        const double average = average_precision(ranks, count, level, (double)objects);
        precision.map_50 += level == 0 ? average : 0;
        precision.map += average / FL_OVERLAPS;
    }
    return precision;
}

fl_precision fl_ranking_precision(fl_ranking *ranking, fl_precision *by_class) {
    fl_ranking_sort(ranking);
    fl_precision sum = {0, 0};
    double present = 0;
    size_t end = 0;
    for (size_t label = 0; label < ranking->classes; label++) {
        const size_t first = end;
        while (end < ranking->count && (size_t)ranking->ranks[end].label == label)
            end++;
        fl_precision own = {NAN, NAN};
        if (ranking->objects[label] > 0) {
            own = first < end ? class_precision(&ranking->ranks[first], end - first, ranking->objects[label])
                              : (fl_precision){0, 0};
            sum = (fl_precision){sum.map_50 + own.map_50, sum.map + own.map};
            present++;
        }
        if (by_class)
            by_class[label] = own;
    }
    return present > 0 ? (fl_precision){sum.map_50 / present, sum.map / present} : (fl_precision){NAN, NAN};
}

fl_status fl_ranking_report(fl_ranking *ranking, const json_t *labels, fl_precision *overall,
                            json_t **by_class, fl_error *error) {
    fl_precision *each = calloc(ranking->classes + 1, sizeof *each);
    *by_class = json_object();
    bool built = each && *by_class;
    if (built)
        *overall = fl_ranking_precision(ranking, each);
    for (size_t label = 0; built && label < ranking->classes; label++) {
        if (ranking->objects[label] > 0)
            built = json_object_set_new(*by_class, json_string_value(json_array_get(labels, label)),
                                        json_pack("{s:f, s:f, s:I}", "map_50", each[label].map_50, "map",
                                                  each[label].map, "objects",
                                                  (json_int_t)ranking->objects[label])) == 0;
    }
    free(each);
    return built ? FL_OK : FL_NO_MEMORY(error);
}
