/* The types of layer and initialiser, and their settings. Checks, defaults and the reference all come from
 * here. */
#include "nn/description/builder.h"
#include "nn/sampler.h"

#define WIDEST FL_MAX_SAMPLE_VALUES
#define LARGE 1e9

// clang-format off
const fl_setting fl_settings[FL_SETTING_COUNT] = {
    [FL_SET_KIND] = {"kind", FL_FORM_CHOICE, 0, 0, "images, image | table | sessions | text"},
    [FL_SET_SHAPE] = {"shape, input_shape, target_shape", FL_FORM_LIST, -1, WIDEST, NULL},
    [FL_SET_DIVIDE_BY] = {"divide_by", FL_FORM_NUMBER, 1e-6, LARGE, NULL},
    [FL_SET_EMBEDDING] = {"embedding", FL_FORM_WHOLE, 1, 4096, NULL},
    [FL_SET_OUTPUTS] = {"outputs, out_channels, out_features, hidden_size, embedding_dim, channels, filters, units, hidden, num_output", FL_FORM_WHOLE, 1, WIDEST, NULL},
    [FL_SET_IN_SIZE] = {"in_size, in_channels, in_features, input_size, num_features, num_channels", FL_FORM_WHOLE, 1, WIDEST, NULL},
    [FL_SET_ITEMS] = {"items, num_embeddings", FL_FORM_WHOLE, 1, WIDEST, NULL},
    [FL_SET_BIAS] = {"bias, use_bias", FL_FORM_FLAG, 0, 0, NULL},
    [FL_SET_ACTIVATION] = {"activation", FL_FORM_CHOICE, 0, 0, "none, linear | relu | sigmoid | tanh | softmax"},
    [FL_SET_KERNEL] = {"kernel, kernel_size, pool_size, size", FL_FORM_PAIR, 1, 1024, NULL},
    [FL_SET_STRIDE] = {"stride, strides", FL_FORM_PAIR, 1, 1024, NULL},
    [FL_SET_PADDING] = {"padding, pad", FL_FORM_PAIR, 0, 1023, "valid | same"},
    [FL_SET_GROUPS] = {"groups, num_groups, group", FL_FORM_WHOLE, 1, WIDEST, NULL},
    [FL_SET_CEIL] = {"ceil, ceil_mode", FL_FORM_FLAG, 0, 0, NULL},
    [FL_SET_OUTPUT_SIZE] = {"output_size", FL_FORM_PAIR, 1, 1024, NULL},
    [FL_SET_RATE] = {"rate, p, ratio", FL_FORM_NUMBER, 0, 1, NULL},
    [FL_SET_SLOPE] = {"slope, negative_slope", FL_FORM_NUMBER, -LARGE, LARGE, NULL},
    [FL_SET_SHARED] = {"shared", FL_FORM_FLAG, 0, 0, NULL},
    [FL_SET_FACTOR] = {"factor", FL_FORM_NUMBER, -LARGE, LARGE, NULL},
    [FL_SET_EPSILON] = {"epsilon, eps", FL_FORM_NUMBER, 1e-30, LARGE, NULL},
    [FL_SET_MOMENTUM] = {"momentum", FL_FORM_NUMBER, 1e-9, 1, NULL},
    [FL_SET_SIZE] = {"size, local_size", FL_FORM_WHOLE, 1, 255, NULL},
    [FL_SET_ALPHA] = {"alpha", FL_FORM_NUMBER, 0, LARGE, NULL},
    [FL_SET_BETA] = {"beta", FL_FORM_NUMBER, 0, LARGE, NULL},
    [FL_SET_K] = {"k", FL_FORM_NUMBER, 0, LARGE, NULL},
    [FL_SET_WITHIN_CHANNEL] = {"within_channel", FL_FORM_FLAG, 0, 0, NULL},
    [FL_SET_LAYERS] = {"layers, num_layers", FL_FORM_WHOLE, 1, 16, NULL},
    [FL_SET_DROPOUT] = {"dropout", FL_FORM_NUMBER, 0, 1, NULL},
    [FL_SET_SEQUENCE] = {"sequence, return_sequences", FL_FORM_FLAG, 0, 0, NULL},
    [FL_SET_SINGLE_BIAS] = {"single_bias", FL_FORM_FLAG, 0, 0, NULL},
    [FL_SET_FORGET_BIAS] = {"forget_bias", FL_FORM_NUMBER, -LARGE, LARGE, NULL},
    [FL_SET_AXIS] = {"axis, dim, axes", FL_FORM_LIST, -3, 3, NULL},
    [FL_SET_START] = {"start", FL_FORM_WHOLE, -WIDEST, WIDEST, NULL},
    [FL_SET_END] = {"end, stop", FL_FORM_WHOLE, -WIDEST, WIDEST, NULL},
    [FL_SET_OPERATION] = {"operation, op", FL_FORM_CHOICE, 0, 0, "sum | mean | max | abs_sum, asum | square_sum, sumsq"},
    [FL_SET_TIED] = {"tied", FL_FORM_FLAG, 0, 0, NULL},
    [FL_SET_NEGATIVES] = {"negatives", FL_FORM_WHOLE, 0, FL_MAX_NEGATIVES, NULL},
    [FL_SET_FUNCTION] = {"function", FL_FORM_CHOICE, 0, 0, "cross_entropy, softmax | binary_cross_entropy, bce, sigmoid | mse, mean_squared_error"},
    [FL_SET_TOP_K] = {"top_k", FL_FORM_WHOLE, 1, WIDEST, NULL},
    [FL_SET_SUM_STEPS] = {"sum_steps", FL_FORM_FLAG, 0, 0, NULL},
    [FL_SET_INIT] = {"init, weight_init, initializer, initialiser", FL_FORM_TREE, 0, 0, NULL},
    [FL_SET_BIAS_INIT] = {"bias_init", FL_FORM_TREE, 0, 0, NULL},
    [FL_SET_L2] = {"l2, weight_decay", FL_FORM_NUMBER, 0, LARGE, NULL},
    [FL_SET_BIAS_L2] = {"bias_l2", FL_FORM_NUMBER, 0, LARGE, NULL},
    [FL_SET_L1] = {"l1", FL_FORM_NUMBER, 0, LARGE, NULL},
    [FL_SET_BIAS_L1] = {"bias_l1", FL_FORM_NUMBER, 0, LARGE, NULL},
    [FL_SET_VALUE] = {"value, val", FL_FORM_NUMBER, -LARGE, LARGE, NULL},
    [FL_SET_MIN] = {"min, low, a", FL_FORM_NUMBER, -LARGE, LARGE, NULL},
    [FL_SET_MAX] = {"max, high, b", FL_FORM_NUMBER, -LARGE, LARGE, NULL},
    [FL_SET_MEAN] = {"mean", FL_FORM_NUMBER, -LARGE, LARGE, NULL},
    [FL_SET_STD] = {"std, stddev", FL_FORM_NUMBER, 0, LARGE, NULL},
    [FL_SET_MODE] = {"mode", FL_FORM_CHOICE, 0, 0, "in, fan_in | out, fan_out | avg, fan_avg"},
};

#define NEEDS(id) {FL_SET_##id, FL_REQUIRED}
#define MAY(id) {FL_SET_##id, FL_OPTIONAL}
#define SET(id, initial) {FL_SET_##id, #initial}
#define TYPE(all_names, text, ...) {.names = (all_names), .help = (text), __VA_ARGS__}
#define POOL .settings = {NEEDS(KERNEL), MAY(STRIDE), SET(PADDING, 0), SET(CEIL, false)}, .stem = "pool", .add = fl_add_pool
#define GLOBAL_POOL .settings = {SET(OUTPUT_SIZE, 1)}, .stem = "pool", .add = fl_add_global_pool
#define RECURRENT NEEDS(OUTPUTS), SET(LAYERS, 1), SET(DROPOUT, 0), MAY(SEQUENCE), SET(SINGLE_BIAS, false), MAY(IN_SIZE)

static const fl_entry_type layers[] = {
    TYPE("input", "The data, if it is given an entry, which is then the first", .add = fl_add_input,
         .settings = {MAY(SHAPE), MAY(KIND), SET(DIVIDE_BY, 255), SET(EMBEDDING, 8)}),
    TYPE("conv, conv2d, convolution", "`torch.nn.Conv2d`", .add = fl_add_convolution, .learns = true,
         .settings = {MAY(OUTPUTS), NEEDS(KERNEL), SET(STRIDE, 1), SET(PADDING, 0), SET(GROUPS, 1), SET(BIAS, true), SET(ACTIVATION, none), MAY(IN_SIZE)}),
    TYPE("linear, fc, dense", "`torch.nn.Linear` of its flattened input", .stem = "fc", .add = fl_add_linear, .learns = true,
         .settings = {MAY(OUTPUTS), SET(BIAS, true), SET(ACTIVATION, none), MAY(IN_SIZE)}),
    TYPE("max_pool, max_pool2d, max_pooling2d, pool", "The stride is the kernel unless it is given. `ceil` rounds the size up", POOL, .variant = FL_LAYER_MAX_POOL),
    TYPE("avg_pool, avg_pool2d, average_pool, average_pooling2d", "The same. Padding counts in the divisor, unless it is `same`", POOL, .variant = FL_LAYER_AVERAGE_POOL),
    TYPE("global_max_pool, adaptive_max_pool2d", "Leaves one value in each channel, or an `output_size` that divides the input's", GLOBAL_POOL, .variant = FL_LAYER_MAX_POOL),
    TYPE("global_avg_pool, adaptive_avg_pool2d, global_average_pooling2d", "The same", GLOBAL_POOL, .variant = FL_LAYER_AVERAGE_POOL),
    TYPE("relu", "x, or below zero `slope` * x", .add = fl_add_relu, .settings = {SET(SLOPE, 0)}),
    TYPE("leaky_relu", "The same", .stem = "relu", .add = fl_add_relu, .settings = {SET(SLOPE, 0.01)}),
    TYPE("prelu", "Learns the slope: one that is `shared`, or one for each channel", .add = fl_add_prelu, .learns = true, .settings = {SET(SHARED, true)}),
    TYPE("elu", "x, or below zero `alpha` * (exp(x) - 1)", .add = fl_add_elu, .settings = {SET(ALPHA, 1)}),
    TYPE("sigmoid", "As a classifier's last entry, it is the binary cross-entropy", .add = fl_add_sigmoid),
    TYPE("tanh", "The hyperbolic tangent", .add = fl_add_tanh),
    TYPE("scale", "`factor` * x", .add = fl_add_scale, .settings = {NEEDS(FACTOR)}),
    TYPE("dropout", "Drops that fraction of the values in training", .add = fl_add_dropout, .settings = {SET(RATE, 0.5)}),
    TYPE("batch_norm, batch_norm2d, batch_norm1d, batch_normalization, bn", "`torch.nn.BatchNorm2d`, or of a vector `BatchNorm1d`", .stem = "bn",
         .add = fl_add_norm, .learns = true, .variant = FL_LAYER_BATCH_NORM, .settings = {MAY(IN_SIZE), SET(EPSILON, 1e-5), SET(MOMENTUM, 0.1)}),
    TYPE("group_norm, gn", "`torch.nn.GroupNorm`", .stem = "gn", .add = fl_add_norm, .learns = true, .variant = FL_LAYER_GROUP_NORM,
         .settings = {NEEDS(GROUPS), SET(EPSILON, 1e-5), MAY(IN_SIZE)}),
    TYPE("lrn, local_response_norm", "x / (`k` + `alpha` * m) ^ `beta`, where m is the mean square over an odd `size` of channels, or a square of pixels", .add = fl_add_lrn,
         .settings = {SET(SIZE, 5), SET(ALPHA, 0.0001), SET(BETA, 0.75), SET(K, 1), SET(WITHIN_CHANNEL, false)}),
    TYPE("embedding", "A vector for each item, word or category. It reads the input", .add = fl_add_embedding, .learns = true,
         .settings = {NEEDS(OUTPUTS), MAY(ITEMS)}),
    TYPE("lstm", "A stack of `layers`, with `dropout` between them. `single_bias` leaves `bias_hh` out", .add = fl_add_recurrent, .learns = true,
         .variant = FL_LAYER_LSTM, .settings = {RECURRENT, SET(FORGET_BIAS, 0)}),
    TYPE("gru", "The same", .add = fl_add_recurrent, .learns = true, .variant = FL_LAYER_GRU, .settings = {RECURRENT}),
    TYPE("rnn, simple_rnn", "The same, with tanh", .add = fl_add_recurrent, .learns = true, .variant = FL_LAYER_RNN, .settings = {RECURRENT}),
    TYPE("last_step", "The last row of a sequence", .add = fl_add_last_step),
    TYPE("add, sum", "Of inputs that have one shape", .add = fl_add_elementwise, .joins = true, .variant = FL_COMBINE_SUM),
    TYPE("multiply, mul, product", "The same", .add = fl_add_elementwise, .joins = true, .variant = FL_COMBINE_PRODUCT),
    TYPE("maximum, max", "The same", .add = fl_add_elementwise, .joins = true, .variant = FL_COMBINE_MAX),
    TYPE("concat, cat, concatenate", "Joins its inputs along an axis", .add = fl_add_concat, .joins = true, .settings = {SET(AXIS, 1)}),
    TYPE("flatten", "Makes a vector, in the order channel, height, width", .add = fl_add_flatten),
    TYPE("reshape, view", "One side may be -1", .add = fl_add_reshape, .settings = {NEEDS(SHAPE)}),
    TYPE("slice", "As Python's `start:end` along an axis", .add = fl_add_slice, .settings = {SET(START, 0), MAY(END), SET(AXIS, 1)}),
    TYPE("reduce, reduction", "Over one axis or several, each of which keeps a size of 1", .add = fl_add_reduction, .settings = {SET(OPERATION, sum), SET(AXIS, 1)}),
    TYPE("identity", "Gives its input another name", .add = fl_add_identity),
    TYPE("scores", "The last layer for sessions or text, with [more settings](models.md#gru4rec) than `linear`", .add = fl_add_scores, .learns = true,
         .settings = {MAY(OUTPUTS), SET(TIED, false), SET(NEGATIVES, 0), MAY(IN_SIZE)}),
    TYPE("softmax, log_softmax", "Only as the last entry, where it is the cross-entropy", .add = fl_add_softmax),
    TYPE("loss", "The [loss](#the-loss), if it is given an entry, which is then the last", .add = fl_add_loss,
         .settings = {MAY(FUNCTION), SET(TOP_K, 1), SET(SUM_STEPS, false)}),
};

static const fl_entry_type initialisers[] = {
    TYPE("default", "PyTorch's. An embedding starts as a linear layer's weight does", .variant = FL_FILL_DEFAULT),
    TYPE("constant, zeros", "A number alone says the same", .variant = FL_FILL_CONSTANT, .settings = {SET(VALUE, 0)}),
    TYPE("uniform", "Between the two", .variant = FL_FILL_UNIFORM, .settings = {NEEDS(MIN), NEEDS(MAX)}),
    TYPE("normal, gaussian", "Normal", .variant = FL_FILL_NORMAL, .settings = {SET(STD, 0.01), SET(MEAN, 0)}),
    TYPE("truncated_normal, trunc_normal", "Drawn again if over two deviations from the mean", .variant = FL_FILL_TRUNCATED_NORMAL, .settings = {SET(STD, 0.01), SET(MEAN, 0)}),
    TYPE("xavier", "Uniform, with a variance of 1 / fan, as in Caffe", .variant = FL_FILL_XAVIER, .settings = {SET(MODE, in)}),
    TYPE("xavier_uniform, glorot_uniform", "The same, as in PyTorch", .variant = FL_FILL_XAVIER, .settings = {SET(MODE, avg)}),
    TYPE("msra, kaiming_normal, he_normal", "Normal, with a variance of 2 / fan", .variant = FL_FILL_MSRA, .settings = {SET(MODE, in)}),
};
// clang-format on

const fl_entry_table fl_layer_table = {"layer type", layers, FL_COUNT(layers), true};
const fl_entry_table fl_initialiser_table = {"initialiser", initialisers, FL_COUNT(initialisers), false};
