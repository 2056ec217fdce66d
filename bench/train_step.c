/* Our side of train_step.py. For each line on stdin it takes steps for a while, and prints samples a second.
 */
#include "base/cli.h"
#include "base/file.h"
#include "base/log.h"
#include "nn/device.h"
#include "nn/private.h"
#include "turns.h"

#ifdef BENCH_HAS_NOISE
#include "privacy/noise.h"
#endif

#include <stdlib.h>

enum { SIDE = 28, PIXELS = SIDE * SIDE, CLASSES = 10, SAMPLE_BYTES = PIXELS + sizeof(int32_t) };

typedef struct {
    int64_t batch;
    double momentum, noise;
    bench_turns turns;
} bench_settings;

static const fl_option options[] = {
    {"batch", "N", FL_OPTION_INTEGER, offsetof(bench_settings, batch), "samples in a step", 1, 4096},
    {"momentum", "X", FL_OPTION_NUMBER, offsetof(bench_settings, momentum), "SGD's momentum", 0, 1},
    {"noise", "X", FL_OPTION_NUMBER, offsetof(bench_settings, noise),
     "take steps of DP-SGD, with a clip of 1", 0, 100},
    {"evaluate", NULL, FL_OPTION_FLAG, offsetof(bench_settings, turns.evaluate), "run only the forward pass",
     0, 0},
    BENCH_OPTIONS(bench_settings),
};

static const fl_command command = {
    .name = "bench_train_step",
    .operands = "MODEL SAMPLES",
    .summary = "Times steps on SAMPLES, a file of 28x28 8-bit images followed by their int32 labels.",
    .example = "echo | bench_train_step lenet samples.bin --batch 10",
    .min_operands = 2,
    .max_operands = 2,
    .options = options,
    .option_count = FL_COUNT(options),
};

typedef struct {
    fl_resident resident;
    float *inputs;
    uint32_t *indices;
    fl_batch *batches;
} shard;

/* As in a trainer, the images stay on a GPU that has room for them. */
static fl_status make_batches(shard *self, const fl_text *samples, int64_t size, bench_turns *turns,
                              fl_error *error) {
    const int64_t count = (int64_t)(samples->size / SAMPLE_BYTES);
    if (count < size)
        return FL_REJECT(error, "the samples do not fill one batch");
    const uint8_t *pixels = (const uint8_t *)samples->data;
    const int32_t *labels = (const int32_t *)(pixels + count * PIXELS);
    fl_device device;
    FL_TRY(fl_device_choose(turns->device, 0, &device, error));
    const bool kept = fl_resident_make(&device, pixels, count, PIXELS, &self->resident);
    self->inputs = calloc((size_t)count * PIXELS, sizeof *self->inputs);
    self->indices = calloc((size_t)count, sizeof *self->indices);
    turns->batches = self->batches = calloc((size_t)(count / size), sizeof *self->batches);
    if (!self->inputs || !self->indices || !self->batches)
        return FL_NO_MEMORY(error);
    for (int64_t i = 0; i < count * PIXELS; i++)
        self->inputs[i] = (float)pixels[i] / 255.0F;
    for (int64_t i = 0; i < count; i++)
        self->indices[i] = (uint32_t)i;
    for (int64_t first = 0; first + size <= count; first += size)
        self->batches[turns->batch_count++] =
            (fl_batch){.size = size,
                       .inputs = kept ? NULL : self->inputs + first * PIXELS,
                       .labels = labels + first,
                       .resident = kept ? &self->resident : NULL,
                       .indices = self->indices + first};
    return FL_OK;
}

#ifdef BENCH_HAS_NOISE
typedef struct {
    const bench_settings *settings;
    fl_noise *source;
    float *values;
    size_t count;
} noisy;

static fl_status step_privately(void *context, fl_network *network, const fl_batch *batch, fl_error *error) {
    const noisy *self = context;
    FL_TRY(fl_private_accumulate(network, batch, 1, error));
    FL_TRY(fl_noise_normal_floats(self->source, self->settings->noise, self->values, self->count, error));
    return fl_private_step(network, self->values, (double)batch->size, self->settings->turns.rate, error);
}

static fl_status take_noisy_turns(const fl_graph *graph, fl_network_settings setup,
                                  const bench_settings *settings, bench_turns turns, fl_error *error) {
    noisy self = {.settings = settings, .count = (size_t)fl_graph_layout(graph)->size};
    turns.private_step = step_privately;
    turns.context = &self;
    self.values = calloc(self.count, sizeof *self.values);
    fl_status status = self.values ? fl_noise_new(&self.source, error) : FL_NO_MEMORY(error);
    if (status == FL_OK)
        status = bench_take_turns(graph, setup, &turns, error);
    fl_noise_free(self.source);
    free(self.values);
    return status;
}
#else
#define take_noisy_turns(graph, setup, settings, turns, error)                                               \
    FL_REJECT(error, "--noise needs a build with OpenSSL")
#endif

static fl_status run(const fl_graph *graph, const fl_text *samples, const bench_settings *settings,
                     fl_error *error) {
    const fl_optimizer_settings optimizer = {.name = "sgd", .momentum = settings->momentum};
    const fl_network_settings setup = {.max_batch = settings->batch, .optimizer = &optimizer};
    bench_turns turns = settings->turns;
    shard held = {0};
    fl_status status = make_batches(&held, samples, settings->batch, &turns, error);
    if (status == FL_OK && settings->noise > 0)
        status = take_noisy_turns(graph, setup, settings, turns, error);
    else if (status == FL_OK)
        status = bench_take_turns(graph, setup, &turns, error);
    fl_resident_free(&held.resident);
    free(held.inputs);
    free(held.indices);
    free(held.batches);
    return status;
}

int main(int argc, char **argv) {
    bench_settings settings = {.batch = 10, .turns = BENCH_DEFAULTS};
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
