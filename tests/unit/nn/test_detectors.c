/* Detectors as graphs and as networks. */
#include "nn/detection/geometry.h"
#include "nn/models/models.h"
#include "trial.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { HEIGHT = 32, WIDTH = 64 };

static fl_status build(const char *name, const char *option, double value, fl_graph **graph) {
    const fl_model_option options[] = {{"short_side", HEIGHT}, {"long_side", WIDTH}, {"anchor_size", 8},
                                       {"pyramid", 16},        {"hidden", 32},       {"region_samples", 16},
                                       {"test_proposals", 10}, {option, value}};
    const fl_model_spec spec = {
        .name = name, .classes = 2, .options = options, .option_count = FL_COUNT(options) - !option};
    return fl_model_build(&spec, graph, &test_error);
}

/* A red object and a blue one. */
typedef struct {
    trial base;
    fl_object objects[2];
    fl_scene scene;
    fl_batch batch;
} exercise;

static void set_up(exercise *self) {
    fl_graph *graph;
    assert_ok(build("faster_rcnn_tiny", "channels", 8, &graph));
    *self =
        (exercise){.base = trial_of_graph(graph, 1),
                   .objects = {{{4, 6, 20, 26}, 0, FL_OBJECT_PLAIN}, {{36, 4, 58, 18}, 1, FL_OBJECT_PLAIN}}};
    self->scene = (fl_scene){HEIGHT, WIDTH, 2, self->objects};
    self->batch = (fl_batch){
        .size = 1, .inputs = self->base.inputs, .scenes = &self->scene, .height = HEIGHT, .width = WIDTH};
    for (int i = 0; i < 2; i++) {
        const fl_box box = self->objects[i].box;
        for (int y = (int)box.top; y < (int)box.bottom; y++)
            for (int x = (int)box.left; x < (int)box.right; x++)
                self->base.inputs[(2 * i * HEIGHT + y) * WIDTH + x] += 3;
    }
}

static fl_totals train(exercise *self, fl_network *network, int steps, double rate) {
    for (int i = 0; i < steps; i++)
        assert_ok(fl_network_train(network, &self->batch, rate, &test_error));
    fl_totals totals;
    assert_ok(fl_network_take_totals(network, &totals, &test_error));
    return totals;
}

static int32_t detect(const exercise *self, fl_network *network, fl_detection found[FL_MAX_DETECTIONS]) {
    int32_t count;
    assert_ok(fl_network_detect(network, &self->batch, found, &count, &test_error));
    return count;
}

static const fl_optimizer_settings adam = {.name = "adam", .beta1 = 0.9, .beta2 = 0.99, .epsilon = 1e-8};

TEST(a_detector_learns_to_find_two_objects) {
    exercise self;
    set_up(&self);
    fl_network *network = trial_network(&self.base, "portable", 1, &adam);
    train(&self, network, 100, 0.003);
    train(&self, network, 20, 0.0005);
    fl_detection found[FL_MAX_DETECTIONS];
    assert_true(detect(&self, network, found) >= 2 && found[0].label != found[1].label);
    for (int i = 0; i < 2; i++) {
        const fl_box box = found[i].box, truth = self.objects[found[i].label].box;
        assert_true(found[i].score > 0.5F && fl_box_iou(box, truth) > 0.7F);
    }
    fl_network_free(network);
    trial_free(&self.base);
}

TEST(a_step_depends_on_the_seed_and_not_on_what_came_before) {
    exercise self;
    set_up(&self);
    for (int path = 0; path < TRIAL_PATHS; path++) {
        fl_network *fresh = trial_network(&self.base, trial_paths[path], 1, &adam);
        fl_network *used = trial_network(&self.base, trial_paths[path], 1, &adam);
        if (!fresh)
            continue;
        fl_detection found[FL_MAX_DETECTIONS];
        exercise upright = self;
        upright.scene = (fl_scene){WIDTH, WIDTH, 0, NULL};
        upright.batch = (fl_batch){
            .size = 1, .inputs = self.base.inputs, .scenes = &upright.scene, .height = WIDTH, .width = WIDTH};
        train(&upright, used, 2, 1e30);
        detect(&upright, used, found);
        double losses[3];
        for (int i = 0; i < 3; i++) {
            fl_network *network = i == 2 ? used : fresh;
            assert_ok(fl_network_set_weights(network, self.base.weights, &test_error));
            assert_ok(fl_network_set_state(network, NULL, &test_error));
            fl_network_seed(network, (fl_random){i > 0});
            losses[i] = train(&self, network, 2, 0.001).loss;
        }
        assert_true(losses[0] != losses[1] && losses[1] == losses[2]);
        trial_assert_same_weights(&self.base, fresh, used);
        fl_network_free(fresh);
        fl_network_free(used);
    }
    trial_free(&self.base);
}

TEST(a_detector_that_has_diverged_finds_nothing_and_shows_it_in_its_loss) {
    exercise self;
    set_up(&self);
    self.base.weights[0] = NAN;
    for (int i = 0; i < 2 * TRIAL_PATHS; i++) {
        fl_network *network = trial_network(&self.base, trial_paths[i / 2], 1, &adam);
        fl_detection found[FL_MAX_DETECTIONS];
        self.scene.object_count = i % 2;
        assert_true(!network ||
                    (detect(&self, network, found) == 0 && isnan(train(&self, network, 1, 0.1).loss)));
        fl_network_free(network);
    }
    trial_free(&self.base);
}

TEST(a_bad_batch_of_scenes_is_refused) {
    exercise self;
    set_up(&self);
    fl_network *network = trial_network(&self.base, "portable", 1, &adam);
    assert_rejected(fl_network_evaluate(network, &self.batch, &test_error), "is a detector");
    const fl_box boxes[] = {{5, 5, 5, 9}, {5, 9, 8, 5}, {5, 5, 66, 9}, {-2, 5, 8, 9}, {NAN, 5, 8, 9}};
    for (size_t i = 0; i < FL_COUNT(boxes); i++) {
        self.objects[1].box = boxes[i];
        assert_rejected(fl_network_train(network, &self.batch, 0.1, &test_error),
                        "has no area, or is not within");
    }
    self.objects[0].label = 2;
    assert_rejected(fl_network_train(network, &self.batch, 0.1, &test_error), "label 2 is outside");
    self.scene.object_count = FL_MAX_OBJECTS + 1;
    assert_rejected(fl_network_train(network, &self.batch, 0.1, &test_error), "0 to 4096 objects");
    self.scene.height++;
    assert_rejected(fl_network_train(network, &self.batch, 0.1, &test_error), "64x33 does not fit");
    self.batch.width++;
    assert_rejected(fl_network_train(network, &self.batch, 0.1, &test_error), "1 to 64 pixels each way");
    self.batch.scenes = NULL;
    assert_rejected(fl_network_train(network, &self.batch, 0.1, &test_error), "takes scenes");
    fl_network_free(network);
    trial_free(&self.base);
}

TEST(a_bad_detector_is_refused_with_its_cause) {
    fl_graph *graph;
    assert_rejected(build("faster_rcnn_tiny", "short_side", 65, &graph), "cannot pass long_side");
    assert_rejected(build("faster_rcnn_tiny", "channels", 12, &graph), "multiple of 8");
    assert_rejected(build("faster_rcnn_tiny", "frozen_norm", 1, &graph), "unknown option");
    assert_rejected(build("faster_rcnn_r50_fpn", "trainable_stages", 6, &graph), "from 0 to 5");
}

TEST(from_scratch_nothing_is_frozen) {
    fl_model_spec spec = {.name = "faster_rcnn_r50_fpn", .classes = 90};
    spec.options = fl_model_scratch_options(spec.name, &spec.option_count);
    fl_graph *graph;
    assert_ok(fl_model_build(&spec, &graph, &test_error));
    int64_t parameters = 0;
    for (size_t i = 0; i < graph->layout.count; i++) {
        const fl_tensor *tensor = &graph->layout.tensors[i];
        assert_int_equal(tensor->kind,
                         strstr(tensor->name, "running_") ? FL_TENSOR_STATISTIC : FL_TENSOR_PARAMETER);
        parameters += tensor->kind == FL_TENSOR_PARAMETER ? tensor->size : 0;
    }
    /* torchvision's count for COCO, which leaves out the weights and biases of 26,560 channels of batch norm.
     */
    assert_int_equal(parameters, 41755286 + 2 * 26560);
    fl_graph_free(graph);
}

static void assert_misplaced(size_t kept, fl_layer layer, const size_t *inputs, size_t count,
                             const char *words) {
    fl_graph *graph;
    assert_ok(build("faster_rcnn_tiny", NULL, 0, &graph));
    graph->count = FL_MIN(graph->count, kept);
    graph->anchor_scores = graph->anchor_scores < kept ? graph->anchor_scores : 0;
    assert_rejected(fl_model_add(graph, layer, inputs, count, &test_error, "late"), words);
    fl_graph_free(graph);
}

TEST(a_layer_is_refused_out_of_its_stage_or_on_inputs_that_do_not_fit) {
    fl_graph *graph;
    assert_ok(build("faster_rcnn_tiny", NULL, 0, &graph));
    const size_t first = graph->anchor_scores, inputs[] = {1, 4, 4};
    const fl_layer relu = {.kind = FL_LAYER_RELU}, scores = {.kind = FL_LAYER_ANCHOR_SCORES};
    assert_misplaced(first, (fl_layer){.kind = FL_LAYER_LINEAR, .outputs = 1}, inputs, 1, "vary in size");
    assert_misplaced(first, (fl_layer){.kind = FL_LAYER_ADD}, inputs, 2,
                     "32x16x16 cannot be added to 16x32x32");
    assert_misplaced(first, (fl_layer){.kind = FL_LAYER_GROUP_NORM, .groups = 5}, inputs, 1,
                     "5 equal groups");
    assert_misplaced(
        first,
        (fl_layer){
            .kind = FL_LAYER_CONVOLUTION, .outputs = 16, .window = {3, 1, 1}, .unbiased = true, .borrows = 1},
        inputs, 1, "do not fit");
    assert_misplaced(first, (fl_layer){.kind = FL_LAYER_RELU, .borrows = 1}, inputs, 1, "only a convolution");
    assert_misplaced(first, scores, inputs, 3, "2 for each of 1 to 5 levels");
    assert_misplaced(first, scores, inputs, 2, "6 anchors");
    assert_misplaced(first + 1, relu, inputs, 1, "RoIAlign right after it");
    assert_misplaced(first + 2, relu, inputs, 1, "rows are of another kind");
    assert_misplaced(SIZE_MAX, relu, inputs, 1, "follow the region scores");
    fl_graph_free(graph);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_detector_learns_to_find_two_objects),
        cmocka_unit_test(a_step_depends_on_the_seed_and_not_on_what_came_before),
        cmocka_unit_test(a_detector_that_has_diverged_finds_nothing_and_shows_it_in_its_loss),
        cmocka_unit_test(a_bad_batch_of_scenes_is_refused),
        cmocka_unit_test(a_bad_detector_is_refused_with_its_cause),
        cmocka_unit_test(from_scratch_nothing_is_frozen),
        cmocka_unit_test(a_layer_is_refused_out_of_its_stage_or_on_inputs_that_do_not_fit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
