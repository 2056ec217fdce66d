/* Our side of gru4rec_step.py. */
#include "base/cli.h"
#include "base/file.h"
#include "base/log.h"
#include "turns.h"

#include <stdlib.h>

typedef struct {
    int64_t items, negatives;
    double dropout;
    bool tied;
    const char *optimizer;
    bench_turns turns;
} gru_settings;

#define FIELD(name) offsetof(gru_settings, name)

static const fl_option options[] = {
    {"items", "N", FL_OPTION_INTEGER, FIELD(items), "size of the vocabulary", 1, 1 << 26},
    {"negatives", "N", FL_OPTION_INTEGER, FIELD(negatives), "for a sampled softmax", 0, 1 << 20},
    {"dropout", "X", FL_OPTION_NUMBER, FIELD(dropout), "fraction dropped", 0, 1},
    {"tied", NULL, FL_OPTION_FLAG, FIELD(tied), "score with the embedding", 0, 0},
    {"optimizer", "NAME", FL_OPTION_TEXT, FIELD(optimizer), "sgd or adagrad", 0, 0},
    {"evaluate", NULL, FL_OPTION_FLAG, FIELD(turns.evaluate), "find loss and ranks, and do not train", 0, 0},
    BENCH_OPTIONS(gru_settings),
};

static const fl_command command = {
    .name = "bench_gru4rec_step",
    .operands = "BATCHES",
    .summary =
        "Times steps on BATCHES, a file of int32: each item's frequency, then for each batch the number "
        "of its sessions, their lengths and their items.",
    .example = "echo | bench_gru4rec_step batches.bin --items 37483 --tied",
    .min_operands = 1,
    .max_operands = 1,
    .options = options,
    .option_count = FL_COUNT(options),
};

/* Reads the batch at `*at`, moves past it, and raises the network's limits to fit it. */
static fl_status take_batch(const int32_t **at, const int32_t *end, fl_batch *batch,
                            fl_network_settings *setup, fl_error *error) {
    const int64_t size = *(*at)++;
    if (size < 1 || size > end - *at)
        return FL_REJECT(error, "a batch's lengths are cut short");
    *batch = (fl_batch){.size = size, .lengths = *at, .items = *at + size};
    int64_t clicks = 0;
    for (int64_t i = 0; i < size; i++)
        clicks += batch->lengths[i];
    if (clicks < 1 || clicks > end - batch->items)
        return FL_REJECT(error, "a batch's items are cut short");
    *at = batch->items + clicks;
    setup->max_batch = FL_MAX(setup->max_batch, size);
    setup->max_clicks = FL_MAX(setup->max_clicks, clicks);
    return FL_OK;
}

static fl_status run(const fl_graph *graph, const fl_text *file, const gru_settings *settings,
                     fl_error *error) {
    const int64_t count = (int64_t)(file->size / sizeof(int32_t));
    if (count <= settings->items)
        return FL_REJECT(error, "the file holds no batch");
    fl_batch *batches = calloc((size_t)(count - settings->items), sizeof *batches);
    const fl_optimizer_settings optimizer = {.name = settings->optimizer, .epsilon = 1e-10};
    fl_network_settings setup = {.optimizer = &optimizer};
    bench_turns turns = settings->turns;
    turns.batches = batches;
    turns.frequencies = (const uint32_t *)file->data;
    const int32_t *at = (const int32_t *)file->data + settings->items,
                  *end = (const int32_t *)file->data + count;
    fl_status status = batches ? FL_OK : FL_NO_MEMORY(error);
    while (status == FL_OK && at < end)
        status = take_batch(&at, end, &batches[turns.batch_count++], &setup, error);
    if (status == FL_OK)
        status = bench_take_turns(graph, setup, &turns, error);
    free(batches);
    return status;
}

static fl_status build_and_run(const char *path, const gru_settings *settings, fl_error *error) {
    const fl_model_option given[] = {
        {"negatives", (double)settings->negatives}, {"dropout", settings->dropout}, {"tied", settings->tied}};
    const fl_model_spec spec = {"gru4rec", 0, 0, 0, settings->items, given, FL_COUNT(given)};
    fl_graph *graph;
    FL_TRY(fl_model_build(&spec, &graph, error));
    fl_text file = {0};
    fl_status status = fl_file_read(path, (size_t)1 << 26, &file, error);
    if (status == FL_OK)
        status = run(graph, &file, settings, error);
    fl_text_free(&file);
    fl_graph_free(graph);
    return status;
}

int main(int argc, char **argv) {
    gru_settings settings = {.items = 37483, .optimizer = "adagrad", .turns = BENCH_DEFAULTS};
    fl_arguments arguments;
    fl_error error;
    fl_status status = fl_command_parse(&command, argc, argv, &settings, &arguments, &error);
    if (status == FL_OK && !arguments.answered)
        status = build_and_run(arguments.operands.items[0], &settings, &error);
    fl_arguments_free(&arguments);
    return fl_log_exit(status, &error);
}
