/* A graph with seeded weights and samples, and networks for it on a chosen CPU path. */
#ifndef FL_TESTS_UNIT_NN_TRIAL_H
#define FL_TESTS_UNIT_NN_TRIAL_H

#include "nn/graph.h"
#include "nn/network.h"
#include "tests/support/check.h"

enum { TRIAL_BATCH = 7, TRIAL_PATHS = 4, TRIAL_OPTIMIZERS = 4 };

/* The reference comes first. */
extern const char *const trial_paths[TRIAL_PATHS];

/* Plain SGD, momentum with decay, Adam, and Adam with clipping. */
extern const fl_optimizer_settings trial_optimizers[TRIAL_OPTIMIZERS];

typedef struct {
    fl_graph *graph;
    size_t size; /* of the weights */
    float *weights, *inputs;
    int32_t labels[TRIAL_BATCH];
} trial;

/* Takes over the graph. */
trial trial_of_graph(fl_graph *graph, uint64_t seed);

/* A small `mnist_cnn` whose sizes are no multiple of any vector. */
trial trial_of_cnn(int pool);
void trial_free(trial *subject);

fl_batch trial_batch(const trial *subject, int64_t size);

/* A network that holds the trial's weights, or NULL if this CPU lacks the path. */
fl_network *trial_network(const trial *subject, const char *path, int threads,
                          const fl_optimizer_settings *optimizer);

/* The network's weights, which the caller frees. */
float *trial_weights(const trial *subject, fl_network *network);

/* The mean loss of the first `size` samples. */
double trial_loss(const trial *subject, fl_network *network, int64_t size);

#endif
