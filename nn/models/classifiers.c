/* The built-in models for images and tables, each of which is a description. */
#include "nn/models/models.h"

enum { CHANNELS1, CHANNELS2, KERNEL, POOL, CNN_HIDDEN };
enum { HIDDEN, LAYERS, DROPOUT, MAX_LAYERS = 16 };

#define CONVOLUTION(channels, padding)                                                                       \
    FL_LAYER("conv", FL_NUMBER("outputs", values[channels].whole),                                           \
             FL_NUMBER("kernel", values[KERNEL].whole), FL_NUMBER("padding", padding))
#define POOLING FL_LAYER("max_pool", FL_NUMBER("kernel", values[POOL].whole))
#define DENSE(width) FL_LAYER("linear", FL_NUMBER("outputs", values[width].whole))
#define RELU FL_TEXT(NULL, "relu")
#define LAST FL_TEXT(NULL, "linear")

/* The convolutional network of the FedAvg paper. */
static fl_status describe_cnn(const fl_model_value *values, const fl_description_data *data, fl_graph **graph,
                              fl_error *error) {
    const int64_t padding = values[KERNEL].whole / 2;
    const fl_value layers[] = {CONVOLUTION(CHANNELS1, padding),
                               RELU,
                               POOLING,
                               CONVOLUTION(CHANNELS2, padding),
                               RELU,
                               POOLING,
                               DENSE(CNN_HIDDEN),
                               RELU,
                               LAST};
    return fl_model_describe(layers, FL_COUNT(layers), data, graph, error);
}

static fl_status describe_lenet(const fl_model_value *values, const fl_description_data *data,
                                fl_graph **graph, fl_error *error) {
    const fl_value layers[] = {
        CONVOLUTION(CHANNELS1, 0), RELU, POOLING, CONVOLUTION(CHANNELS2, 0), RELU, POOLING, LAST};
    return fl_model_describe(layers, FL_COUNT(layers), data, graph, error);
}

/* The FedAvg paper's perceptron. */
static fl_status describe_mnist_mlp(const fl_model_value *values, const fl_description_data *data,
                                    fl_graph **graph, fl_error *error) {
    const fl_value layers[] = {DENSE(HIDDEN), RELU, DENSE(HIDDEN), RELU, LAST};
    return fl_model_describe(layers, FL_COUNT(layers), data, graph, error);
}

static fl_status describe_mlp(const fl_model_value *values, const fl_description_data *data, fl_graph **graph,
                              fl_error *error) {
    const fl_value block[] = {DENSE(HIDDEN), RELU,
                              FL_LAYER("dropout", FL_NUMBER("rate", values[DROPOUT].number))};
    fl_value layers[MAX_LAYERS * FL_COUNT(block) + 1];
    size_t count = 0;
    for (; count < (size_t)values[LAYERS].whole * FL_COUNT(block); count++)
        layers[count] = block[count % FL_COUNT(block)];
    layers[count++] = (fl_value)LAST;
    return fl_model_describe(layers, count, data, graph, error);
}

/* Logistic regression, or for a number linear regression. */
static fl_status describe_linear(const fl_model_value *values, const fl_description_data *data,
                                 fl_graph **graph, fl_error *error) {
    (void)values;
    return fl_model_describe(&(fl_value)LAST, 1, data, graph, error);
}

const fl_model_type fl_mnist_cnn_model = {
    .name = "mnist_cnn",
    .options = {[CHANNELS1] = {"channels1", FL_RANGE_SIZE, 32, 4096},
                [CHANNELS2] = {"channels2", FL_RANGE_SIZE, 64, 4096},
                [KERNEL] = {"kernel", FL_RANGE_SIZE, 5, 15},
                [POOL] = {"pool", FL_RANGE_SIZE, 2, 8},
                [CNN_HIDDEN] = {"hidden", FL_RANGE_SIZE, 512, 1000000}},
    .describe = describe_cnn,
};

const fl_model_type fl_lenet_model = {
    .name = "lenet",
    .options = {[CHANNELS1] = {"channels1", FL_RANGE_SIZE, 20, 4096},
                [CHANNELS2] = {"channels2", FL_RANGE_SIZE, 50, 4096},
                [KERNEL] = {"kernel", FL_RANGE_SIZE, 5, 15},
                [POOL] = {"pool", FL_RANGE_SIZE, 2, 8}},
    .describe = describe_lenet,
};

const fl_model_type fl_mnist_mlp_model = {
    .name = "mnist_mlp",
    .options = {[HIDDEN] = {"hidden", FL_RANGE_SIZE, 200, 1000000}},
    .describe = describe_mnist_mlp,
};

const fl_model_type fl_mnist_softmax_model = {.name = "mnist_softmax", .describe = describe_linear};

const fl_model_type fl_linear_model = {
    .name = "linear", .sample_kind = FL_SAMPLE_TABLE, .describe = describe_linear};

const fl_model_type fl_mlp_model = {
    .name = "mlp",
    .sample_kind = FL_SAMPLE_TABLE,
    .options = {[HIDDEN] = {"hidden", FL_RANGE_SIZE, 64, 1000000},
                [LAYERS] = {"layers", FL_RANGE_SIZE, 2, MAX_LAYERS},
                [DROPOUT] = {"dropout", FL_RANGE_FRACTION, 0, 1}},
    .describe = describe_mlp,
};
