/* One network at a time on the CUDA back end, which is linked in, not loaded. */
#ifndef FL_TESTS_CUDA_TRAINING_H
#define FL_TESTS_CUDA_TRAINING_H

#include "nn/plugin.h"
#include "tests/cuda/double/double.h"
#include "tests/support/check.h"

enum { BATCH = 4, DIGIT = 28 * 28, SIDE = 64, STEPS = 12 };

extern const float blank[BATCH * 3 * SIDE * SIDE];
extern const int32_t labels[BATCH];
extern const fl_model_spec lenet, wide_gru, detector;
extern const fl_optimizer_settings sgd;

extern fl_graph *graph;
extern fl_network *network;
extern fl_double_counts before;

#define SPENT(name) (fl_double_count().name - before.name)

/* The first takes a `graph` that has been built. Both set `before`. */
void start_graph(int64_t max_batch, bool tf32, fl_optimizer_settings optimizer);
void start(fl_model_spec spec, fl_optimizer_settings optimizer);

/* Each step has another rate, as under a schedule. */
void train(const fl_batch *batches, int count, int steps);

/* Checks the totals, and frees the network and its graph. */
void finish(int64_t samples);

#endif
