/* Our side of layers_step.py. For each line on stdin it takes steps for a while, and prints predictions a
 * second. */
#include "base/log.h"
#include "trainer/learner/layers.h"
#include "turns.h"

#include <stdlib.h>
#include <string.h>

enum { BATCHES = 16 };

typedef struct {
    int64_t batch, channels, side, words, classes;
    double momentum, clip_value;
    bench_turns turns;
} bench_settings;

static const fl_option options[] = {
    {"batch", "N", FL_OPTION_INTEGER, offsetof(bench_settings, batch), "samples in a step", 1, 4096},
    {"channels", "N", FL_OPTION_INTEGER, offsetof(bench_settings, channels), "of an image", 1, 64},
    {"side", "N", FL_OPTION_INTEGER, offsetof(bench_settings, side), "of an image", 1, 1024},
    {"words", "N", FL_OPTION_INTEGER, offsetof(bench_settings, words), "take runs of text this long", 2,
     1024},
    {"classes", "N", FL_OPTION_INTEGER, offsetof(bench_settings, classes), "or different words", 2, 1 << 20},
    {"momentum", "X", FL_OPTION_NUMBER, offsetof(bench_settings, momentum), "SGD's momentum", 0, 1},
    {"clip-value", "X", FL_OPTION_NUMBER, offsetof(bench_settings, clip_value), "limit of each gradient", 0,
     1e9},
    BENCH_OPTIONS(bench_settings),
};

static const fl_command command = {
    .name = "bench_layers_step",
    .operands = "LAYERS",
    .summary = "Times training steps on random samples. LAYERS is a recipe's model.layers, as JSON.",
    .example = "echo | bench_layers_step '[{\"lstm\": 128}, \"linear\"]' --batch 256",
    .min_operands = 1,
    .max_operands = 1,
    .options = options,
    .option_count = FL_COUNT(options),
};

static fl_status run(const fl_graph *graph, const bench_settings *settings, fl_error *error) {
    const int64_t size = settings->batch, answers = size * FL_MAX(settings->words, 1);
    const int64_t pixels = settings->words ? 0 : size * fl_shape_size(graph->nodes[0].shape);
    float *inputs = calloc((size_t)(BATCHES * pixels + 1), sizeof *inputs);
    int32_t *lengths = calloc((size_t)(size + BATCHES * answers), sizeof *lengths);
    if (!inputs || !lengths) {
        free(inputs);
        free(lengths);
        return FL_NO_MEMORY(error);
    }
    int32_t *labels = lengths + size;
    fl_random random = {1};
    for (int64_t i = 0; i < size; i++)
        lengths[i] = (int32_t)settings->words;
    for (int64_t i = 0; i < BATCHES * pixels; i++)
        inputs[i] = (float)fl_random_uniform(&random);
    for (int64_t i = 0; i < BATCHES * answers; i++)
        labels[i] = (int32_t)fl_random_below(&random, (uint64_t)settings->classes);
    fl_batch batches[BATCHES];
    for (int64_t i = 0; i < BATCHES; i++)
        batches[i] =
            settings->words
                ? (fl_batch){.size = size, .lengths = lengths, .items = labels + i * answers}
                : (fl_batch){.size = size, .inputs = inputs + i * pixels, .labels = labels + i * size};

    const fl_optimizer_settings optimizer = {
        .name = "sgd", .momentum = settings->momentum, .clip_value = settings->clip_value};
    const fl_network_settings setup = {
        .max_batch = size, .max_clicks = size * settings->words, .optimizer = &optimizer};
    bench_turns turns = settings->turns;
    turns.batches = batches;
    turns.batch_count = BATCHES;
    const fl_status status = bench_take_turns(graph, setup, &turns, error);
    free(inputs);
    free(lengths);
    return status;
}

int main(int argc, char **argv) {
    bench_settings settings = {
        .batch = 64, .channels = 1, .side = 28, .classes = 10, .turns = BENCH_DEFAULTS};
    fl_arguments arguments;
    fl_error error;
    json_t *layers = NULL;
    fl_graph *graph = NULL;
    fl_status status = fl_command_parse(&command, argc, argv, &settings, &arguments, &error);
    if (status == FL_OK && !arguments.answered) {
        const char *text = arguments.operands.items[0];
        const fl_description_data data = {.kind = settings.words ? FL_SAMPLE_SESSION : FL_SAMPLE_IMAGE,
                                          .shape = {settings.channels, settings.side, settings.side},
                                          .classes = settings.classes};
        size_t blamed;
        status = fl_json_parse(text, strlen(text), "LAYERS", &layers, &error);
        if (status == FL_OK)
            status = fl_layers_build(layers, &data, &graph, &blamed, &error);
        if (status == FL_OK)
            status = run(graph, &settings, &error);
    }
    fl_graph_free(graph);
    json_decref(layers);
    fl_arguments_free(&arguments);
    return fl_log_exit(status, &error);
}
