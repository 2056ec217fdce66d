#include "tools/dlmdl/translate.h"

#define INPUT(name, how, data, labels)                                                                       \
    { name, FL_PART_INPUT, fl_translate_##how, {NULL}, {data, labels}, false }
#define LAYER(name)                                                                                          \
    { #name, FL_PART_LAYER, fl_translate_##name, {"input" }, {"output" }, false }
#define JOIN(name)                                                                                           \
    { #name, FL_PART_LAYER, fl_translate_##name, {"input" }, {"output" }, true }
#define CELL(name, how)                                                                                      \
    { name, FL_PART_CELL, fl_translate_##how, {"input"}, {"output"}, false }
#define SCORE(name, part, labels)                                                                            \
    { name, FL_PART_##part, NULL, {"logits", labels}, {"output"}, false }
#define OPTIMIZER(name)                                                                                      \
    { name, FL_PART_OPTIMIZER, NULL, {"loss"}, {"output", "global_step"}, false }

const fl_dlmdl_type fl_dlmdl_types[] = {
    INPUT("mnist_input", mnist, "image", "label"),
    INPUT("cifar10_input", cifar10, "image", "label"),
    INPUT("jpeg_input", jpeg, "image", "label"),
    INPUT("ptb_input", ptb, "text", "targets"),
    LAYER(conv),
    LAYER(pooling),
    LAYER(fc),
    LAYER(relu),
    LAYER(prelu),
    LAYER(elu),
    LAYER(sigmoid),
    LAYER(dropout),
    LAYER(lrn),
    LAYER(batchnorm),
    JOIN(concat),
    JOIN(eltwise),
    LAYER(reshape),
    LAYER(reduction),
    LAYER(slice),
    {"split", FL_PART_LAYER, fl_translate_split, {"input"}, {NULL}, false},
    CELL("lstm", cell),
    CELL("gru", cell),
    CELL("rnn", cell),
    CELL("dropout_wrapper", dropout_wrapper),
    CELL("multi_cells", multi_cells),
    {"static_rnn", FL_PART_LAYER, fl_translate_static_rnn, {"input"}, {"output", "state"}, false},
    SCORE("softmaxwithloss", LOSS, "labels"),
    SCORE("sequenceloss", LOSS, "targets"),
    SCORE("meansquareloss", LOSS, "labels"),
    SCORE("sigmoidcrossentropyloss", LOSS, "labels"),
    SCORE("accuracy", METRIC, "labels"),
    SCORE("perplexity", METRIC, "targets"),
    OPTIMIZER("sgd"),
    OPTIMIZER("momentum"),
    OPTIMIZER("nesterov"),
    OPTIMIZER("adam"),
    OPTIMIZER("adagrad"),
    OPTIMIZER("adadelta"),
    OPTIMIZER("rmsprop"),
    {0},
};
