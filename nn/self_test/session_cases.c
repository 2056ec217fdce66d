/* Embeddings, GRUs and item scores. Few items are popular, so that a step uses some rows many times and most
 * not at all. */
#include "nn/self_test/notation.h"

/* clang-format off */
#define GRU4REC(items, ...) .model = "gru4rec", .classes = (items), OPTIONS(__VA_ARGS__), LIMITS(5e-5, 1e-2)
#define UNTIED {"embedding", 9}, {"hidden", 21}
#define TIED {"embedding", 19}, {"hidden", 19}, {"tied", 1}

static const fl_test_case cases[] = {
    {"gru/ragged", GRU4REC(53, UNTIED), SGD, TRAIN(7, 2, 0.5), .longest = 9},
    {"gru/one_click", GRU4REC(53, UNTIED), SGD, TRAIN(7, 2, 0.5), .longest = 2},
    {"gru/long", GRU4REC(53, UNTIED), SGD, TRAIN(2, 2, 0.5), .longest = 120},
    {"gru/wide", GRU4REC(53, {"embedding", 40}, {"hidden", 300}), SGD, TRAIN(3, 2, 0.1), .longest = 5},
    {"gru/wide_varying", GRU4REC(53, {"embedding", 7}, {"hidden", 129}, {"layers", 2}), ADAGRAD, TRAIN(5, 4, 0.02), .longest = 6, .varies = true},
    {"gru/many_sessions", GRU4REC(53, {"embedding", 7}, {"hidden", 128}), SGD, TRAIN(140, 1, 0.5), .longest = 3},
    {"gru/wide_stacked", GRU4REC(53, {"embedding", 9}, {"hidden", 131}, {"layers", 2}), SGD, TRAIN(5, 4, 0.1), .longest = 7, .varies = true},
    {"gru/stacked", GRU4REC(53, UNTIED, {"layers", 3}, {"dropout", 0.3}), MOMENTUM, TRAIN(7, 3, 0.3), .longest = 9},
    {"gru/even", GRU4REC(53, TIED, {"dropout", 0.2}), ADAM, TRAIN(5, 8, 0.02), .longest = 4, .even = true},
    {"gru/varying", GRU4REC(53, UNTIED), ADAGRAD, TRAIN(9, 12, 0.05), .longest = 12, .varies = true},
    {"gru/restarted", GRU4REC(53, UNTIED, {"negatives", 11}), ADAM, TRAIN(5, 6, 0.02), .longest = 6, .restarts = true},
    {"gru/migrated", GRU4REC(53, UNTIED, {"layers", 2}), ADAM, TRAIN(5, 6, 0.02), .longest = 6, .migrates = true},
    {"scores/unused_rows", GRU4REC(301, UNTIED), MOMENTUM, DECAY, TRAIN(7, 4, 0.2), .longest = 6},
    {"scores/unknown_items", GRU4REC(53, UNTIED), SGD, TRAIN(9, 3, 0.5), .longest = 7, .unknowns = true},
    {"scores/tied", GRU4REC(301, TIED), ADAGRAD, DECAY, TRAIN(7, 3, 0.05), .longest = 6},
    {"scores/sampled", GRU4REC(301, UNTIED, {"negatives", 37}), ADAM, DECAY, TRAIN(7, 4, 0.02), .longest = 6},
    {"scores/sampled_tied", GRU4REC(301, TIED, {"negatives", 37}, {"dropout", 0.25}), ADAGRAD, DECAY, TRAIN(7, 4, 0.05), .longest = 6, .unknowns = true},
    {"scores/sampled_clipped", GRU4REC(301, TIED, {"negatives", 37}), MOMENTUM, DECAY, CLIP(0.1), TRAIN(7, 4, 0.5), .longest = 6, .multiplies = true},
    {"scores/clipped", GRU4REC(301, UNTIED), SGD, CLIP(0.1), TRAIN(7, 3, 1), .longest = 6},
    {"scores/pulled", GRU4REC(301, TIED, {"negatives", 37}), ADAGRAD, PULL, TRAIN(7, 4, 0.05), .longest = 6},
    {"scores/offset", GRU4REC(301, TIED), MOMENTUM, OFFSETS, TRAIN(7, 4, 0.2), .longest = 6},
    {"scores/offset_sampled", GRU4REC(301, UNTIED, {"negatives", 37}), MOMENTUM, DECAY, CLIP(0.1), OFFSETS, TRAIN(7, 4, 0.2), .longest = 6},
    {"scores/many_items", GRU4REC(9001, UNTIED), SGD, TRAIN(11, 2, 0.5), .longest = 6},
    {"scores/many_sampled", GRU4REC(9001, TIED, {"negatives", 7000}), SGD, TRAIN(17, 2, 0.5), .longest = 6},
    {"scores/tied_ranks", GRU4REC(17, UNTIED), .batch = 7, .longest = 6, .ties = true},
    {"scores/no_steps", GRU4REC(53, TIED, {"negatives", 11}, {"dropout", 0.5}), .batch = 9, .longest = 7, .unknowns = true},
};
/* clang-format on */

const fl_case_list fl_session_cases = {cases, FL_COUNT(cases)};
