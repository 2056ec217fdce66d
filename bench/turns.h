/* Our side of a benchmark that takes turns with its peer. turns.py is the other side. */
#ifndef FL_BENCH_TURNS_H
#define FL_BENCH_TURNS_H

#include "base/cli.h"
#include "nn/network.h"

typedef struct {
    const char *device;
    int64_t threads;
    bool tf32, deterministic;
    double rate, seconds;
    bool evaluate, cpu_time;
    const fl_batch *batches; /* taken in order, again and again */
    int64_t batch_count;
    const uint32_t *frequencies; /* NULL for images */
    const float *weights;        /* NULL for the model's own starting weights */

    /* If not NULL, the network is made for DP-SGD, and this takes its steps. */
    fl_status (*private_step)(void *context, fl_network *network, const fl_batch *batch, fl_error *error);
    void *context;
} bench_turns;

#define BENCH_DEFAULTS                                                                                       \
    { .device = "cpu", .threads = 1, .rate = 0.05, .seconds = 1 }

/* Rows of an option table, for settings that have a member `turns`. */
/* clang-format off */
#define BENCH_OPTIONS(type) \
    {"device", "DEVICE", FL_OPTION_TEXT, offsetof(type, turns.device), "cpu, cuda or cuda:N", 0, 0}, \
    {"threads", "N", FL_OPTION_INTEGER, offsetof(type, turns.threads), "threads to use", 1, 256}, \
    {"tf32", NULL, FL_OPTION_FLAG, offsetof(type, turns.tf32), "let a GPU use TF32", 0, 0}, \
    {"deterministic", NULL, FL_OPTION_FLAG, offsetof(type, turns.deterministic), "keep a GPU to repeatable algorithms", 0, 0}, \
    {"rate", "X", FL_OPTION_NUMBER, offsetof(type, turns.rate), "learning rate", 0, 10}, \
    {"seconds", "X", FL_OPTION_NUMBER, offsetof(type, turns.seconds), "length of a turn", 0, 3600}, \
    {"cpu-time", NULL, FL_OPTION_FLAG, offsetof(type, turns.cpu_time), "use the thread's CPU clock", 0, 0}
/* clang-format on */

/* For each line on stdin, takes steps for a while, and prints predictions a second, their mean loss, the MiB
 * that the network has taken of a GPU, and the device. `turns` gives the settings' device and threads. */
fl_status bench_take_turns(const fl_graph *graph, fl_network_settings settings, const bench_turns *turns,
                           fl_error *error);

#endif
