/* Our side of the detectors' benchmarks. detection_peer.py writes its files. */
#include "base/file.h"
#include "base/log.h"
#include "turns.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COLOURS = 3, HEADER = 3, SCENE_VALUES = 3, OBJECT_VALUES = 5, MAX_OPTIONS = 32 };
#define MAX_FILE ((size_t)1 << 31)

typedef struct {
    int64_t batch, classes;
    double momentum, weight_decay;
    const char *weights;
    fl_words options;
    bench_turns turns;
} detection_settings;

#define FIELD(name) offsetof(detection_settings, name)

static const fl_option options[] = {
    {"batch", "N", FL_OPTION_INTEGER, FIELD(batch), "pictures in a step", 1, 256},
    {"classes", "N", FL_OPTION_INTEGER, FIELD(classes), "classes, without the background", 1, 1 << 16},
    {"option", "NAME=VALUE", FL_OPTION_LIST, FIELD(options), "one of the model's options", 0, 0},
    {"weights", "FILE", FL_OPTION_TEXT, FIELD(weights), "float32 values of all tensors, in order", 0, 0},
    {"momentum", "X", FL_OPTION_NUMBER, FIELD(momentum), "SGD's momentum", 0, 1},
    {"weight-decay", "X", FL_OPTION_NUMBER, FIELD(weight_decay), "SGD's weight decay", 0, 1},
    BENCH_OPTIONS(detection_settings),
};

static const fl_command command = {
    .name = "bench_detection_step",
    .operands = "MODEL [SCENES]",
    .summary =
        "Times steps on SCENES, a file of float32: the number of pictures and their padded height and\n"
        "width; their pixels; then for each its height, its width, the number of its objects, and each\n"
        "object's left, top, right, bottom and label. With no file it lists the model's tensors.",
    .example = "echo | bench_detection_step faster_rcnn_tiny scenes.bin --classes 3",
    .min_operands = 1,
    .max_operands = 2,
    .options = options,
    .option_count = FL_COUNT(options),
};

typedef struct {
    fl_graph *graph;
    fl_text file, weights;
    fl_scene *scenes;
    fl_object *objects;
    fl_batch *batches;
} benchmark;

static fl_status build(benchmark *self, const char *name, const detection_settings *settings,
                       fl_error *error) {
    fl_model_option given[MAX_OPTIONS];
    char names[MAX_OPTIONS][64];
    if (settings->options.count > MAX_OPTIONS)
        return FL_REJECT(error, "there are too many options");
    for (size_t i = 0; i < settings->options.count; i++) {
        const char *text = settings->options.items[i], *equals = strchr(text, '=');
        if (!equals || !fl_parse_number(equals + 1, &given[i].value))
            return FL_REJECT(error, "--option needs NAME=NUMBER, not '%s'", text);
        fl_format(names[i], sizeof names[i], "%.*s", (int)(equals - text), text);
        given[i].name = names[i];
    }
    const fl_model_spec spec = {.name = name,
                                .classes = settings->classes,
                                .options = given,
                                .option_count = settings->options.count};
    return fl_model_build(&spec, &self->graph, error);
}

static fl_status read_scenes(benchmark *self, const float *at, const float *end, int64_t count,
                             fl_error *error) {
    self->scenes = calloc((size_t)count, sizeof *self->scenes);
    fl_object *object = self->objects = calloc((size_t)(end - at) / OBJECT_VALUES + 1, sizeof *self->objects);
    if (!self->scenes || !self->objects)
        return FL_NO_MEMORY(error);
    for (int64_t i = 0; i < count; i++) {
        if (end - at < SCENE_VALUES || !(at[2] * OBJECT_VALUES <= (float)(end - at - SCENE_VALUES)))
            return FL_REJECT(error, "the objects are cut short");
        self->scenes[i] = (fl_scene){(int32_t)at[0], (int32_t)at[1], (int32_t)at[2], object};
        at += SCENE_VALUES;
        for (int32_t k = 0; k < self->scenes[i].object_count; k++, at += OBJECT_VALUES)
            *object++ = (fl_object){.box = {at[0], at[1], at[2], at[3]}, .label = (int32_t)at[4]};
    }
    return FL_OK;
}

static fl_status make_batches(benchmark *self, int64_t size, bench_turns *turns, fl_error *error) {
    const float *values = (const float *)self->file.data;
    const size_t total = self->file.size / sizeof *values;
    if (total < HEADER || !(values[0] >= (float)size && values[1] >= 1 && values[2] >= 1) ||
        (double)values[0] * values[1] * values[2] * COLOURS > (double)(total - HEADER))
        return FL_REJECT(error, "the pictures do not fill one batch, or are cut short");
    const int64_t count = (int64_t)values[0], height = (int64_t)values[1], width = (int64_t)values[2];
    const float *pixels = values + HEADER;
    const int64_t picture = COLOURS * height * width;
    FL_TRY(read_scenes(self, pixels + count * picture, values + total, count, error));
    turns->batches = self->batches = calloc((size_t)(count / size), sizeof *self->batches);
    if (!self->batches)
        return FL_NO_MEMORY(error);
    for (int64_t first = 0; first + size <= count; first += size)
        self->batches[turns->batch_count++] = (fl_batch){.size = size,
                                                         .inputs = pixels + first * picture,
                                                         .scenes = self->scenes + first,
                                                         .height = height,
                                                         .width = width};
    return FL_OK;
}

static fl_status run(benchmark *self, fl_words operands, const detection_settings *settings,
                     fl_error *error) {
    FL_TRY(build(self, operands.items[0], settings, error));
    const fl_layout *layout = fl_graph_layout(self->graph);
    if (operands.count == 1) {
        for (size_t i = 0; i < layout->count; i++)
            puts(layout->tensors[i].name);
        return FL_OK;
    }
    bench_turns turns = settings->turns;
    if (settings->weights) {
        FL_TRY(fl_file_read(settings->weights, MAX_FILE, &self->weights, error));
        if (self->weights.size != (size_t)layout->size * sizeof(float))
            return FL_REJECT(error, "%s is not of the model's size", settings->weights);
        turns.weights = (const float *)self->weights.data;
    }
    FL_TRY(fl_file_read(operands.items[1], MAX_FILE, &self->file, error));
    FL_TRY(make_batches(self, settings->batch, &turns, error));
    const fl_optimizer_settings optimizer = {
        .name = "sgd", .momentum = settings->momentum, .weight_decay = settings->weight_decay};
    const fl_network_settings setup = {.max_batch = settings->batch, .optimizer = &optimizer};
    return bench_take_turns(self->graph, setup, &turns, error);
}

int main(int argc, char **argv) {
    detection_settings settings = {.batch = 1, .classes = 3, .turns = BENCH_DEFAULTS};
    fl_arguments arguments;
    fl_error error;
    benchmark self = {0};
    fl_status status = fl_command_parse(&command, argc, argv, &settings, &arguments, &error);
    if (status == FL_OK && !arguments.answered)
        status = run(&self, arguments.operands, &settings, &error);
    fl_graph_free(self.graph);
    fl_text_free(&self.file);
    fl_text_free(&self.weights);
    free(self.scenes);
    free(self.objects);
    free(self.batches);
    fl_arguments_free(&arguments);
    return fl_log_exit(status, &error);
}
