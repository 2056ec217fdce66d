/* A graph with seeded weights and samples, and networks for it on a chosen CPU path. */
#ifndef FL_TESTS_UNIT_NN_TRIAL_H
#define FL_TESTS_UNIT_NN_TRIAL_H

#include "nn/graph.h"
#include "nn/network.h"
#include "tests/support/check.h"

enum { TRIAL_BATCH = 7, TRIAL_PATHS = 4, TRIAL_OPTIMIZERS = 5 };

/* The reference comes first. */
extern const char *const trial_paths[TRIAL_PATHS];

/* Plain SGD, momentum with decay, Adagrad, Adam, and Adam with clipping. */
extern const fl_optimizer_settings trial_optimizers[TRIAL_OPTIMIZERS];

typedef struct {
    fl_graph *graph;
    size_t size; /* of the weights */
    float *weights, *inputs;
    int32_t labels[TRIAL_BATCH];
    int32_t lengths[TRIAL_BATCH], *items; /* sessions */
    int64_t max_clicks;
} trial;

/* Takes over the graph. */
trial trial_of_graph(fl_graph *graph, uint64_t seed);

/* A small `mnist_cnn` whose sizes are no multiple of any vector. */
trial trial_of_cnn(int pool);

/* A `gru4rec`. Its sessions have 2 to `longest` clicks, the second has that many, and some are unknown. */
typedef struct {
    int64_t items, embedding, hidden, layers, negatives;
    double dropout;
    bool tied;
    int32_t longest;
} trial_recommender;

trial trial_of_gru4rec(trial_recommender given, uint64_t seed);

/* Between them they take every branch of training: full and untied, or sampled and tied, with dropout. */
enum { TRIAL_RECOMMENDERS = 2 };
extern const trial_recommender trial_recommenders[TRIAL_RECOMMENDERS];

void trial_free(trial *subject);

fl_batch trial_batch(const trial *subject, int64_t size);

/* A network that holds the trial's weights, or NULL if this CPU lacks the path. */
fl_network *trial_network(const trial *subject, const char *path, int threads,
                          const fl_optimizer_settings *optimizer);

/* The network's weights, which the caller frees. */
float *trial_weights(const trial *subject, fl_network *network);

/* The optimiser's first moment, which the caller frees. */
float *trial_first_moment(const trial *subject, fl_network *network);

/* Moves each value of the one-dimensional tensors by up to a quarter. */
void trial_unsettle_vectors(const fl_graph *graph, float *weights, fl_random *random);

/* Compares two vectors of the graph's layout, tensor by tensor, allowing for rounding. Prints what differs.
 */
bool trial_is_near(const fl_graph *graph, const float *actual, const float *expected);

/* Rounding now and then puts a value on the other side of a ReLU's kink, and two paths' gradients then
 * differ. So a comparison that fails is repeated on other inputs, where a real mistake would show again. */
void trial_assert_agreement(trial *subject, uint64_t seed,
                            bool (*agree)(const trial *subject, uint64_t seed));

void trial_assert_same_weights(const trial *subject, fl_network *one, fl_network *other);

/* Takes a step on the first `size` samples, always with the same masks and negatives. Returns the mean loss.
 */
double trial_step(const trial *subject, fl_network *network, int64_t size, double rate);

/* The totals and the mean loss of the first `size` samples. */
fl_totals trial_evaluate(const trial *subject, fl_network *network, int64_t size);
double trial_loss(const trial *subject, fl_network *network, int64_t size);

#endif
