#include "turns.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double now(const bench_turns *turns) {
    struct timespec time;
    clock_gettime(turns->cpu_time ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static fl_status take_turns(fl_network *network, const bench_turns *turns, fl_error *error) {
    char line[16];
    for (int64_t step = 0; fgets(line, sizeof line, stdin);) {
        const double start = now(turns);
        do {
            const fl_batch *batch = &turns->batches[step++ % turns->batch_count];
            FL_TRY(turns->evaluate ? fl_network_evaluate(network, batch, error)
                                   : fl_network_train(network, batch, turns->rate, error));
        } while (now(turns) - start < turns->seconds);
        const double seconds = now(turns) - start;
        fl_totals totals;
        FL_TRY(fl_network_take_totals(network, &totals, error));
        printf("%.1f %.4f %s\n", (double)totals.samples / seconds, totals.loss / (double)totals.samples,
               fl_network_device(network));
        fflush(stdout);
    }
    return FL_OK;
}

fl_status bench_take_turns(const fl_graph *graph, const fl_network_settings *settings,
                           const bench_turns *turns, fl_error *error) {
    fl_network *network = NULL;
    float *weights = malloc((size_t)fl_graph_layout(graph)->size * sizeof *weights);
    fl_status status = weights ? fl_network_new(graph, settings, &network, error) : FL_NO_MEMORY(error);
    if (status == FL_OK) {
        fl_graph_initialise(graph, 1, weights);
        status = fl_network_set_weights(network, weights, error);
    }
    if (status == FL_OK && turns->frequencies)
        status = fl_network_set_frequencies(network, turns->frequencies, error);
    if (status == FL_OK)
        status = take_turns(network, turns, error);
    fl_network_free(network);
    free(weights);
    return status;
}
