#include "nn/private.h"

#include "nn/graph.h"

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

static fl_status refuse(fl_error *error) {
    return FL_REJECT(error, "no back end of this build clips gradients example by example");
}

fl_status fl_private_network_new(const fl_graph *graph, const fl_network_settings *settings,
                                 fl_network **network, fl_error *error) {
    (void)settings;
    *network = NULL;
    FL_TRY(fl_private_check(graph, error));
    return refuse(error);
}

fl_status fl_private_accumulate(fl_network *network, const fl_batch *batch, double clip, fl_error *error) {
    (void)network, (void)batch, (void)clip;
    return refuse(error);
}

fl_status fl_private_step(fl_network *network, const float *noise, double expected_batch,
                          double learning_rate, fl_error *error) {
    (void)network, (void)noise, (void)expected_batch, (void)learning_rate;
    return refuse(error);
}
