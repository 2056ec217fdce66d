#include "scenery.h"

enum { CLASSES = 4 };

trial scenery_detector(uint64_t seed) {
    const fl_model_option options[] = {
        {"short_side", SCENERY_SIDE},
        {"long_side", SCENERY_SIDE},
        {"channels", 8},
        {"anchor_size", 12},
        {"anchor_scales", (double)(1 + seed % 2)},
        {"anchor_samples", seed % 3 ? 40 : 2},
        {"region_samples", 11},
        {"pyramid", (double)(7 + 6 * seed)},
        {"roi_side", (double)(2 + seed % 3)},
        {"hidden", 21},
    };
    const fl_model_spec spec = {"faster_rcnn_tiny", 3, 0, 0, CLASSES, options, FL_COUNT(options)};
    fl_graph *graph;
    assert_ok(fl_model_build(&spec, &graph, &test_error));
    const trial subject = trial_of_graph(graph, seed);
    fl_random random = fl_random_stream(seed, "vectors", 0, 0);
    trial_unsettle_vectors(graph, subject.weights, &random);
    return subject;
}

static void draw_span(fl_random *random, int32_t side, float *start, float *end) {
    *start = (float)fl_random_below(random, (uint64_t)side - 8);
    *end = *start + 8 + (float)fl_random_below(random, (uint64_t)((float)side - *start - 7));
}

void scenery_draw(scenery *drawn, const trial *subject, int64_t pictures, int32_t height, int32_t width) {
    fl_random random = fl_random_stream((uint64_t)pictures, "scenery", (uint64_t)height, (uint64_t)width);
    drawn->batch = (fl_batch){.size = pictures,
                              .inputs = subject->inputs,
                              .scenes = drawn->scenes,
                              .height = height,
                              .width = width};
    for (int64_t i = 0; i < pictures; i++) {
        const int32_t count = i ? (int32_t)fl_random_below(&random, 2) : SCENERY_OBJECTS;
        drawn->scenes[i] = (fl_scene){height, width, count, drawn->objects[i]};
        for (fl_object *object = drawn->objects[i]; object < drawn->objects[i] + count; object++) {
            *object = (fl_object){.label = (int32_t)fl_random_below(&random, CLASSES)};
            draw_span(&random, width, &object->box.left, &object->box.right);
            draw_span(&random, height, &object->box.top, &object->box.bottom);
        }
    }
}
