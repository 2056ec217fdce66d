/* A plug-in whose three GPUs are the CPU back end, so it needs no CUDA toolkit. It says on stderr what it is
 * asked for, and has the fault that PRETEND_FAULT names. */
#include "nn/plugin.h"

#include <math.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { GPUS = 3, MOST_INPUTS = 64 * 28 * 28 };

static bool has_fault(const char *name) {
    const char *fault = getenv("PRETEND_FAULT");
    return fault && strcmp(fault, name) == 0;
}

static fl_status create(const fl_graph *graph, const fl_engine_settings *settings, fl_engine **engine,
                        fl_error *error) {
    fprintf(stderr, "pretend: engine on %d, tf32 %d, deterministic %d\n", settings->ordinal, settings->tf32,
            settings->deterministic);
    if (graph->sample_kind == FL_SAMPLE_SESSION && has_fault("crash"))
        raise(SIGKILL);
    if (graph->sample_kind == FL_SAMPLE_SESSION && has_fault("error"))
        return FL_FAIL(error, "a pretended error");
    return fl_cpu_backend.create(graph, settings, engine, error);
}

static const char *describe(const fl_engine *engine) {
    (void)engine;
    return "cuda (Pretend 9000)";
}

static fl_status forward(fl_engine *engine, const fl_batch_pass *pass, fl_error *error) {
    static _Thread_local float inputs[MOST_INPUTS];
    static _Thread_local fl_batch batch;
    static _Thread_local fl_batch_pass gathered;
    const fl_resident *resident = pass->batch->resident;
    if (!resident)
        return fl_cpu_backend.forward(engine, pass, error);
    batch = *pass->batch;
    const int64_t size = resident->image_size;
    if (batch.inputs || batch.size * size > MOST_INPUTS)
        return FL_FAIL(error, "the batch was gathered on the host too, or is too large");
    for (int64_t i = 0; i < batch.size * size; i++) {
        const uint8_t pixel = resident->pixels[batch.indices[i / size] * size + i % size];
        inputs[i] = (float)pixel / 255.0F;
    }
    batch.inputs = inputs;
    gathered = *pass;
    gathered.batch = &batch;
    return fl_cpu_backend.forward(engine, &gathered, error);
}

static fl_status backward(fl_engine *engine, const fl_update *update, fl_error *error) {
    if (!update || !has_fault("gradient"))
        return fl_cpu_backend.backward(engine, update, error);
    fl_update wrong = *update;
    wrong.rate *= 1.01F;
    return fl_cpu_backend.backward(engine, &wrong, error);
}

static fl_status read_plane(fl_engine *engine, fl_plane plane, void *values, fl_error *error) {
    static atomic_int reads;
    FL_TRY(fl_cpu_backend.read(engine, plane, values, error));
    float first;
    memcpy(&first, values, sizeof first);
    if (has_fault("nan"))
        first = NAN;
    if (has_fault("unrepeatable") && reads++ % 2)
        first = nextafterf(first, 1);
    memcpy(values, &first, sizeof first);
    return FL_OK;
}

static fl_backend backend;

__attribute__((constructor)) static void load(void) {
    fprintf(stderr, "pretend: loaded\n");
    backend = fl_cpu_backend;
    backend.create = create;
    backend.describe = describe;
    backend.forward = forward;
    backend.backward = backward;
    backend.read = read_plane;
}

static fl_status count_gpus(int *count, fl_error *error) {
    (void)error;
    *count = GPUS;
    return FL_OK;
}

static fl_status examine(int ordinal, fl_gpu *gpu, fl_error *error) {
    if (has_fault("all_busy") || (has_fault("first_busy") && ordinal == 0))
        return FL_FAIL(error, "it is busy");
    *gpu = (fl_gpu){"Pretend 9000", 8, 6, (size_t)3 << 29, (size_t)2 << 30};
    return FL_OK;
}

static const uint8_t *keep(int ordinal, const uint8_t *bytes, size_t size) {
    uint8_t *kept = has_fault("full") ? NULL : malloc(size);
    if (!kept)
        return NULL;
    fprintf(stderr, "pretend: %zu bytes kept on %d\n", size, ordinal);
    return memcpy(kept, bytes, size);
}

static void drop(int ordinal, const uint8_t *kept) {
    fprintf(stderr, "pretend: dropped from %d\n", ordinal);
    free((void *)kept);
}

const fl_plugin fl_cuda_plugin = {FL_BACKEND_VERSION, count_gpus, examine, keep, drop, &backend};
