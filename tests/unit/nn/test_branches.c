/* Image classifiers with branches, normalisation, borrowed tensors and frozen ones. */
#include "trial.h"

#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    fl_graph *graph;
    fl_random random;
} builder;

static int64_t draw(builder *self, int64_t least, int64_t most) {
    return least + (int64_t)fl_random_below(&self->random, (uint64_t)(most - least + 1));
}

static size_t join(builder *self, fl_layer layer, size_t one, size_t other) {
    char name[32], inputs[2][FL_MAX_NODE_NAME + 1];
    fl_format(name, sizeof name, "n%zu", self->graph->count);
    fl_format(inputs[0], sizeof inputs[0], "%s", self->graph->nodes[one].name);
    fl_format(inputs[1], sizeof inputs[1], "%s", self->graph->nodes[other].name);
    const size_t count = layer.kind == FL_LAYER_ADD || layer.kind == FL_LAYER_UPSAMPLE_ADD ? 2 : 1;
    assert_ok(
        fl_graph_add(self->graph, name, layer, (const char *[]){inputs[0], inputs[1]}, count, &test_error));
    return self->graph->count - 1;
}

static size_t add(builder *self, fl_layer layer, size_t input) {
    return join(self, layer, input, 0);
}

static size_t maybe_relu(builder *self, size_t input) {
    return draw(self, 0, 2) ? add(self, (fl_layer){.kind = FL_LAYER_RELU}, input) : input;
}

static size_t maybe_norm(builder *self, size_t input) {
    const int64_t choice = draw(self, 0, 3);
    int64_t groups = draw(self, 1, 6);
    while (self->graph->nodes[input].shape.channels % groups != 0)
        groups--;
    if (choice < 2)
        return choice ? add(self, (fl_layer){.kind = FL_LAYER_GROUP_NORM, .groups = groups}, input) : input;
    const size_t node = add(self, (fl_layer){.kind = FL_LAYER_BATCH_NORM}, input);
    for (size_t i = 0; choice == 3 && i < self->graph->nodes[node].tensor_count; i++)
        fl_graph_freeze(self->graph, self->graph->nodes[node].first_tensor + i);
    return node;
}

static fl_layer draw_convolution(builder *self, int64_t outputs, int64_t stride) {
    const int64_t kernel = draw(self, 0, 2) ? 3 : 1;
    return (fl_layer){.kind = FL_LAYER_CONVOLUTION,
                      .outputs = outputs,
                      .window = {kernel, stride, kernel / 2},
                      .unbiased = draw(self, 0, 1)};
}

/* A residual block, whose branch may use one convolution twice, or be smaller than its shortcut. */
static size_t add_block(builder *self, size_t input) {
    const int64_t channels = self->graph->nodes[input].shape.channels, choice = draw(self, 0, 3);
    fl_layer convolution = draw_convolution(self, channels, choice == 0 ? 2 : 1);
    const size_t lender = add(self, convolution, input);
    size_t branch = maybe_norm(self, lender);
    if (choice == 0)
        return maybe_relu(self, join(self, (fl_layer){.kind = FL_LAYER_UPSAMPLE_ADD}, input, branch));
    convolution.borrows = lender;
    if (choice == 1)
        branch = add(self, convolution, maybe_relu(self, branch));
    if (choice == 2 && draw(self, 0, 1))
        branch = add(self, (fl_layer){.kind = FL_LAYER_DROPOUT, .fraction = 0.3}, branch);
    return maybe_relu(self, join(self, (fl_layer){.kind = FL_LAYER_ADD}, branch, input));
}

/* Norms start with weights of 1 and biases of 0, which would hide their mistakes. */
static trial random_trial(uint64_t seed) {
    builder self = {.random = fl_random_stream(seed, "branches", 0, 0)};
    fl_shape shape = {.channels = draw(&self, 1, 4)};
    shape.height = draw(&self, 7, seed % 8 ? 11 : 24);
    shape.width = draw(&self, 7, seed % 8 ? 11 : 24);
    assert_ok(fl_graph_new(shape, &self.graph, &test_error));
    size_t last = draw(&self, 0, 3) ? 0 : add_block(&self, 0);
    const int64_t channels = draw(&self, 2, seed % 4 ? 20 : 36);
    last = maybe_relu(&self, maybe_norm(&self, add(&self, draw_convolution(&self, channels, 1), last)));
    if (seed % 2)
        last = add(&self, (fl_layer){.kind = FL_LAYER_MAX_POOL, .window = {3, 2, 1}}, last);
    for (int64_t blocks = draw(&self, 1, 2); blocks > 0; blocks--)
        last = add_block(&self, last);
    const fl_layer linear = {.kind = FL_LAYER_LINEAR, .outputs = draw(&self, 2, 20)};
    if (seed % 3) {
        const size_t one = add(&self, linear, last);
        join(&self, (fl_layer){.kind = FL_LAYER_ADD}, one, maybe_relu(&self, add(&self, linear, last)));
    }
    const size_t stem = seed % 5 ? 0 : self.graph->layout.count / 2;
    for (size_t i = 0; i + 1 < self.graph->layout.count; i++)
        if (i < stem || draw(&self, 0, 7) == 0)
            fl_graph_freeze(self.graph, i);
    const trial subject = trial_of_graph(self.graph, seed);
    trial_unsettle_vectors(self.graph, subject.weights, &self.random);
    return subject;
}

static void assert_same_loss(double actual, double expected, uint64_t seed) {
    if (!(fabs(actual - expected) < 1e-5 * expected))
        fail_msg("seed %d: a loss is %.9g, not %.9g", (int)seed, actual, expected);
}

/* At a rate of zero, the momentum sums the gradients of all steps, and only statistics move. */
static bool paths_agree(const trial *subject, uint64_t seed) {
    static const int64_t sizes[] = {4, 1, 2};
    bool agree = true;
    const fl_optimizer_settings optimizer = {.name = "sgd", .momentum = 1, .clip = seed % 4 < 2 ? 0 : 0.1};
    fl_network *reference = trial_network(subject, trial_paths[0], 1, &optimizer);
    double losses[FL_COUNT(sizes)];
    for (size_t i = 0; i < FL_COUNT(sizes); i++)
        losses[i] = trial_step(subject, reference, sizes[i], 0);
    const double loss = trial_loss(subject, reference, 2);
    float *gradient = trial_first_moment(subject, reference), *weights = trial_weights(subject, reference);
    for (size_t path = 1; path < TRIAL_PATHS; path++) {
        const int threads = 1 + (int)((seed / 8 + path) % 3);
        fl_network *network = trial_network(subject, trial_paths[path], threads, &optimizer);
        if (!network)
            continue;
        for (size_t i = 0; i < FL_COUNT(sizes); i++)
            assert_same_loss(trial_step(subject, network, sizes[i], 0), losses[i], seed);
        assert_same_loss(trial_loss(subject, network, 2), loss, seed);
        float *found = trial_first_moment(subject, network), *moved = trial_weights(subject, network);
        agree &= trial_is_near(subject->graph, found, gradient);
        agree &= trial_is_near(subject->graph, moved, weights);
        fl_network_free(network);

        network = trial_network(subject, trial_paths[path], threads, NULL);
        assert_ok(fl_network_set_weights(network, weights, &test_error));
        assert_same_loss(trial_loss(subject, network, 2), loss, seed);
        fl_network_free(network);
        free(found);
        free(moved);
    }
    free(gradient);
    free(weights);
    fl_network_free(reference);
    return agree;
}

TEST(fast_paths_match_the_reference_on_random_branched_graphs) {
    for (uint64_t seed = 0; seed < 48; seed++) {
        trial subject = random_trial(seed);
        trial_assert_agreement(&subject, seed, paths_agree);
        trial_free(&subject);
    }
}

/* No ReLU or pool may hide it, or a ruined model would look sound. Every window grid starts at this pixel. */
TEST(a_nan_reaches_the_loss) {
    for (uint64_t i = 0; i < 8 * TRIAL_PATHS; i++) {
        trial subject = random_trial(i / TRIAL_PATHS);
        subject.inputs[0] = NAN;
        fl_network *network = trial_network(&subject, trial_paths[i % TRIAL_PATHS], 1, NULL);
        assert_true(!network || isnan(trial_loss(&subject, network, 1)));
        fl_network_free(network);
        trial_free(&subject);
    }
}

static bool differs(const float *one, const float *other, const fl_tensor *tensor) {
    return memcmp(one + tensor->offset, other + tensor->offset, (size_t)tensor->size * sizeof(float)) != 0;
}

static bool holds_zeros(const float *values, const fl_tensor *tensor) {
    for (int64_t i = tensor->offset; i < tensor->offset + tensor->size; i++)
        if (values[i] != 0)
            return false;
    return true;
}

/* Bit i of `frozen` freezes tensor i. The others must get the gradient that they had before. */
static void check_freezing(trial subject, unsigned frozen, const char *path, double clip) {
    const fl_layout *layout = &subject.graph->layout;
    const fl_optimizer_settings plain = {.name = "sgd", .momentum = 0.9};
    const fl_optimizer_settings decaying = {
        .name = "sgd", .momentum = 0.9, .weight_decay = 0.1, .clip = clip};
    fl_network *network = trial_network(&subject, path, 2, &plain);
    if (!network) {
        trial_free(&subject);
        return;
    }
    const double loss = trial_step(&subject, network, 3, 0);
    float *expected = trial_first_moment(&subject, network);
    fl_network_free(network);
    for (size_t i = 0; i < layout->count; i++) {
        if (frozen >> i & 1) {
            fl_graph_freeze(subject.graph, i);
            memset(expected + layout->tensors[i].offset, 0, (size_t)layout->tensors[i].size * sizeof(float));
        }
    }
    network = trial_network(&subject, path, 2, &plain);
    assert_true(trial_step(&subject, network, 3, 0) == loss);
    float *gradient = trial_first_moment(&subject, network);
    assert_true(trial_is_near(subject.graph, gradient, expected));
    fl_network_free(network);

    network = trial_network(&subject, path, 2, &decaying);
    trial_step(&subject, network, 3, 0.1);
    trial_step(&subject, network, 2, 0.1);
    float *weights = trial_weights(&subject, network), *moment = trial_first_moment(&subject, network);
    for (const fl_tensor *tensor = layout->tensors; tensor < layout->tensors + layout->count; tensor++) {
        if (tensor->kind != FL_TENSOR_STATISTIC)
            assert_int_equal(differs(weights, subject.weights, tensor), tensor->kind == FL_TENSOR_PARAMETER);
        assert_int_equal(holds_zeros(moment, tensor), tensor->kind != FL_TENSOR_PARAMETER);
    }
    fl_network_free(network);
    free(expected);
    free(gradient);
    free(weights);
    free(moment);
    trial_free(&subject);
}

TEST(frozen_tensors_never_change_and_the_others_train_as_before) {
    static const unsigned masks[] = {0x1, 0x3, 0x1F, 0x3C, 0x255, 0x5AA, 0x3FF, ~0U};
    for (size_t i = 0; i < FL_COUNT(masks) * TRIAL_PATHS; i++) {
        const unsigned mask = masks[i / TRIAL_PATHS];
        const char *path = trial_paths[i % TRIAL_PATHS];
        const double clip = (i + i / TRIAL_PATHS) % 2 ? 0.1 : 0;
        check_freezing(trial_of_cnn(2), mask, path, clip);
        check_freezing(trial_of_cnn(3), mask, path, clip);
        for (size_t r = 0; r < TRIAL_RECOMMENDERS; r++)
            check_freezing(trial_of_gru4rec(trial_recommenders[r], 1), mask, path, clip);
    }
    for (uint64_t seed = 1; seed < 4 * TRIAL_PATHS; seed++)
        check_freezing(random_trial(seed), 0x1, trial_paths[seed % TRIAL_PATHS], seed % 3 ? 0 : 0.1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fast_paths_match_the_reference_on_random_branched_graphs),
        cmocka_unit_test(a_nan_reaches_the_loss),
        cmocka_unit_test(frozen_tensors_never_change_and_the_others_train_as_before),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
