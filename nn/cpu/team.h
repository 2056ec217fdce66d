/* The threads of one engine. Work is cut into numbered parts, and a part's result never depends on which
 * thread ran it. The caller takes back any part that no helper has started, so a team with too few cores is
 * no slower than one thread; OpenMP's barriers would spin for the missing ones. */
#ifndef FL_NN_CPU_TEAM_H
#define FL_NN_CPU_TEAM_H

#include "base/error.h"

#include <stdint.h>

typedef struct fl_team fl_team;

typedef struct {
    int index, count;
} fl_part;

typedef struct {
    int64_t begin, end;
} fl_range;

typedef void (*fl_task)(void *context, fl_part part);

/* `threads` includes the caller. */
fl_status fl_team_new(int threads, fl_team **team, fl_error *error);
void fl_team_free(fl_team *team);

/* How many parts suit `items` that each take about `cost` multiply-adds. It never falls as either grows. */
int fl_team_parts(const fl_team *team, int64_t items, int64_t cost);

/* Runs every part, and returns when all are done. `parts` is at most the number of threads. */
void fl_team_run(fl_team *team, int parts, fl_task task, void *context);

/* The part's share of `items`, cut at multiples of `grain`. */
fl_range fl_part_range(fl_part part, int64_t items, int64_t grain);

#endif
