/* A detector that trains from scratch on a CPU: nine convolutions with group norm under a narrow pyramid. The
 * coarse stages cost little, and let it see objects that fill the picture. */
#include "nn/models/faster_rcnn.h"

enum { CHANNELS = FL_RCNN_OPTION_COUNT, GROUPS = 8, STAGES = 5, FIRST_LEVEL = 3 };

/* torchvision's Conv2dNormActivation. The first of a stage halves the picture. */
static fl_status add_block(fl_graph *graph, int stage, int block, int64_t channels, fl_error *error) {
    const fl_layer convolution = {.kind = FL_LAYER_CONVOLUTION,
                                  .outputs = channels,
                                  .window = {3, block == 0 ? 2 : 1, 1},
                                  .unbiased = true};
    const fl_layer norm = {.kind = FL_LAYER_GROUP_NORM, .groups = GROUPS};
    const size_t input = fl_model_last(graph), convolved = input + 1;
    FL_TRY(fl_model_add(graph, convolution, &input, 1, error, "backbone.body.stage%d.%d.0", stage, block));
    FL_TRY(fl_model_add(graph, norm, &convolved, 1, error, "backbone.body.stage%d.%d.1", stage, block));
    return fl_model_add_relu(graph, error);
}

static fl_status build(fl_graph *graph, const fl_model_value *values, int64_t classes, fl_error *error) {
    fl_rcnn_stages stages = {.pooled = 1};
    if (values[CHANNELS].whole % GROUPS != 0)
        return FL_REJECT(error, "option channels must be a multiple of %d", GROUPS);
    for (int stage = 1; stage <= STAGES; stage++) {
        const int64_t channels = values[CHANNELS].whole << (FL_MIN(stage, FIRST_LEVEL) - 1);
        for (int block = 0; block < (stage == 1 ? 1 : 2); block++)
            FL_TRY(add_block(graph, stage, block, channels, error));
        if (stage >= FIRST_LEVEL)
            stages.nodes[stages.count++] = fl_model_last(graph);
    }
    return fl_rcnn_add_heads(graph, &stages, values, classes, error);
}

const fl_model_type fl_faster_rcnn_tiny_model = {
    .name = "faster_rcnn_tiny",
    .sample_kind = FL_SAMPLE_SCENE,
    .options = {FL_RCNN_OPTIONS(true), [CHANNELS] = {"channels", FL_RANGE_SIZE, 16, 256}},
    .detector = fl_rcnn_settings,
    .build = build,
};
