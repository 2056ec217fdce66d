#include "nn/private.h"

#include "nn/network_state.h"

#include <math.h>

fl_status fl_private_check(const fl_graph *graph, fl_error *error) {
    if (graph->sample_kind == FL_SAMPLE_SCENE)
        return FL_REJECT(error, "a detector's loss is divided among the anchors and regions of a whole "
                                "batch, so one picture changes the others' gradients");
    for (const fl_node *node = graph->nodes; node < graph->nodes + graph->count; node++) {
        if (node->layer.kind == FL_LAYER_BATCH_NORM)
            return FL_REJECT(error,
                             "%s is a batch norm, which mixes a batch's examples and keeps statistics of "
                             "them without noise; use group norm",
                             node->name);
        if (node->layer.kind == FL_LAYER_SCORES && node->layer.negatives > 0)
            return FL_REJECT(error,
                             "%s is a sampled softmax, whose negatives follow the shard's own clicks; set "
                             "negatives to 0",
                             node->name);
    }
    return FL_OK;
}

fl_status fl_private_network_new(const fl_graph *graph, const fl_network_settings *settings,
                                 fl_network **network, fl_error *error) {
    *network = NULL;
    FL_TRY(fl_private_check(graph, error));
    return fl_network_make(graph, settings, true, network, error);
}

static fl_status check_call(const fl_network *network, const char *name, double value, fl_error *error) {
    if (!network->settings.clips_examples)
        return FL_REJECT(error, "this network was not made to train on clipped gradients");
    return value > 0 && isfinite(value) ? FL_OK : FL_REJECT(error, "%s must be above 0, not %g", name, value);
}

static fl_status add_clipped(fl_network *network, const fl_batch *batch, double clip, fl_error *error) {
    fl_batch_pass pass = {.purpose = FL_TO_TRAIN, .batch = batch};
    FL_TRY(fl_network_admit(network, &pass, error));
    pass.dropout_key = fl_random_next(&network->random);
    if (pass.sessions && pass.sessions->query_count == 0)
        return FL_OK;
    pass.loss_weight = fl_network_loss_weight(network, &pass);
    return network->backend->add_clipped(network->engine, &pass, clip, error);
}

fl_status fl_private_accumulate(fl_network *network, const fl_batch *batch, double clip, fl_error *error) {
    FL_TRY(check_call(network, "the clip", clip, error));
    if (network->graph->sample_kind != FL_SAMPLE_SESSION)
        return add_clipped(network, batch, clip, error);
    const int64_t items = fl_graph_output(network->graph)->layer.outputs;
    FL_TRY(fl_sessions_check(batch, false, network->settings.max_batch, items, error));
    for (int64_t i = 0, clicks = 0; i < batch->size; clicks += batch->lengths[i++]) {
        const fl_batch session = {.size = 1, .lengths = batch->lengths + i, .items = batch->items + clicks};
        FL_TRY(add_clipped(network, &session, clip, error));
    }
    return FL_OK;
}

fl_status fl_private_step(fl_network *network, const float *noise, double expected_batch,
                          double learning_rate, fl_error *error) {
    const fl_backend *backend = network->backend;
    FL_TRY(check_call(network, "the expected batch", expected_batch, error));
    FL_TRY(backend->release_sum(network->engine, noise, expected_batch, error));
    if (network->optimizer.clip > 0)
        FL_TRY(backend->clip(network->engine, network->optimizer.clip, error));
    const fl_update update = fl_network_next_update(network, learning_rate);
    return backend->update(network->engine, &update, error);
}
