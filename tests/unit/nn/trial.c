#include "trial.h"

#include "base/random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const char *const trial_paths[TRIAL_PATHS] = {"reference", "portable", "avx2", "avx512"};

const fl_optimizer_settings trial_optimizers[TRIAL_OPTIMIZERS] = {
    {.name = "sgd"},
    {.name = "sgd", .momentum = 0.9, .weight_decay = 0.01},
    {.name = "adagrad", .epsilon = 1e-10},
    {.name = "adam", .beta1 = 0.9, .beta2 = 0.999, .epsilon = 1e-8},
    {.name = "adam", .beta1 = 0.9, .beta2 = 0.999, .epsilon = 1e-8, .clip = 0.1},
};

const trial_recommender trial_recommenders[TRIAL_RECOMMENDERS] = {
    {.items = 301, .embedding = 9, .hidden = 35, .layers = 2, .longest = 25},
    {.items = 301,
     .embedding = 19,
     .hidden = 19,
     .layers = 1,
     .negatives = 200,
     .dropout = 0.3,
     .tied = true,
     .longest = 25},
};

trial trial_of_graph(fl_graph *graph, uint64_t seed) {
    const size_t inputs = TRIAL_BATCH * (size_t)fl_shape_size(graph->nodes[0].shape);
    const uint64_t classes = (uint64_t)fl_shape_size(fl_graph_output(graph)->shape);
    trial subject = {.graph = graph, .size = (size_t)graph->layout.size};
    subject.weights = calloc(subject.size, sizeof(float));
    subject.inputs = calloc(inputs, sizeof(float));
    fl_graph_initialise(graph, seed, subject.weights);
    fl_random random = fl_random_stream(seed, "samples", 0, 0);
    for (size_t i = 0; i < inputs; i++)
        subject.inputs[i] = (float)fl_random_normal(&random);
    for (size_t i = 0; i < TRIAL_BATCH; i++)
        subject.labels[i] = (int32_t)fl_random_below(&random, classes);
    return subject;
}

trial trial_of_cnn(int pool) {
    const fl_model_option options[] = {{"channels1", 9}, {"channels2", 13}, {"hidden", 203}, {"pool", pool}};
    const fl_model_spec spec = {"mnist_cnn", 1, 13, 18, 5, options, FL_COUNT(options)};
    fl_graph *graph;
    assert_ok(fl_model_build(&spec, &graph, &test_error));
    return trial_of_graph(graph, 1);
}

trial trial_of_gru4rec(trial_recommender given, uint64_t seed) {
    const fl_model_option options[] = {{"embedding", (double)given.embedding},
                                       {"hidden", (double)given.hidden},
                                       {"layers", (double)given.layers},
                                       {"negatives", (double)given.negatives},
                                       {"dropout", given.dropout},
                                       {"tied", given.tied}};
    const fl_model_spec spec = {"gru4rec", 0, 0, 0, given.items, options, FL_COUNT(options)};
    fl_graph *graph;
    assert_ok(fl_model_build(&spec, &graph, &test_error));
    trial subject = trial_of_graph(graph, seed);
    subject.items = calloc(TRIAL_BATCH * (size_t)given.longest, sizeof(int32_t));
    fl_random random = fl_random_stream(seed, "sessions", 0, 0);
    for (size_t i = 0; i < TRIAL_BATCH; i++) {
        subject.lengths[i] =
            i == 1 ? given.longest : 2 + (int32_t)fl_random_below(&random, (uint64_t)given.longest - 1);
        subject.max_clicks += subject.lengths[i];
    }
    for (int64_t i = 0; i < subject.max_clicks; i++)
        subject.items[i] =
            i % 11 == 10 ? FL_UNKNOWN_ITEM : (int32_t)fl_random_below(&random, (uint64_t)given.items);
    return subject;
}

void trial_free(trial *subject) {
    free(subject->items);
    fl_graph_free(subject->graph);
    free(subject->weights);
    free(subject->inputs);
}

fl_batch trial_batch(const trial *subject, int64_t size) {
    if (subject->items)
        return (fl_batch){.size = size, .lengths = subject->lengths, .items = subject->items};
    return (fl_batch){.size = size, .inputs = subject->inputs, .labels = subject->labels};
}

fl_network *trial_network(const trial *subject, const char *path, int threads,
                          const fl_optimizer_settings *optimizer) {
    const fl_network_settings settings = {.device = "cpu",
                                          .threads = threads,
                                          .max_batch = TRIAL_BATCH,
                                          .optimizer = optimizer,
                                          .max_clicks = subject->max_clicks};
    fl_network *network;
    setenv("FLURRY_CPU", path, 1);
    const fl_status status = fl_network_new(subject->graph, &settings, &network, &test_error);
    unsetenv("FLURRY_CPU");
    if (status == FL_INVALID && strstr(test_error.message, "this CPU cannot run"))
        return NULL;
    assert_ok(status);
    assert_non_null(strstr(fl_network_device(network), path));
    assert_ok(fl_network_set_weights(network, subject->weights, &test_error));
    return network;
}

float *trial_weights(const trial *subject, fl_network *network) {
    float *weights = calloc(subject->size, sizeof *weights);
    assert_ok(fl_network_get_weights(network, weights, &test_error));
    return weights;
}

/* It follows the count of steps in the state. */
float *trial_first_moment(const trial *subject, fl_network *network) {
    float *state = malloc(fl_network_state_size(network));
    assert_ok(fl_network_get_state(network, state, &test_error));
    return memmove(state, (char *)state + sizeof(uint64_t), subject->size * sizeof *state);
}

void trial_unsettle_vectors(const fl_graph *graph, float *weights, fl_random *random) {
    for (size_t t = 0; t < graph->layout.count; t++) {
        const fl_tensor *tensor = &graph->layout.tensors[t];
        for (int64_t i = 0; tensor->rank == 1 && i < tensor->size; i++)
            weights[tensor->offset + i] += (float)fl_random_below(random, 1000) / 2000 - 0.25F;
    }
}

/* A tensor may be nothing but rounding, as is the gradient of a bias before a batch norm. So a little of the
 * whole vector's norm is allowed too. */
bool trial_is_near(const fl_graph *graph, const float *actual, const float *expected) {
    double whole = 0;
    for (int64_t i = 0; i < graph->layout.size; i++)
        whole += (double)expected[i] * expected[i];
    for (size_t t = 0; t < graph->layout.count; t++) {
        const fl_tensor *tensor = &graph->layout.tensors[t];
        double squares = 0, error = 0;
        for (int64_t i = tensor->offset; i < tensor->offset + tensor->size; i++) {
            squares += (double)expected[i] * expected[i];
            error += pow(actual[i] - expected[i], 2);
        }
        if (!(sqrt(error) <= 5e-5 * sqrt(squares) + 1e-6 * sqrt(whole))) {
            print_message("%s is off by %g in %g\n", tensor->name, sqrt(error), sqrt(squares));
            return false;
        }
    }
    return true;
}

void trial_assert_agreement(trial *subject, uint64_t seed, bool (*agree)(const trial *, uint64_t)) {
    enum { DRAWS = 3 };
    fl_random random = fl_random_stream(seed, "other samples", 0, 0);
    for (int draw = 1; !agree(subject, seed); draw++) {
        if (draw == DRAWS)
            fail_msg("seed %d: the paths disagree", (int)seed);
        for (int64_t i = 0; i < TRIAL_BATCH * fl_shape_size(subject->graph->nodes[0].shape); i++)
            subject->inputs[i] = (float)fl_random_normal(&random);
    }
}

void trial_assert_same_weights(const trial *subject, fl_network *one, fl_network *other) {
    float *expected = trial_weights(subject, one), *actual = trial_weights(subject, other);
    assert_memory_equal(actual, expected, subject->size * sizeof(float));
    free(expected);
    free(actual);
}

static fl_totals take_totals(fl_network *network) {
    fl_totals totals;
    assert_ok(fl_network_take_totals(network, &totals, &test_error));
    return totals;
}

double trial_step(const trial *subject, fl_network *network, int64_t size, double rate) {
    const fl_batch batch = trial_batch(subject, size);
    take_totals(network);
    fl_network_seed(network, fl_random_stream(1, "step", 0, 0));
    assert_ok(fl_network_train(network, &batch, rate, &test_error));
    const fl_totals totals = take_totals(network);
    return totals.loss / (double)totals.samples;
}

fl_totals trial_evaluate(const trial *subject, fl_network *network, int64_t size) {
    const fl_batch batch = trial_batch(subject, size);
    int64_t predictions = 0;
    for (int64_t i = 0; i < size; i++)
        predictions += subject->items ? subject->lengths[i] - 1 : 1;
    take_totals(network);
    assert_ok(fl_network_evaluate(network, &batch, &test_error));
    const fl_totals totals = take_totals(network);
    assert_int_equal(totals.samples, predictions);
    return totals;
}

double trial_loss(const trial *subject, fl_network *network, int64_t size) {
    const fl_totals totals = trial_evaluate(subject, network, size);
    return totals.loss / (double)(totals.samples - totals.unknown);
}
