/* Our side of a benchmark that takes turns with its peer. */
#ifndef FL_BENCH_TURNS_H
#define FL_BENCH_TURNS_H

#include "nn/network.h"

typedef struct {
    double rate, seconds;
    bool evaluate, cpu_time;
    const fl_batch *batches; /* taken in order, again and again */
    int64_t batch_count;
    const uint32_t *frequencies; /* NULL for images */
} bench_turns;

/* For each line on stdin, takes steps for a while, and prints predictions a second, their mean loss and the
 * device. */
fl_status bench_take_turns(const fl_graph *graph, const fl_network_settings *settings,
                           const bench_turns *turns, fl_error *error);

#endif
