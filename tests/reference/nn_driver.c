/* Lets the Python tests run nn/ in a process of its own, so that it may be built with sanitizers.
 *
 * `nn_driver train JSON` reads the weights, for sessions the items' frequencies, and then the batches:
 * inputs, a table's ids, and labels or targets; or lengths and items. It writes a line of JSON with the
 * layout; for each batch its logits, for sessions the totals of an evaluation, and the totals of its step;
 * then the weights and the state.
 *
 * With `max_norm` the steps are those of DP-SGD, on `parts` batches each, and a step's noise follows its
 * last.
 *
 * `nn_driver schedule JSON` writes the factor of each round, a line each. */
#include "base/json.h"
#include "base/log.h"
#include "nn/graph.h"
#include "nn/private.h"
#include "nn/schedule.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* An absent key reads as zero or NULL. */
static double number(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

static int64_t integer(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static const char *text(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static bool flag(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

static fl_window window_of(const json_t *given) {
    return (fl_window){integer(given, "kernel"), integer(given, "stride"), integer(given, "padding")};
}

static fl_shape shape_of(const json_t *given) {
    return (fl_shape){integer(given, "channels"), integer(given, "height"), integer(given, "width")};
}

static fl_tensor_settings tensor_settings_of(const json_t *given) {
    return (fl_tensor_settings){.penalty = {number(given, "l1"), number(given, "l2")},
                                .rate = number(given, "rate")};
}

/* A layer that names no inputs reads the one before it. Its other choices come as the enums' numbers. */
static fl_status add_layer(fl_graph *graph, const json_t *given, fl_error *error) {
    static const char *const kinds[FL_LAYER_COUNT] = {
        [FL_LAYER_CONVOLUTION] = "convolution",
        [FL_LAYER_LINEAR] = "linear",
        [FL_LAYER_MAX_POOL] = "max_pool",
        [FL_LAYER_RELU] = "relu",
        [FL_LAYER_DROPOUT] = "dropout",
        [FL_LAYER_BATCH_NORM] = "batch_norm",
        [FL_LAYER_GROUP_NORM] = "group_norm",
        [FL_LAYER_ADD] = "add",
        [FL_LAYER_UPSAMPLE_ADD] = "upsample_add",
        [FL_LAYER_EMBEDDING] = "embedding",
        [FL_LAYER_GRU] = "gru",
        [FL_LAYER_SCORES] = "scores",
        [FL_LAYER_AVERAGE_POOL] = "average_pool",
        [FL_LAYER_LEAKY_RELU] = "leaky_relu",
        [FL_LAYER_ELU] = "elu",
        [FL_LAYER_PRELU] = "prelu",
        [FL_LAYER_SIGMOID] = "sigmoid",
        [FL_LAYER_TANH] = "tanh",
        [FL_LAYER_LRN] = "lrn",
        [FL_LAYER_LSTM] = "lstm",
        [FL_LAYER_RNN] = "rnn",
        [FL_LAYER_CONCAT] = "concat",
        [FL_LAYER_ELEMENTWISE] = "elementwise",
        [FL_LAYER_RESHAPE] = "reshape",
        [FL_LAYER_SLICE] = "slice",
        [FL_LAYER_REDUCTION] = "reduction",
        [FL_LAYER_SCALE] = "scale",
    };
    fl_layer layer = {.outputs = integer(given, "outputs"),
                      .window = window_of(given),
                      .across = window_of(json_object_get(given, "across")),
                      .fit = (fl_fit)integer(given, "fit"),
                      .unbiased = flag(given, "unbiased"),
                      .groups = integer(given, "groups"),
                      .borrows = (size_t)integer(given, "borrows"),
                      .fraction = number(given, "fraction"),
                      .slope = number(given, "slope"),
                      .shared = flag(given, "shared"),
                      .lrn = {integer(given, "size"), number(given, "alpha"), number(given, "beta"),
                              number(given, "k"), flag(given, "within")},
                      .epsilon = number(given, "epsilon"),
                      .momentum = number(given, "momentum"),
                      .items = integer(given, "items"),
                      .last_step = flag(given, "last_step"),
                      .one_bias = flag(given, "one_bias"),
                      .forget_bias = number(given, "forget_bias"),
                      .axis = (fl_axis)integer(given, "axis"),
                      .first = integer(given, "first"),
                      .shape = shape_of(given),
                      .combination = (fl_combination)integer(given, "combination"),
                      .axes = (unsigned)integer(given, "axes"),
                      .weight = tensor_settings_of(json_object_get(given, "weight")),
                      .bias = tensor_settings_of(json_object_get(given, "bias"))};
    for (int kind = FL_LAYER_INPUT + 1; kind < FL_LAYER_COUNT; kind++)
        if (kinds[kind] && strcmp(kinds[kind], text(given, "kind")) == 0)
            layer.kind = kind;
    const json_t *listed = json_object_get(given, "inputs");
    if (!listed)
        return fl_graph_append(graph, text(given, "name"), layer, error);
    const char *inputs[FL_MAX_NODE_INPUTS];
    for (size_t i = 0; i < FL_COUNT(inputs); i++)
        inputs[i] = json_string_value(json_array_get(listed, i));
    return fl_graph_add(graph, text(given, "name"), layer, inputs, json_array_size(listed), error);
}

static fl_status build_layers(const json_t *job, fl_shape shape, fl_graph **graph, fl_error *error) {
    const json_t *layers = json_object_get(job, "layers");
    if (integer(job, "items"))
        FL_TRY(fl_graph_new_for_table(shape.channels, integer(job, "id_columns"), integer(job, "items"),
                                      graph, error));
    else
        FL_TRY(integer(job, "max_clicks") ? fl_graph_new_for_sessions(graph, error)
                                          : fl_graph_new(shape, graph, error));
    for (size_t i = 0; i < json_array_size(layers); i++)
        FL_TRY(add_layer(*graph, json_array_get(layers, i), error));
    const fl_objective objective = {(fl_loss)integer(job, "loss"), integer(job, "top_k"),
                                    flag(job, "sums_steps")};
    return fl_graph_finish(*graph, objective, error);
}

static fl_status freeze(const json_t *names, fl_graph *graph, fl_error *error) {
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        const fl_tensor *tensor = fl_layout_find(&graph->layout, name);
        if (!tensor)
            return FL_REJECT(error, "there is no tensor %s to freeze", name);
        fl_graph_freeze(graph, (size_t)(tensor - graph->layout.tensors));
    }
    return FL_OK;
}

static fl_status build(const json_t *job, fl_graph **graph, fl_error *error) {
    const fl_shape shape = shape_of(job);
    if (!text(job, "model"))
        return build_layers(job, shape, graph, error);
    fl_model_option options[8];
    fl_model_spec spec = {
        text(job, "model"), shape.channels, shape.height, shape.width, integer(job, "classes"), options, 0};
    const char *key;
    json_t *value;
    json_object_foreach(json_object_get(job, "options"), key, value) {
        if (spec.option_count == FL_COUNT(options))
            return FL_REJECT(error, "too many options");
        options[spec.option_count++] = (fl_model_option){key, json_number_value(value)};
    }
    return fl_model_build(&spec, graph, error);
}

static fl_status receive(void *values, int64_t count, fl_error *error) {
    return fread(values, 4, (size_t)count, stdin) == (size_t)count ? FL_OK
                                                                   : FL_REJECT(error, "stdin is short");
}

static fl_status receive_batch(const json_t *job, const fl_graph *graph, float *room, fl_batch *batch,
                               fl_error *error) {
    int32_t *integers = (int32_t *)room;
    if (graph->sample_kind != FL_SAMPLE_SESSION) {
        const int64_t values = batch->size * fl_shape_size(shape_of(job)),
                      answers = values + batch->size * graph->id_columns;
        const bool has_targets = flag(job, "targets");
        batch->inputs = room;
        batch->items = integers + values;
        batch->labels = has_targets ? NULL : integers + answers;
        batch->targets = has_targets ? room + answers : NULL;
        return receive(
            room, answers + batch->size * (has_targets ? fl_shape_size(fl_graph_output(graph)->shape) : 1),
            error);
    }
    FL_TRY(receive(integers, batch->size, error));
    int64_t clicks = 0;
    for (int64_t i = 0; i < batch->size; i++)
        clicks += integers[i];
    batch->lengths = integers;
    batch->items = integers + batch->size;
    return receive(integers + batch->size, clicks, error);
}

static fl_status send_totals(fl_network *network, fl_error *error) {
    fl_totals totals;
    FL_TRY(fl_network_take_totals(network, &totals, error));
    const double values[] = {totals.loss,
                             (double)totals.correct,
                             (double)totals.samples,
                             totals.reciprocal_ranks,
                             (double)totals.unknown,
                             (double)totals.in_top_k,
                             totals.absolute_error};
    fwrite(values, sizeof values, 1, stdout);
    return FL_OK;
}

static fl_status learn(const json_t *job, const fl_graph *graph, fl_network *network, const fl_batch *batch,
                       size_t index, float *room, fl_error *error) {
    if (number(job, "max_norm") == 0)
        return fl_network_train(network, batch, number(job, "rate"), error);
    FL_TRY(fl_private_accumulate(network, batch, number(job, "max_norm"), error));
    if ((int64_t)(index + 1) % integer(job, "parts") != 0)
        return FL_OK;
    FL_TRY(receive(room, graph->layout.size, error));
    return fl_private_step(network, room, number(job, "expected"), number(job, "rate"), error);
}

/* `room` can hold the weights, the state, or a batch. */
static fl_status exchange(const json_t *job, const fl_graph *graph, fl_network *network, float *room,
                          float *logits, fl_error *error) {
    const int64_t classes = fl_shape_size(fl_graph_output(graph)->shape);
    const json_t *batches = json_object_get(job, "batches");
    FL_TRY(fl_json_print(fl_layout_to_json(&graph->layout), error));
    FL_TRY(receive(room, graph->layout.size, error));
    FL_TRY(fl_network_set_weights(network, room, error));
    fl_network_seed(network, (fl_random){(uint64_t)integer(job, "seed")});
    if (graph->sample_kind == FL_SAMPLE_SESSION) {
        FL_TRY(receive(room, classes, error));
        FL_TRY(fl_network_set_frequencies(network, (const uint32_t *)room, error));
    }
    for (size_t i = 0; i < json_array_size(batches); i++) {
        fl_batch batch = {.size = json_integer_value(json_array_get(batches, i))};
        FL_TRY(receive_batch(job, graph, room, &batch, error));
        FL_TRY(fl_network_predict(network, &batch, logits, error));
        fwrite(logits, sizeof *logits, (size_t)(batch.size * classes), stdout);
        if (graph->sample_kind == FL_SAMPLE_SESSION) {
            FL_TRY(fl_network_evaluate(network, &batch, error));
            FL_TRY(send_totals(network, error));
        }
        FL_TRY(learn(job, graph, network, &batch, i, room, error));
        FL_TRY(send_totals(network, error));
    }
    FL_TRY(fl_network_get_weights(network, room, error));
    fwrite(room, sizeof *room, (size_t)graph->layout.size, stdout);
    FL_TRY(fl_network_get_state(network, room, error));
    fwrite(room, 1, fl_network_state_size(network), stdout);
    return FL_OK;
}

static fl_status train(const json_t *job, const fl_graph *graph, fl_error *error) {
    const json_t *given = json_object_get(job, "optimizer"), *listed = json_object_get(given, "multipliers");
    double multipliers[32] = {0}; /* the list, repeated */
    for (size_t i = 0; json_array_size(listed) > 0 && i < FL_COUNT(multipliers); i++)
        multipliers[i] = json_number_value(json_array_get(listed, i % json_array_size(listed)));
    if (listed && graph->layout.count > FL_COUNT(multipliers))
        return FL_REJECT(error, "too many multipliers");
    const fl_optimizer_settings optimizer = {.name = text(given, "name"),
                                             .momentum = number(given, "momentum"),
                                             .weight_decay = number(given, "weight_decay"),
                                             .beta1 = number(given, "beta1"),
                                             .beta2 = number(given, "beta2"),
                                             .epsilon = number(given, "epsilon"),
                                             .clip = number(given, "clip"),
                                             .clip_value = number(given, "clip_value"),
                                             .rho = number(given, "rho"),
                                             .accumulator = number(given, "accumulator"),
                                             .rate_multipliers = listed ? multipliers : NULL};
    const fl_network_settings settings = {.device = "cpu",
                                          .threads = (int)integer(job, "threads"),
                                          .max_batch = integer(job, "max_batch"),
                                          .optimizer = &optimizer,
                                          .max_clicks = integer(job, "max_clicks")};
    fl_network *network;
    FL_TRY((number(job, "max_norm") > 0 ? fl_private_network_new : fl_network_new)(graph, &settings, &network,
                                                                                   error));
    const int64_t scores = settings.max_batch * fl_shape_size(fl_graph_output(graph)->shape);
    const int64_t batch =
        settings.max_batch * (fl_shape_size(graph->nodes[0].shape) + graph->id_columns + 1) + scores +
        settings.max_clicks;
    float *logits = malloc((size_t)(scores + batch + graph->layout.size) * sizeof *logits +
                           fl_network_state_size(network));
    const fl_status status =
        logits ? exchange(job, graph, network, logits + scores, logits, error) : FL_NO_MEMORY(error);
    free(logits);
    fl_network_free(network);
    return status;
}

static void print_schedule(const json_t *job) {
    const fl_schedule schedule = {text(job, "name"),      integer(job, "warmup"), integer(job, "every"),
                                  integer(job, "length"), number(job, "factor"),  number(job, "floor"),
                                  number(job, "power")};
    for (int64_t round = 1; round <= integer(job, "rounds"); round++)
        printf("%.17g\n", fl_schedule_factor(&schedule, round));
}

int main(int argc, char **argv) {
    fl_error error;
    json_t *job = NULL;
    fl_graph *graph = NULL;
    fl_status status = argc == 3 ? fl_json_parse(argv[2], strlen(argv[2]), "job", &job, &error)
                                 : FL_REJECT(&error, "usage: nn_driver train|schedule JSON");
    if (status == FL_OK && strcmp(argv[1], "schedule") == 0) {
        print_schedule(job);
    } else if (status == FL_OK) {
        status = build(job, &graph, &error);
        if (status == FL_OK)
            status = freeze(json_object_get(job, "frozen"), graph, &error);
        if (status == FL_OK)
            status = train(job, graph, &error);
    }
    fl_graph_free(graph);
    json_decref(job);
    return fl_log_exit(status, &error);
}
