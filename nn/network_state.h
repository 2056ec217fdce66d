/* The inside of a network, which network.c shares with private.c. */
#ifndef FL_NN_NETWORK_STATE_H
#define FL_NN_NETWORK_STATE_H

#include "nn/backend.h"
#include "nn/detection/planner.h"

struct fl_network {
    const fl_graph *graph;
    const fl_backend *backend;
    fl_engine *engine;
    fl_engine_settings settings;
    fl_optimizer_settings optimizer; /* without its pointers, which were only borrowed */
    fl_rule rule;
    uint64_t steps;
    fl_course course; /* since the state was set */
    fl_random random;
    int64_t max_samples;
    fl_extent *extents;    /* by node */
    float *wanted;         /* max_samples x outputs, if the loss takes targets */
    double *multipliers;   /* by tensor */
    fl_penalty *penalties; /* likewise */
    fl_sessions sessions;
    fl_sampler sampler;  /* its count is 0 if nothing is drawn */
    fl_planner *planner; /* a detector's, which keeps its own extents */
};

/* As fl_network_new, with the choice of how it trains. */
fl_status fl_network_make(const fl_graph *graph, const fl_network_settings *settings, bool clips_examples,
                          fl_network **network, fl_error *error);

/* The state is the count of steps, then each moment in the graph's layout. Without moments it is empty. */
static inline size_t fl_network_moment_offset(const fl_network *network, int moment) {
    return sizeof network->steps + (size_t)moment * (size_t)network->graph->layout.size * sizeof(float);
}

/* Counts a step, and gives its constants. */
fl_update fl_network_next_update(fl_network *network, double learning_rate);

/* Checks the pass's batch, and packs it if it holds sessions. */
fl_status fl_network_admit(fl_network *network, fl_batch_pass *pass, fl_error *error);

/* For a pass that has been admitted. */
static inline float fl_network_loss_weight(const fl_network *network, const fl_batch_pass *pass) {
    const bool by_target = pass->sessions && !network->graph->objective.sums_steps;
    return 1 / (float)(by_target ? pass->sessions->query_count : pass->batch->size);
}

#endif
