/* Our side of train_step.py. For each line on stdin it takes steps for a while, and prints samples a second.
 */
#include "base/cli.h"
#include "base/file.h"
#include "base/log.h"
#include "turns.h"

#include <stdlib.h>

enum {
    SIDE = 28,
    PIXELS = SIDE * SIDE,
    CLASSES = 10,
    SAMPLE_BYTES = PIXELS * sizeof(float) + sizeof(int32_t)
};

typedef struct {
    int64_t batch, threads;
    double momentum;
    bench_turns turns;
} bench_settings;

static const fl_option options[] = {
    {"batch", "N", FL_OPTION_INTEGER, offsetof(bench_settings, batch), "samples in a step", 1, 4096},
    {"threads", "N", FL_OPTION_INTEGER, offsetof(bench_settings, threads), "threads to use", 1, 256},
    {"rate", "X", FL_OPTION_NUMBER, offsetof(bench_settings, turns.rate), "learning rate", 0, 10},
    {"momentum", "X", FL_OPTION_NUMBER, offsetof(bench_settings, momentum), "SGD's momentum", 0, 1},
    {"seconds", "X", FL_OPTION_NUMBER, offsetof(bench_settings, turns.seconds), "length of a turn", 0, 3600},
    {"evaluate", NULL, FL_OPTION_FLAG, offsetof(bench_settings, turns.evaluate), "run only the forward pass",
     0, 0},
    {"cpu-time", NULL, FL_OPTION_FLAG, offsetof(bench_settings, turns.cpu_time), "use the thread's CPU clock",
     0, 0},
};

static const fl_command command = {
    .name = "bench_train_step",
    .operands = "MODEL SAMPLES",
    .summary = "Times steps on SAMPLES, a file of 28x28 float32 images followed by their int32 labels.",
    .example = "echo | bench_train_step lenet samples.bin --batch 10",
    .min_operands = 2,
    .max_operands = 2,
    .options = options,
    .option_count = FL_COUNT(options),
};

static fl_status run(const fl_graph *graph, const fl_text *samples, const bench_settings *settings,
                     fl_error *error) {
    const int64_t count = (int64_t)(samples->size / SAMPLE_BYTES), size = settings->batch;
    if (count < size)
        return FL_REJECT(error, "the samples do not fill one batch");
    const float *images = (const float *)samples->data;
    const int32_t *labels = (const int32_t *)(images + count * PIXELS);
    fl_batch *batches = calloc((size_t)(count / size), sizeof *batches);
    if (!batches)
        return FL_NO_MEMORY(error);
    bench_turns turns = settings->turns;
    turns.batches = batches;
    for (int64_t first = 0; first + size <= count; first += size)
        batches[turns.batch_count++] =
            (fl_batch){.size = size, .inputs = images + first * PIXELS, .labels = labels + first};
    const fl_optimizer_settings optimizer = {.name = "sgd", .momentum = settings->momentum};
    const fl_network_settings setup = {
        .device = "cpu", .threads = (int)settings->threads, .max_batch = size, .optimizer = &optimizer};
    const fl_status status = bench_take_turns(graph, &setup, &turns, error);
    free(batches);
    return status;
}

int main(int argc, char **argv) {
    bench_settings settings = {.batch = 10, .threads = 1, .turns = {.rate = 0.05, .seconds = 1}};
    fl_arguments arguments;
    fl_error error;
    fl_text samples = {0};
    fl_graph *graph = NULL;
    fl_status status = fl_command_parse(&command, argc, argv, &settings, &arguments, &error);
    if (status == FL_OK && !arguments.answered) {
        const fl_model_spec spec = {arguments.operands.items[0], 1, SIDE, SIDE, CLASSES, NULL, 0};
        status = fl_model_build(&spec, &graph, &error);
        if (status == FL_OK)
            status = fl_file_read(arguments.operands.items[1], (size_t)1 << 30, &samples, &error);
        if (status == FL_OK)
            status = run(graph, &samples, &settings, &error);
    }
    fl_graph_free(graph);
    fl_text_free(&samples);
    fl_arguments_free(&arguments);
    return fl_log_exit(status, &error);
}
