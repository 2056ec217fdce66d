#include "turns.h"

#include "nn/device.h"
#include "nn/private.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double now(const bench_turns *turns) {
    struct timespec time;
    clock_gettime(turns->cpu_time ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static fl_status take_step(fl_network *network, const bench_turns *turns, const fl_batch *batch,
                           fl_error *error) {
    if (turns->evaluate)
        return fl_network_evaluate(network, batch, error);
    return turns->private_step ? turns->private_step(turns->context, network, batch, error)
                               : fl_network_train(network, batch, turns->rate, error);
}

/* A turn ends once the device has done its steps. */
static fl_status take_turns(fl_network *network, const bench_turns *turns, const fl_device *before,
                            fl_error *error) {
    char line[16];
    double mebibytes = 0;
    for (int64_t step = 0; fgets(line, sizeof line, stdin);) {
        const bool is_first = step == 0;
        const double start = now(turns);
        int64_t samples = 0;
        do {
            const fl_batch *batch = &turns->batches[step++ % turns->batch_count];
            FL_TRY(take_step(network, turns, batch, error));
            samples += batch->size;
        } while (now(turns) - start < turns->seconds);
        fl_totals totals;
        FL_TRY(fl_network_take_totals(network, &totals, error));
        const double seconds = now(turns) - start;
        if (turns->private_step) { /* which keeps no totals */
            FL_TRY(fl_network_evaluate(network, turns->batches, error));
            FL_TRY(fl_network_take_totals(network, &totals, error));
        } else {
            samples = totals.samples;
        }
        if (is_first) { /* later the peer takes memory too */
            fl_device after;
            FL_TRY(fl_device_choose(before->name, 0, &after, error));
            mebibytes = ((double)before->free_bytes - (double)after.free_bytes) / (1 << 20);
        }
        printf("%.6g %.4f %.0f %s\n", (double)samples / seconds, totals.loss / (double)totals.samples,
               mebibytes, fl_network_device(network));
        fflush(stdout);
    }
    return FL_OK;
}

static fl_status set_weights(fl_network *network, const fl_graph *graph, const float *given,
                             fl_error *error) {
    if (given)
        return fl_network_set_weights(network, given, error);
    float *weights = malloc((size_t)fl_graph_layout(graph)->size * sizeof *weights);
    if (!weights)
        return FL_NO_MEMORY(error);
    fl_graph_initialise(graph, 1, weights);
    const fl_status status = fl_network_set_weights(network, weights, error);
    free(weights);
    return status;
}

fl_status bench_take_turns(const fl_graph *graph, fl_network_settings settings, const bench_turns *turns,
                           fl_error *error) {
    fl_device device;
    FL_TRY(fl_device_choose(turns->device, 0, &device, error));
    settings.device = device.name;
    settings.threads = (int)turns->threads;
    settings.tf32 = turns->tf32;
    settings.deterministic = turns->deterministic;
    fl_network *network;
    FL_TRY(
        (turns->private_step ? fl_private_network_new : fl_network_new)(graph, &settings, &network, error));
    fl_status status = set_weights(network, graph, turns->weights, error);
    if (status == FL_OK && turns->frequencies)
        status = fl_network_set_frequencies(network, turns->frequencies, error);
    if (status == FL_OK)
        status = take_turns(network, turns, &device, error);
    fl_network_free(network);
    return status;
}
