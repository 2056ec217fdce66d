#include "nn/network.h"

#include "base/text.h"
#include "nn/backend.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_THREADS = 1024, MAX_BATCH = 1 << 24 };

struct fl_network {
    const fl_graph *graph;
    const fl_backend *backend;
    fl_engine *engine;
    fl_engine_settings settings;
    fl_optimizer_settings optimizer; /* without its name, which was only borrowed */
    fl_rule rule;
    uint64_t steps;
};

static fl_status find_backend(const char *device, const fl_backend **backend, fl_error *error) {
    int64_t ordinal;
    if (strcmp(device, "cuda") == 0 ||
        (fl_starts_with(device, "cuda:") && fl_parse_integer(device + 5, &ordinal) && ordinal >= 0))
        return FL_REJECT(error, "device %s: this build has no CUDA back end; use cpu or auto", device);
    if (strcmp(device, "cpu") != 0 && strcmp(device, "auto") != 0)
        return FL_REJECT(error, "unknown device \"%s\"; there are auto, cpu, cuda and cuda:N", device);
    *backend = &fl_cpu_backend;
    return FL_OK;
}

static fl_status start(fl_network *network, const fl_network_settings *settings, fl_error *error) {
    FL_TRY(find_backend(settings->device, &network->backend, error));
    if (network->backend->version != FL_BACKEND_VERSION)
        return FL_FAIL(error, "the back end has version %d, not %d", network->backend->version,
                       FL_BACKEND_VERSION);
    if (settings->threads < 1 || settings->threads > MAX_THREADS)
        return FL_REJECT(error, "threads must be from 1 to %d, not %d", MAX_THREADS, settings->threads);
    if (settings->max_batch < 1 || settings->max_batch > MAX_BATCH)
        return FL_REJECT(error, "the batch size must be from 1 to %d, not %" PRId64, MAX_BATCH,
                         settings->max_batch);
    network->settings = (fl_engine_settings){.threads = settings->threads, .max_batch = settings->max_batch};
    if (settings->optimizer) {
        FL_TRY(fl_optimizer_check(settings->optimizer, &network->rule, error));
        network->optimizer = *settings->optimizer;
        network->optimizer.name = NULL;
        network->settings.trains = true;
        network->settings.fused = settings->optimizer->clip == 0;
        network->settings.moments = fl_rule_moments(network->rule);
    }
    return network->backend->create(network->graph, &network->settings, &network->engine, error);
}

fl_status fl_network_new(const fl_graph *graph, const fl_network_settings *settings, fl_network **network,
                         fl_error *error) {
    *network = calloc(1, sizeof **network);
    if (!*network)
        return FL_NO_MEMORY(error);
    (*network)->graph = graph;
    const fl_status status = start(*network, settings, error);
    if (status != FL_OK) {
        fl_network_free(*network);
        *network = NULL;
    }
    return status;
}

void fl_network_free(fl_network *network) {
    if (network && network->engine)
        network->backend->destroy(network->engine);
    free(network);
}

const char *fl_network_device(const fl_network *network) {
    return network->backend->describe(network->engine);
}

fl_status fl_network_set_weights(fl_network *network, const float *weights, fl_error *error) {
    return network->backend->write(network->engine, FL_WEIGHTS, weights, error);
}

fl_status fl_network_get_weights(fl_network *network, float *weights, fl_error *error) {
    return network->backend->read(network->engine, FL_WEIGHTS, weights, error);
}

/* The state is the count of steps, then each moment in the graph's layout. Without moments it is empty. */
static size_t moment_offset(const fl_network *network, int moment) {
    return sizeof network->steps + (size_t)moment * (size_t)network->graph->layout.size * sizeof(float);
}

size_t fl_network_state_size(const fl_network *network) {
    return network->settings.moments ? moment_offset(network, network->settings.moments) : 0;
}

fl_status fl_network_set_state(fl_network *network, const void *state, fl_error *error) {
    network->steps = 0;
    if (state && network->settings.moments)
        memcpy(&network->steps, state, sizeof network->steps);
    for (int i = 0; i < network->settings.moments; i++) {
        const char *values = state ? (const char *)state + moment_offset(network, i) : NULL;
        FL_TRY(network->backend->write(network->engine, FL_FIRST_MOMENT + i, values, error));
    }
    return FL_OK;
}

fl_status fl_network_get_state(fl_network *network, void *state, fl_error *error) {
    if (network->settings.moments)
        memcpy(state, &network->steps, sizeof network->steps);
    for (int i = 0; i < network->settings.moments; i++) {
        char *values = (char *)state + moment_offset(network, i);
        FL_TRY(network->backend->read(network->engine, FL_FIRST_MOMENT + i, values, error));
    }
    return FL_OK;
}

static fl_status check_size(const fl_network *network, const fl_batch *batch, fl_error *error) {
    if (batch->size < 1 || batch->size > network->settings.max_batch)
        return FL_REJECT(error, "a batch must have 1 to %" PRId64 " samples, not %" PRId64,
                         network->settings.max_batch, batch->size);
    return FL_OK;
}

fl_status fl_network_evaluate(fl_network *network, const fl_batch *batch, fl_error *error) {
    FL_TRY(check_size(network, batch, error));
    if (!batch->labels)
        return FL_REJECT(error, "the batch has no labels");
    const int64_t classes = fl_shape_size(fl_graph_output(network->graph)->shape);
    for (int64_t i = 0; i < batch->size; i++)
        if (batch->labels[i] < 0 || batch->labels[i] >= classes)
            return FL_REJECT(error, "label %" PRId32 " is outside the model's classes, 0 to %" PRId64,
                             batch->labels[i], classes - 1);
    return network->backend->forward(network->engine, batch, error);
}

fl_status fl_network_train(fl_network *network, const fl_batch *batch, double learning_rate,
                           fl_error *error) {
    const fl_backend *backend = network->backend;
    if (!network->settings.trains)
        return FL_REJECT(error, "this network was made without an optimiser");
    FL_TRY(fl_network_evaluate(network, batch, error));
    const fl_update update =
        fl_optimizer_step(&network->optimizer, network->rule, learning_rate, ++network->steps);
    if (network->settings.fused)
        return backend->backward(network->engine, &update, error);
    FL_TRY(backend->backward(network->engine, NULL, error));
    FL_TRY(backend->clip(network->engine, network->optimizer.clip, error));
    return backend->update(network->engine, &update, error);
}

fl_status fl_network_predict(fl_network *network, const fl_batch *batch, float *logits, fl_error *error) {
    FL_TRY(check_size(network, batch, error));
    const fl_batch unlabelled = {.size = batch->size, .inputs = batch->inputs};
    FL_TRY(network->backend->forward(network->engine, &unlabelled, error));
    return network->backend->read_logits(network->engine, logits, error);
}

fl_status fl_network_take_totals(fl_network *network, fl_totals *totals, fl_error *error) {
    return network->backend->take_totals(network->engine, totals, error);
}
