#include "nn/network.h"

#include "nn/device.h"
#include "nn/network_state.h"
#include "nn/samples.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_THREADS = 1024, MAX_BATCH = 1 << 24 };

static bool takes_sessions(const fl_network *network) {
    return network->graph->sample_kind == FL_SAMPLE_SESSION;
}

static int64_t count_classes(const fl_network *network) {
    return fl_shape_size(fl_graph_output(network->graph)->shape);
}

static fl_status prepare_for_sessions(fl_network *network, int64_t max_clicks, fl_error *error) {
    const fl_layer *last = &fl_graph_output(network->graph)->layer;
    if (last->kind != FL_LAYER_SCORES)
        return FL_REJECT(error, "a graph for sessions must end in scores");
    if (max_clicks < 1 || max_clicks > MAX_BATCH)
        return FL_REJECT(error, "the most clicks in a batch must be from 1 to %d, not %" PRId64, MAX_BATCH,
                         max_clicks);
    network->settings.max_batch = max_clicks;
    if (network->settings.trains && last->negatives > 0)
        FL_TRY(fl_sampler_reserve(&network->sampler, last->outputs, last->negatives, error));
    return fl_sessions_reserve(&network->sessions, max_clicks, error);
}

/* Joins the layers' own multipliers and penalties to the optimiser's. Each stays NULL if nothing sets it. */
static fl_status gather_tensor_settings(fl_network *network, const double *given, fl_error *error) {
    const fl_graph *graph = network->graph;
    network->multipliers = calloc(graph->layout.count + 1, sizeof *network->multipliers);
    network->penalties = calloc(graph->layout.count + 1, sizeof *network->penalties);
    if (!network->multipliers || !network->penalties)
        return FL_NO_MEMORY(error);
    for (const fl_node *node = graph->nodes; node < graph->nodes + graph->count; node++) {
        for (size_t t = 0; t < node->tensor_count && !node->layer.borrows; t++) {
            const fl_tensor_settings *own = fl_node_tensor_settings(node, t);
            const size_t i = node->first_tensor + t;
            network->multipliers[i] = (given ? given[i] : 1) * (own && own->rate > 0 ? own->rate : 1);
            if (network->multipliers[i] != 1)
                network->settings.rate_multipliers = network->multipliers;
            if (own && (own->penalty.l1 > 0 || own->penalty.l2 > 0)) {
                network->penalties[i] = own->penalty;
                network->settings.penalties = network->penalties;
            }
        }
    }
    return FL_OK;
}

static fl_status start(fl_network *network, const fl_network_settings *settings, bool clips_examples,
                       fl_error *error) {
    fl_device device;
    FL_TRY(fl_device_choose(settings->device, 0, &device, error));
    network->backend = device.backend;
    if (clips_examples && !device.backend->add_clipped)
        return FL_REJECT(error, "device %s cannot clip gradients example by example; use cpu", device.name);
    if (settings->threads < 1 || settings->threads > MAX_THREADS)
        return FL_REJECT(error, "threads must be from 1 to %d, not %d", MAX_THREADS, settings->threads);
    if (settings->max_batch < 1 || settings->max_batch > MAX_BATCH)
        return FL_REJECT(error, "the batch size must be from 1 to %d, not %" PRId64, MAX_BATCH,
                         settings->max_batch);
    network->settings = (fl_engine_settings){.ordinal = device.ordinal,
                                             .tf32 = settings->tf32,
                                             .deterministic = settings->deterministic,
                                             .cpu_path = settings->cpu_path,
                                             .threads = settings->threads,
                                             .max_batch = settings->max_batch};
    network->max_samples = settings->max_batch;
    if (settings->optimizer) {
        FL_TRY(fl_optimizer_check(settings->optimizer, network->graph->layout.count, &network->rule, error));
        network->optimizer = *settings->optimizer;
        network->optimizer.name = NULL;
        network->optimizer.rate_multipliers = NULL;
        network->optimizer.transform.exempt = NULL;
        FL_TRY(gather_tensor_settings(network, settings->optimizer->rate_multipliers, error));
        network->settings.trains = true;
        network->settings.clips_examples = clips_examples;
        network->settings.anchored = settings->optimizer->transform.pull > 0;
        network->settings.offset = settings->optimizer->transform.offsets;
        network->settings.exempt = settings->optimizer->transform.exempt;
        network->settings.fused =
            settings->optimizer->clip == 0 && !clips_examples && !network->settings.offset;
        network->settings.moments = fl_rule_moments(network->rule);
    }
    network->extents = calloc(network->graph->count, sizeof *network->extents);
    if (!network->extents)
        return FL_NO_MEMORY(error);
    if (network->graph->objective.loss != FL_SOFTMAX_CROSS_ENTROPY) {
        network->wanted = calloc((size_t)(settings->max_batch * count_classes(network)), sizeof(float));
        if (!network->wanted)
            return FL_NO_MEMORY(error);
    }
    if (takes_sessions(network))
        FL_TRY(prepare_for_sessions(network, settings->max_clicks, error));
    if (network->graph->sample_kind == FL_SAMPLE_SCENE)
        FL_TRY(fl_planner_new(network->graph, &network->settings, &network->planner, error));
    return network->backend->create(network->graph, &network->settings, &network->engine, error);
}

fl_status fl_network_make(const fl_graph *graph, const fl_network_settings *settings, bool clips_examples,
                          fl_network **network, fl_error *error) {
    *network = calloc(1, sizeof **network);
    if (!*network)
        return FL_NO_MEMORY(error);
    (*network)->graph = graph;
    (*network)->course = FL_COURSE_START;
    const fl_status status = start(*network, settings, clips_examples, error);
    if (status != FL_OK) {
        fl_network_free(*network);
        *network = NULL;
    }
    return status;
}

fl_status fl_network_new(const fl_graph *graph, const fl_network_settings *settings, fl_network **network,
                         fl_error *error) {
    return fl_network_make(graph, settings, false, network, error);
}

void fl_network_free(fl_network *network) {
    if (!network)
        return;
    if (network->engine)
        network->backend->destroy(network->engine);
    fl_sessions_free(&network->sessions);
    fl_sampler_free(&network->sampler);
    fl_planner_free(network->planner);
    free(network->extents);
    free(network->wanted);
    free(network->multipliers);
    free(network->penalties);
    free(network);
}

const char *fl_network_device(const fl_network *network) {
    return network->backend->describe(network->engine);
}

const char *fl_network_take_warning(fl_network *network) {
    return network->backend->take_warning ? network->backend->take_warning(network->engine) : NULL;
}

fl_status fl_network_set_weights(fl_network *network, const float *weights, fl_error *error) {
    return network->backend->write(network->engine, FL_WEIGHTS, weights, error);
}

fl_status fl_network_get_weights(fl_network *network, float *weights, fl_error *error) {
    return network->backend->read(network->engine, FL_WEIGHTS, weights, error);
}

size_t fl_network_state_size(const fl_network *network) {
    return network->settings.moments ? fl_network_moment_offset(network, network->settings.moments) : 0;
}

fl_status fl_network_set_state(fl_network *network, const void *state, fl_error *error) {
    network->steps = 0;
    network->course = FL_COURSE_START;
    if (state && network->settings.moments)
        memcpy(&network->steps, state, sizeof network->steps);
    for (int i = 0; i < network->settings.moments; i++) {
        const char *values = state ? (const char *)state + fl_network_moment_offset(network, i) : NULL;
        FL_TRY(network->backend->write(network->engine, FL_FIRST_MOMENT + i, values, error));
    }
    return FL_OK;
}

fl_status fl_network_get_state(fl_network *network, void *state, fl_error *error) {
    if (network->settings.moments)
        memcpy(state, &network->steps, sizeof network->steps);
    for (int i = 0; i < network->settings.moments; i++) {
        char *values = (char *)state + fl_network_moment_offset(network, i);
        FL_TRY(network->backend->read(network->engine, FL_FIRST_MOMENT + i, values, error));
    }
    return FL_OK;
}

void fl_network_seed(fl_network *network, fl_random random) {
    network->random = random;
}

fl_status fl_network_set_frequencies(fl_network *network, const uint32_t *counts, fl_error *error) {
    (void)error;
    if (network->sampler.count > 0)
        fl_sampler_set_frequencies(&network->sampler, counts);
    return FL_OK;
}

fl_status fl_network_admit(fl_network *network, fl_batch_pass *pass, fl_error *error) {
    const fl_batch *batch = pass->batch;
    const bool predicting = pass->purpose == FL_TO_PREDICT;
    if (batch->size < 1 || batch->size > network->max_samples)
        return FL_REJECT(error, "a batch must have 1 to %" PRId64 " samples, not %" PRId64,
                         network->max_samples, batch->size);
    if (network->planner)
        return fl_planner_begin(network->planner, pass, error);
    if (batch->resident)
        FL_TRY(fl_resident_check(batch, network->settings.ordinal,
                                 fl_shape_size(network->graph->nodes[0].shape), error));
    pass->extents = network->extents;
    if (!takes_sessions(network)) {
        fl_graph_measure(network->graph, batch->size, network->extents);
        FL_TRY(fl_samples_check_inputs(network->graph, batch, error));
        return predicting ? FL_OK : fl_samples_take_answers(network->graph, pass, network->wanted, error);
    }
    FL_TRY(fl_sessions_check(batch, predicting, network->settings.max_batch, count_classes(network), error));
    fl_sessions_pack(&network->sessions, batch, predicting);
    pass->sessions = &network->sessions;
    fl_graph_measure(network->graph, network->sessions.rows, network->extents);
    return FL_OK;
}

/* A detector's whole forward pass. */
static fl_status run_stages(fl_network *network, fl_batch_pass *pass, fl_error *error) {
    const fl_backend *backend = network->backend;
    fl_anchor_outputs outputs;
    FL_TRY(backend->forward(network->engine, pass, error));
    if (pass->purpose == FL_TO_TRAIN)
        fl_planner_sample_anchors(network->planner, pass, &network->random);
    FL_TRY(backend->read_anchors(network->engine, &outputs, error));
    fl_planner_choose_regions(network->planner, pass, &outputs, &network->random);
    return pass->targets->region_count > 0 ? backend->forward_regions(network->engine, pass, error) : FL_OK;
}

static fl_status classify(fl_network *network, fl_batch_pass *pass, fl_error *error) {
    if (network->planner)
        return FL_REJECT(error, "the model is a detector: it finds boxes, and does not classify");
    FL_TRY(fl_network_admit(network, pass, error));
    return network->backend->forward(network->engine, pass, error);
}

fl_status fl_network_evaluate(fl_network *network, const fl_batch *batch, fl_error *error) {
    return classify(network, &(fl_batch_pass){.purpose = FL_TO_EVALUATE, .batch = batch}, error);
}

fl_update fl_network_next_update(fl_network *network, double learning_rate) {
    const fl_update update =
        fl_optimizer_step(&network->optimizer, network->rule, learning_rate, ++network->steps);
    fl_course_add(&network->course, &update);
    return update;
}

fl_status fl_network_train(fl_network *network, const fl_batch *batch, double learning_rate,
                           fl_error *error) {
    const fl_backend *backend = network->backend;
    if (!network->settings.trains)
        return FL_REJECT(error, "this network was made without an optimiser");
    if (network->settings.clips_examples)
        return FL_REJECT(error, "this network trains only on clipped gradients with noise");
    fl_batch_pass pass = {.purpose = FL_TO_TRAIN, .batch = batch};
    FL_TRY(fl_network_admit(network, &pass, error));
    if (pass.sessions && pass.sessions->query_count == 0)
        return FL_OK;
    pass.loss_weight = fl_network_loss_weight(network, &pass);
    pass.dropout_key = fl_random_next(&network->random);
    if (network->sampler.count > 0) {
        fl_sampler_draw(&network->sampler, &network->random);
        pass.negatives = &network->sampler;
    }
    FL_TRY(network->planner ? run_stages(network, &pass, error)
                            : backend->forward(network->engine, &pass, error));
    const fl_update update = fl_network_next_update(network, learning_rate);
    if (network->settings.fused)
        return backend->backward(network->engine, &update, error);
    FL_TRY(backend->backward(network->engine, NULL, error));
    if (network->optimizer.clip > 0)
        FL_TRY(backend->clip(network->engine, network->optimizer.clip, error));
    return backend->update(network->engine, &update, error);
}

fl_status fl_network_predict(fl_network *network, const fl_batch *batch, float *logits, fl_error *error) {
    return classify(network, &(fl_batch_pass){.purpose = FL_TO_PREDICT, .batch = batch, .logits = logits},
                    error);
}

fl_status fl_network_detect(fl_network *network, const fl_batch *batch, fl_detection *detections,
                            int32_t *counts, fl_error *error) {
    if (!network->planner)
        return FL_REJECT(error, "the model is not a detector");
    fl_batch_pass pass = {.purpose = FL_TO_PREDICT, .batch = batch};
    FL_TRY(fl_network_admit(network, &pass, error));
    FL_TRY(run_stages(network, &pass, error));
    fl_planner_conclude(network->planner, &pass, detections, counts);
    return FL_OK;
}

fl_status fl_network_take_totals(fl_network *network, fl_totals *totals, fl_error *error) {
    return network->backend->take_totals(network->engine, totals, error);
}
