/* Lets the Python tests run a detector. `detector_driver VERB JSON` reads bare arrays, and writes records: a
 * 64-bit count of bytes, then the bytes.
 *
 *   start  writes each tensor's name, then its kind and shape; and last, given a seed, the starting weights
 *   plan   runs the planner alone: for each pass, reads what the layers would have given
 *   run    runs a network: reads the weights and each pass's inputs; ends with the weights and the state
 *
 * Each pass writes its anchor samples and regions; then a step its losses, and any other pass its logits and
 * each picture's detections. */
#include "base/json.h"
#include "base/log.h"
#include "nn/detection/anchors.h"
#include "nn/detection/planner.h"
#include "nn/models/models.h"
#include "nn/network.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PICTURES = 4, MAX_OBJECTS = 256 };

typedef struct {
    bool trains;
    fl_batch batch;
    fl_scene scenes[MAX_PICTURES];
    fl_object objects[MAX_PICTURES][MAX_OBJECTS];
    fl_detection detections[MAX_PICTURES][FL_MAX_DETECTIONS];
    int32_t counts[MAX_PICTURES];
} request;

static const json_t *job;
static fl_batch_pass planned; /* the last pass */

static int64_t integer(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static void *allocate(size_t bytes) {
    void *memory = malloc(bytes + 1);
    if (!memory)
        abort();
    return memory;
}

static void receive_into(void *values, int64_t count) {
    if (fread(values, sizeof(float), (size_t)count, stdin) != (size_t)count)
        abort();
}

static float *receive(int64_t count) {
    float *values = allocate((size_t)count * sizeof *values);
    receive_into(values, count);
    return values;
}

static void send(const void *items, int64_t count, size_t size) {
    const uint64_t bytes = (uint64_t)count * size;
    fwrite(&bytes, sizeof bytes, 1, stdout);
    if (bytes > 0)
        fwrite(items, 1, bytes, stdout);
}

/* The linker sends a network's calls here. The probe's regions are moved to the boxes that the test gives. */
void __real_fl_planner_choose_regions(fl_planner *, fl_batch_pass *, const fl_anchor_outputs *, fl_random *);
void __wrap_fl_planner_choose_regions(fl_planner *, fl_batch_pass *, const fl_anchor_outputs *, fl_random *);

void __wrap_fl_planner_choose_regions(fl_planner *planner, fl_batch_pass *pass,
                                      const fl_anchor_outputs *outputs, fl_random *random) {
    __real_fl_planner_choose_regions(planner, pass, outputs, random);
    planned = *pass;
    fl_region *regions = (fl_region *)pass->targets->regions;
    for (int64_t i = 0; json_object_get(job, "probe") && i < pass->targets->region_count; i++) {
        receive_into(&regions[i].box, 4);
        regions[i].level = (int32_t)(i % 2);
    }
    send(pass->targets->anchors, pass->targets->anchor_count, sizeof(fl_anchor_sample));
    send(regions, pass->targets->region_count, sizeof *regions);
}

/* Little but a RoIAlign of two levels, with a logit for each value that it gives. */
static fl_status build_probe(const json_t *probe, fl_graph **graph, fl_error *error) {
    const int64_t channels = integer(probe, "channels"), side = integer(probe, "side"),
                  count = integer(probe, "regions");
    const fl_detector_settings settings = {{64, 64, 1},   {{4}},         {1}, 1,    1,
                                           {4096, count}, {4096, count}, 1,   count};
    const struct {
        const char *name;
        fl_layer layer;
        size_t inputs[2], input_count;
    } nodes[] = {
        {"fine", {.kind = FL_LAYER_CONVOLUTION, .outputs = channels, .window = {3, 1, 1}}, {0}, 1},
        {"coarse", {.kind = FL_LAYER_CONVOLUTION, .outputs = channels, .window = {3, 2, 1}}, {0}, 1},
        {"objectness", {.kind = FL_LAYER_CONVOLUTION, .outputs = 1, .window = {1, 1, 0}}, {0}, 1},
        {"shifts", {.kind = FL_LAYER_CONVOLUTION, .outputs = 4, .window = {1, 1, 0}}, {0}, 1},
        {"anchors", {.kind = FL_LAYER_ANCHOR_SCORES}, {3, 4}, 2},
        {"align", {.kind = FL_LAYER_ROI_ALIGN, .window.kernel = side}, {1, 2}, 2},
        {"logits", {.kind = FL_LAYER_LINEAR, .outputs = channels * side * side}, {6}, 1},
        {"deltas", {.kind = FL_LAYER_LINEAR, .outputs = 4 * channels * side * side}, {6}, 1},
        {"regions", {.kind = FL_LAYER_REGION_SCORES}, {7, 8}, 2},
    };
    FL_TRY(fl_graph_new_for_scenes(&settings, graph, error));
    for (size_t i = 0; i < FL_COUNT(nodes); i++)
        FL_TRY(fl_model_add(*graph, nodes[i].layer, nodes[i].inputs, nodes[i].input_count, error, "%s",
                            nodes[i].name));
    return FL_OK;
}

static fl_status build(fl_graph **graph, fl_error *error) {
    if (json_object_get(job, "probe"))
        return build_probe(json_object_get(job, "probe"), graph, error);
    fl_model_option options[FL_MAX_MODEL_OPTIONS];
    fl_model_spec spec = {.name = json_string_value(json_object_get(job, "model")),
                          .classes = integer(job, "classes"),
                          .options = options};
    const char *key;
    json_t *value;
    json_object_foreach(json_object_get(job, "options"), key, value) {
        if (spec.option_count < FL_COUNT(options))
            options[spec.option_count++] = (fl_model_option){key, json_number_value(value)};
    }
    return fl_model_build(&spec, graph, error);
}

/* The caller frees the inputs. */
static void read_request(const json_t *given, request *out) {
    const json_t *scenes = json_object_get(given, "scenes");
    out->trains = json_is_true(json_object_get(given, "trains"));
    out->batch = (fl_batch){.size = (int64_t)FL_MIN(json_array_size(scenes), MAX_PICTURES),
                            .scenes = out->scenes,
                            .height = integer(given, "height"),
                            .width = integer(given, "width")};
    for (int64_t i = 0; i < out->batch.size; i++) {
        const json_t *scene = json_array_get(scenes, (size_t)i);
        out->scenes[i] = (fl_scene){(int32_t)integer(scene, "height"), (int32_t)integer(scene, "width"),
                                    (int32_t)FL_MIN(integer(scene, "objects"), MAX_OBJECTS), out->objects[i]};
        receive_into(out->objects[i],
                     out->scenes[i].object_count * (int64_t)(sizeof(fl_object) / sizeof(float)));
    }
    out->batch.inputs = receive(out->batch.size * 3 * out->batch.height * out->batch.width);
}

static void send_detections(const fl_graph *graph, const request *done) {
    send(planned.logits, planned.targets->region_count * fl_graph_output(graph)->shape.channels,
         sizeof(float));
    for (int64_t i = 0; i < done->batch.size; i++)
        send(done->detections[i], done->counts[i], sizeof(fl_detection));
}

static fl_status plan_pass(const fl_graph *graph, fl_planner *planner, request *asked, fl_random *random,
                           fl_error *error) {
    fl_batch_pass pass = {.purpose = asked->trains ? FL_TO_TRAIN : FL_TO_PREDICT, .batch = &asked->batch};
    FL_TRY(fl_planner_begin(planner, &pass, error));
    if (asked->trains)
        fl_planner_sample_anchors(planner, &pass, random);
    fl_anchors anchors;
    fl_anchors_lay(&anchors, graph, pass.extents);
    fl_level_outputs levels[FL_MAX_LEVELS];
    float *values = receive(asked->batch.size * anchors.count * (1 + FL_BOX_DELTAS)), *next = values;
    for (int32_t i = 0; i < anchors.level_count; i++) {
        const int64_t count = asked->batch.size * anchors.levels[i].count;
        levels[i] = (fl_level_outputs){next, next + count};
        next += count * (1 + FL_BOX_DELTAS);
    }
    __wrap_fl_planner_choose_regions(planner, &pass, &(fl_anchor_outputs){levels}, random);
    free(values);
    if (!asked->trains) {
        const int64_t logits = pass.targets->region_count * fl_graph_output(graph)->shape.channels;
        receive_into(pass.logits, logits);
        receive_into(pass.deltas, logits * FL_BOX_DELTAS);
        fl_planner_conclude(planner, &pass, (fl_detection *)asked->detections, asked->counts);
        send_detections(graph, asked);
    }
    return FL_OK;
}

static fl_status run_pass(const fl_graph *graph, fl_network *network, request *asked, fl_error *error) {
    if (!asked->trains) {
        FL_TRY(fl_network_detect(network, &asked->batch, (fl_detection *)asked->detections, asked->counts,
                                 error));
        send_detections(graph, asked);
        return FL_OK;
    }
    fl_totals totals;
    FL_TRY(fl_network_train(network, &asked->batch, json_number_value(json_object_get(job, "rate")), error));
    FL_TRY(fl_network_take_totals(network, &totals, error));
    send(totals.parts, FL_LOSS_PARTS, sizeof(double));
    return FL_OK;
}

/* With a planner or else a network. */
static fl_status run_passes(const fl_graph *graph, fl_planner *planner, fl_network *network,
                            fl_error *error) {
    static request asked;
    const json_t *passes = json_object_get(job, "passes");
    fl_random random = {1};
    fl_status status = FL_OK;
    for (size_t i = 0; status == FL_OK && i < json_array_size(passes); i++) {
        read_request(json_array_get(passes, i), &asked);
        status = planner ? plan_pass(graph, planner, &asked, &random, error)
                         : run_pass(graph, network, &asked, error);
        free((void *)asked.batch.inputs);
    }
    return status;
}

static fl_status plan(const fl_graph *graph, fl_error *error) {
    fl_engine_settings settings = {.max_batch = integer(job, "max_batch"), .trains = true};
    fl_planner *planner;
    FL_TRY(fl_planner_new(graph, &settings, &planner, error));
    const fl_status status = run_passes(graph, planner, NULL, error);
    fl_planner_free(planner);
    return status;
}

static fl_status exchange(const fl_graph *graph, fl_network *network, float *room, fl_error *error) {
    receive_into(room, graph->layout.size);
    FL_TRY(fl_network_set_weights(network, room, error));
    FL_TRY(run_passes(graph, NULL, network, error));
    if (fl_network_state_size(network) == 0)
        return FL_OK;
    FL_TRY(fl_network_get_weights(network, room, error));
    send(room, graph->layout.size, sizeof *room);
    FL_TRY(fl_network_get_state(network, room, error));
    send(room, 1, fl_network_state_size(network));
    return FL_OK;
}

/* It trains, if the job has a rate, with momentum; so after one step the state holds the gradient. */
static fl_status run(const fl_graph *graph, fl_error *error) {
    const fl_optimizer_settings optimizer = {
        .name = "sgd", .momentum = 0.9, .clip = json_number_value(json_object_get(job, "clip"))};
    const fl_network_settings settings = {.device = "cpu",
                                          .threads = (int)integer(job, "threads"),
                                          .max_batch = integer(job, "max_batch"),
                                          .optimizer = json_object_get(job, "rate") ? &optimizer : NULL};
    fl_network *network;
    FL_TRY(fl_network_new(graph, &settings, &network, error));
    float *room = allocate(FL_MAX((size_t)graph->layout.size * sizeof *room, fl_network_state_size(network)));
    const fl_status status = exchange(graph, network, room, error);
    free(room);
    fl_network_free(network);
    return status;
}

static void start(const fl_graph *graph) {
    for (size_t i = 0; i < graph->layout.count; i++) {
        const fl_tensor *tensor = &graph->layout.tensors[i];
        int64_t description[1 + FL_MAX_RANK] = {tensor->kind};
        memcpy(description + 1, tensor->shape, sizeof tensor->shape);
        send(tensor->name, 1, strlen(tensor->name));
        send(description, 1 + tensor->rank, sizeof *description);
    }
    const int64_t count = json_object_get(job, "seed") ? graph->layout.size : 0;
    float *weights = allocate((size_t)count * sizeof *weights);
    if (count > 0)
        fl_graph_initialise(graph, (uint64_t)integer(job, "seed"), weights);
    send(weights, count, sizeof *weights);
    free(weights);
}

int main(int argc, char **argv) {
    fl_error error;
    json_t *parsed = NULL;
    fl_graph *graph = NULL;
    fl_status status = argc == 3 ? fl_json_parse(argv[2], strlen(argv[2]), "job", &parsed, &error)
                                 : FL_REJECT(&error, "usage: detector_driver start|plan|run JSON");
    job = parsed;
    if (status == FL_OK)
        status = build(&graph, &error);
    if (status == FL_OK && strcmp(argv[1], "start") == 0)
        start(graph);
    else if (status == FL_OK)
        status = strcmp(argv[1], "plan") == 0 ? plan(graph, &error) : run(graph, &error);
    fl_graph_free(graph);
    json_decref(parsed);
    return fl_log_exit(status, &error);
}
