/* The host's part of a detector, against plain statements of its rules, on seeded random cases. */
#include "nn/detection/geometry.h"
#include "nn/detection/planner.h"
#include "nn/detection/sampling.h"
#include "nn/detection/suppression.h"
#include "tests/support/check.h"

#include <math.h>
#include <stdlib.h>

enum { SIDE = 128, CLASSES = 3, OBJECTS = 12, MAX_ANCHORS = 2048, PICTURES = 2 };

static float draw(fl_random *random, double low, double high) {
    return (float)(low + (high - low) * fl_random_uniform(random));
}

/* Half of them have whole coordinates, which makes for ties. */
static fl_box draw_box(fl_random *random, int32_t width, int32_t height) {
    const float across = expf(draw(random, 0, log(width))), down = expf(draw(random, 0, log(height)));
    const float left = draw(random, 0, (float)width - across), top = draw(random, 0, (float)height - down);
    if (fl_random_below(random, 2))
        return (fl_box){left, top, left + across, top + down};
    return (fl_box){floorf(left), floorf(top), ceilf(left + across), ceilf(top + down)};
}

static fl_scene draw_scene(fl_random *random, fl_object objects[OBJECTS]) {
    const fl_scene scene = {1 + (int32_t)fl_random_below(random, SIDE),
                            1 + (int32_t)fl_random_below(random, SIDE),
                            (int32_t)fl_random_below(random, OBJECTS + 1), objects};
    for (int i = 0; i < scene.object_count; i++)
        objects[i] = (fl_object){draw_box(random, scene.width, scene.height), i % CLASSES,
                                 (fl_object_kind)fl_random_below(random, 3)};
    return scene;
}

static fl_graph *tiny(double anchor_size, double samples) {
    const fl_model_option options[] = {{"short_side", SIDE},         {"long_side", SIDE},
                                       {"anchor_size", anchor_size}, {"anchor_samples", samples},
                                       {"region_samples", samples},  {"candidates", 40}};
    const fl_model_spec spec = {.name = "faster_rcnn_tiny",
                                .classes = CLASSES,
                                .options = options,
                                .option_count = FL_COUNT(options)};
    fl_graph *graph;
    assert_ok(fl_model_build(&spec, &graph, &test_error));
    return graph;
}

static fl_anchors lay(const fl_graph *graph, int64_t height, int64_t width) {
    fl_extent extents[128];
    fl_anchors anchors;
    assert_true(graph->count <= FL_COUNT(extents));
    assert_ok(fl_graph_measure_scenes(graph, 1, height, width, extents, &test_error));
    fl_anchors_lay(&anchors, graph, extents);
    assert_true(anchors.count <= MAX_ANCHORS);
    return anchors;
}

TEST(decoding_undoes_encoding) {
    fl_random random = {1};
    for (int i = 0; i < 1000; i++) {
        const fl_box box = draw_box(&random, 60, 60), from = draw_box(&random, 60, 60);
        const fl_coding coding = i % 2 ? FL_ANCHOR_CODING : FL_REGION_CODING;
        float deltas[FL_BOX_DELTAS];
        fl_box_encode(box, from, coding, deltas);
        assert_true(fl_box_iou(fl_box_decode(deltas, from, coding), box) > 0.9999F);
    }
}

static float draw_wild(fl_random *random, float tame) {
    static const float wild[] = {NAN, INFINITY, -INFINITY, 3e38F, -3e38F, 0.0F, -0.0F, 1e-44F, 100, -100};
    return fl_random_below(random, 4) ? tame : wild[fl_random_below(random, FL_COUNT(wild))];
}

TEST(the_best_scores_come_out_in_order_and_the_earlier_of_equals_first) {
    enum { MOST = 600 };
    fl_random random = {2};
    for (int trial = 0; trial < 300; trial++) {
        const int64_t count = (int64_t)fl_random_below(&random, MOST),
                      wanted = 1 + (int64_t)fl_random_below(&random, trial % 2 ? 20 : MOST);
        float scores[MOST];
        for (int i = 0; i < count; i++) /* rising, falling, or few and often equal */
            scores[i] = draw_wild(&random,
                                  trial % 3 < 2 ? (float)(trial % 3 ? i : -i) : roundf(draw(&random, -5, 5)));
        fl_rank *ranks = malloc(2 * (size_t)wanted * sizeof *ranks);
        const int64_t found = fl_ranks_of_best(scores, count, 7, wanted, ranks);
        fl_ranks_sort(ranks, found);
        for (int64_t place = 0; place < wanted; place++) {
            int best = -1;
            for (int i = 0; i < count; i++)
                if (scores[i] > (best < 0 ? -INFINITY : scores[best]))
                    best = i;
            assert_int_equal(best >= 0, place < found);
            if (best < 0)
                break;
            assert_int_equal(fl_rank_index(ranks[place]), best + 7);
            assert_true(fl_rank_score(ranks[place]) == scores[best]);
            scores[best] = NAN;
        }
        free(ranks);
    }
}

TEST(a_box_survives_exactly_if_no_survivor_overlaps_it_too_much) {
    enum { BOXES = 400 };
    fl_random random = {3};
    for (int trial = 0; trial < 10; trial++) {
        const float threshold = trial % 2 ? 0.5F : 0.7F;
        float room[BOXES * FL_SURVIVOR_FLOATS];
        fl_box kept[BOXES];
        fl_survivors survivors = fl_survivors_in(room, BOXES);
        for (int i = 0; i < BOXES; i++) {
            const fl_box box = kept[survivors.count] = draw_box(&random, 12, 12);
            bool clear = true;
            for (int64_t k = 0; k < survivors.count; k++)
                clear &= fl_box_iou(kept[k], box) <= threshold;
            assert_int_equal(fl_survivors_admit(&survivors, box, threshold), clear);
        }
        assert_in_range(survivors.count, 70, BOXES - 20);
    }
}

static void mark_by_comparing_all_pairs(const fl_anchors *anchors, const fl_scene *scene, uint8_t *marks) {
    for (int k = 0; k < scene->object_count; k++) {
        float best = 0;
        for (int32_t i = 0; i < anchors->count; i++)
            best = fmaxf(best, fl_box_iou(scene->objects[k].box, fl_anchors_box(anchors, i)));
        for (int32_t i = 0; best > 0 && scene->objects[k].kind != FL_OBJECT_CROWD && i < anchors->count;
             i++) {
            const float iou = fl_box_iou(scene->objects[k].box, fl_anchors_box(anchors, i));
            if (iou >= 0.7F || iou == best)
                marks[i] = FL_ANCHOR_OBJECT;
            else if (iou >= 0.3F && marks[i] == FL_ANCHOR_BACKGROUND)
                marks[i] = FL_ANCHOR_IGNORED;
        }
    }
}

TEST(matching_near_each_object_equals_matching_all_pairs) {
    fl_random random = {4};
    for (int trial = 0; trial < 200; trial++) {
        fl_graph *graph = tiny(1 + trial % 40, 64);
        fl_object objects[OBJECTS];
        const fl_scene scene = draw_scene(&random, objects);
        const fl_anchors anchors = lay(graph, trial % 2 ? SIDE : scene.height, scene.width);
        uint8_t marks[MAX_ANCHORS], expected[MAX_ANCHORS] = {0};
        uint32_t listed[MAX_ANCHORS];
        fl_anchor_matches matches = {.marks = marks, .objects = listed};
        fl_anchors_match(&anchors, &scene, &matches);
        mark_by_comparing_all_pairs(&anchors, &scene, expected);
        assert_memory_equal(marks, expected, anchors.count);
        int64_t counts[3] = {0};
        for (int32_t i = 0; i < anchors.count; i++)
            counts[marks[i]]++;
        assert_int_equal(matches.background_count, counts[FL_ANCHOR_BACKGROUND]);
        assert_int_equal(matches.object_count, counts[FL_ANCHOR_OBJECT]);
        fl_graph_free(graph);
    }
}

/* Within five standard deviations. */
static void assert_drawn_evenly(int times, int trials, double chance) {
    assert_true(fabs(times - trials * chance) <= 5 * sqrt(trials * chance * (1 - chance)));
}

TEST(every_anchor_of_a_kind_is_as_likely_to_be_sampled) {
    enum { TRIALS = 3000, WANTED = 8 };
    fl_graph *graph = tiny(12, WANTED);
    const fl_anchors anchors = lay(graph, 32, 32);
    const fl_object objects[] = {
        {.box = {2, 2, 14, 14}}, {.box = {9, 9, 13, 13}}, {.box = {4, 5, 28, 30}}, {.box = {18, 2, 22, 5}}};
    const fl_scene scene = {32, 32, FL_COUNT(objects), objects};
    uint8_t marks[MAX_ANCHORS], expected[MAX_ANCHORS] = {0};
    uint32_t listed[MAX_ANCHORS];
    fl_anchor_matches matches = {.marks = marks, .objects = listed};
    int times[MAX_ANCHORS] = {0};
    fl_random random = {5};
    for (int trial = 0; trial < TRIALS; trial++) {
        fl_rank room[WANTED];
        fl_anchor_sample samples[WANTED];
        fl_anchors_match(&anchors, &scene, &matches);
        assert_int_equal(fl_sample_anchors(&anchors, &scene, &matches, WANTED, &random, room, samples),
                         WANTED);
        for (int i = 0; i < WANTED; i++)
            times[anchors.levels[samples[i].level].first + samples[i].index]++;
    }
    mark_by_comparing_all_pairs(&anchors, &scene, expected);
    assert_true(matches.object_count > WANTED / 2);
    const double chances[] = {WANTED / 2.0 / (double)matches.background_count, 0,
                              WANTED / 2.0 / (double)matches.object_count};
    for (int32_t i = 0; i < anchors.count; i++)
        assert_drawn_evenly(times[i], TRIALS, chances[expected[i]]);
    fl_graph_free(graph);
}

TEST(every_region_of_a_kind_is_as_likely_to_be_sampled) {
    enum { TRIALS = 3000, WANTED = 8, BOXES = 30 };
    const fl_object object = {{0, 0, 10, 10}, 1, FL_OBJECT_PLAIN};
    const fl_scene scene = {SIDE, SIDE, 1, &object};
    fl_box boxes[BOXES]; /* the first 11 have an IoU of 0.5 or more */
    for (int i = 0; i < BOXES; i++)
        boxes[i] = (fl_box){0, 0, (float)(10 + i), 10};
    int times[BOXES] = {0};
    fl_random random = {6};
    for (int trial = 0; trial < TRIALS; trial++) {
        uint32_t room[BOXES];
        fl_region regions[WANTED];
        assert_int_equal(fl_sample_regions(boxes, BOXES, &scene, WANTED, &random, room, regions), WANTED);
        for (int i = 0; i < WANTED; i++) {
            assert_int_equal(regions[i].target, regions[i].box.right <= 20 ? 2 : 0);
            times[(int)regions[i].box.right - 10]++;
        }
    }
    for (int i = 0; i < BOXES; i++)
        assert_drawn_evenly(times[i], TRIALS, i < 11 ? 2.0 / 11 : 6.0 / 19);
}

static void assert_within(fl_box box, float scale, const fl_scene *scene) {
    assert_true(box.left >= 0 && box.left < box.right && box.right * scale <= (float)scene->width + 1);
    assert_true(box.top >= 0 && box.top < box.bottom && box.bottom * scale <= (float)scene->height + 1);
}

static void assert_sound(const fl_batch_pass *pass, const fl_anchors *anchors,
                         const fl_engine_settings *limits) {
    const fl_detector_targets *targets = pass->targets;
    const int least = pass->purpose == FL_TO_TRAIN ? PICTURES : 0;
    assert_in_range(targets->anchor_count, least, limits->max_anchors);
    assert_in_range(targets->region_count, least, limits->max_regions);
    for (int64_t i = 0; i < targets->anchor_count; i++) {
        const fl_anchor_sample *sample = &targets->anchors[i];
        assert_in_range(sample->index, 0, anchors->levels[sample->level].count - 1);
        assert_true(isfinite(sample->deltas[0] + sample->deltas[1] + sample->deltas[2] + sample->deltas[3]));
    }
    for (int64_t i = 0; i < targets->region_count; i++) {
        const fl_region *region = &targets->regions[i];
        assert_in_range(region->picture, i ? region[-1].picture : 0, PICTURES - 1);
        assert_in_range(region->target, 0, CLASSES);
        assert_within(region->box, 8, &pass->batch->scenes[region->picture]);
        assert_true(isfinite(region->deltas[0] + region->deltas[1] + region->deltas[2] + region->deltas[3]));
    }
}

static void conclude_wildly(fl_planner *planner, const fl_batch_pass *pass, fl_random *random) {
    const int64_t logits = pass->targets->region_count * (CLASSES + 1);
    for (int64_t i = 0; i < logits * FL_BOX_DELTAS; i++) {
        pass->logits[i / FL_BOX_DELTAS] = draw_wild(random, draw(random, -3, 3));
        pass->deltas[i] = draw_wild(random, draw(random, -3, 3));
    }
    fl_detection detections[PICTURES * FL_MAX_DETECTIONS];
    int32_t counts[PICTURES];
    fl_planner_conclude(planner, pass, detections, counts);
    for (int64_t picture = 0; picture < PICTURES; picture++) {
        const fl_detection *found = detections + picture * FL_MAX_DETECTIONS;
        assert_in_range(counts[picture], 0, FL_MAX_DETECTIONS);
        for (int i = 0; i < counts[picture]; i++) {
            assert_true(found[i].score > 0.05F && found[i].score <= (i ? found[i - 1].score : 1));
            assert_in_range(found[i].label, 0, CLASSES - 1);
            assert_within(found[i].box, 1, &pass->batch->scenes[picture]);
        }
    }
}

TEST(any_outputs_give_a_sound_plan) {
    static float values[PICTURES * MAX_ANCHORS * FL_BOX_DELTAS];
    const fl_level_outputs levels[] = {
        {values, values}, {values + 1, values}, {values + 2, values}, {values + 3, values}};
    fl_random random = {7};
    for (int trial = 0; trial < 120; trial++) {
        fl_graph *graph = tiny(1 + trial % 30, trial % 7 ? 64 : 1);
        fl_engine_settings limits = {.max_batch = PICTURES, .trains = true};
        fl_planner *planner;
        assert_ok(fl_planner_new(graph, &limits, &planner, &test_error));
        for (size_t i = 0; i < FL_COUNT(values); i++)
            values[i] = trial % 5 ? draw_wild(&random, draw(&random, -1, 1)) : NAN;
        fl_object objects[PICTURES][OBJECTS];
        const fl_scene scenes[] = {draw_scene(&random, objects[0]), draw_scene(&random, objects[1])};
        const fl_batch batch = {.size = PICTURES,
                                .inputs = values,
                                .scenes = scenes,
                                .height = FL_MAX(scenes[0].height, scenes[1].height),
                                .width = FL_MAX(scenes[0].width, scenes[1].width)};
        fl_batch_pass pass = {.purpose = trial % 2 ? FL_TO_TRAIN : FL_TO_PREDICT, .batch = &batch};
        assert_ok(fl_planner_begin(planner, &pass, &test_error));
        if (pass.purpose == FL_TO_TRAIN)
            fl_planner_sample_anchors(planner, &pass, &random);
        fl_planner_choose_regions(planner, &pass, &(fl_anchor_outputs){levels}, &random);
        const fl_anchors anchors = lay(graph, batch.height, batch.width);
        assert_sound(&pass, &anchors, &limits);
        if (pass.purpose == FL_TO_PREDICT)
            conclude_wildly(planner, &pass, &random);
        fl_planner_free(planner);
        fl_graph_free(graph);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(decoding_undoes_encoding),
        cmocka_unit_test(the_best_scores_come_out_in_order_and_the_earlier_of_equals_first),
        cmocka_unit_test(a_box_survives_exactly_if_no_survivor_overlaps_it_too_much),
        cmocka_unit_test(matching_near_each_object_equals_matching_all_pairs),
        cmocka_unit_test(every_anchor_of_a_kind_is_as_likely_to_be_sampled),
        cmocka_unit_test(every_region_of_a_kind_is_as_likely_to_be_sampled),
        cmocka_unit_test(any_outputs_give_a_sound_plan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
