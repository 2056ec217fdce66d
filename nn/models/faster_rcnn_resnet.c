/* torchvision's Faster R-CNN on resnet_fpn_backbone, with its defaults for a pretrained backbone. */
#include "nn/models/faster_rcnn.h"

#include "base/text.h"

enum { TRAINABLE_STAGES = FL_RCNN_OPTION_COUNT, FROZEN_NORM };
enum { LAYERS = 4, STAGES = LAYERS + 1, STEM_CHANNELS = 64, EXPANSION = 4 };

typedef struct {
    fl_graph *graph;
    bool bottleneck;
    bool frozen_norm, frozen;        /* the latter for all of the stage being added */
    char path[FL_MAX_NODE_NAME + 1]; /* of the block being added */
} builder;

/* A convolution, and the batch norm that follows it. */
typedef struct {
    const char *name, *norm;
    int64_t channels, kernel, stride;
    bool ends_branch;
} unit;

/* A branch whose norm trains starts as nothing, so that a deep network trains from scratch. */
static fl_status add_unit(const builder *self, unit given, size_t input, fl_error *error) {
    fl_graph *graph = self->graph;
    const bool frozen_norm = self->frozen || self->frozen_norm;
    const fl_layer convolution = {.kind = FL_LAYER_CONVOLUTION,
                                  .outputs = given.channels,
                                  .window = {given.kernel, given.stride, given.kernel / 2},
                                  .unbiased = true,
                                  .start = FL_START_FAN_OUT};
    const fl_layer norm = {.kind = FL_LAYER_BATCH_NORM,
                           .start = given.ends_branch && !frozen_norm ? FL_START_ZERO : FL_START_STANDARD};
    const size_t weight = graph->layout.count, convolved = graph->count;
    FL_TRY(fl_model_add(graph, convolution, &input, 1, error, "%s.%s", self->path, given.name));
    FL_TRY(fl_model_add(graph, norm, &convolved, 1, error, "%s.%s", self->path, given.norm));
    for (size_t i = weight; i < graph->layout.count; i++)
        if (i == weight ? self->frozen : frozen_norm)
            fl_graph_freeze(graph, i);
    return FL_OK;
}

static fl_status add_block(const builder *self, int64_t width, int64_t stride, fl_error *error) {
    fl_graph *graph = self->graph;
    const int64_t channels = self->bottleneck ? EXPANSION * width : width;
    const unit basic[] = {{"conv1", "bn1", width, 3, stride, false}, {"conv2", "bn2", channels, 3, 1, true}};
    const unit bottleneck[] = {{"conv1", "bn1", width, 1, 1, false},
                               {"conv2", "bn2", width, 3, stride, false},
                               {"conv3", "bn3", channels, 1, 1, true}};
    const unit downsample = {"downsample.0", "downsample.1", channels, 1, stride, false};
    size_t input = fl_model_last(graph);
    if (stride > 1 || graph->nodes[input].shape.channels != channels)
        FL_TRY(add_unit(self, downsample, input, error));
    const size_t shortcut = fl_model_last(graph);
    const unit *next = self->bottleneck ? bottleneck : basic;
    for (; !next->ends_branch; next++) {
        FL_TRY(add_unit(self, *next, input, error));
        FL_TRY(fl_model_add_relu(graph, error));
        input = fl_model_last(graph);
    }
    FL_TRY(add_unit(self, *next, input, error));
    const size_t both[] = {fl_model_last(graph), shortcut};
    FL_TRY(fl_model_add(graph, (fl_layer){.kind = FL_LAYER_ADD}, both, 2, error, "%s", self->path));
    return fl_model_add_relu(graph, error);
}

static fl_status build(fl_graph *graph, bool bottleneck, const int blocks[LAYERS],
                       const fl_model_value *values, int64_t classes, fl_error *error) {
    const int64_t frozen_stages = STAGES - values[TRAINABLE_STAGES].whole;
    const fl_layer pool = {.kind = FL_LAYER_MAX_POOL, .window = {3, 2, 1}};
    builder self = {graph, bottleneck, values[FROZEN_NORM].whole != 0, frozen_stages > 0, "backbone.body"};
    FL_TRY(add_unit(&self, (unit){"conv1", "bn1", STEM_CHANNELS, 7, 2, false}, 0, error));
    FL_TRY(fl_model_add_relu(graph, error));
    FL_TRY(fl_graph_append(graph, "backbone.body.maxpool", pool, error));
    fl_rcnn_stages stages = {.count = LAYERS, .pooled = LAYERS};
    for (int layer = 0; layer < LAYERS; layer++) {
        self.frozen = layer + 1 < frozen_stages;
        for (int block = 0; block < blocks[layer]; block++) {
            fl_format(self.path, sizeof self.path, "backbone.body.layer%d.%d", layer + 1, block);
            FL_TRY(add_block(&self, (int64_t)STEM_CHANNELS << layer, layer > 0 && block == 0 ? 2 : 1, error));
        }
        stages.nodes[layer] = fl_model_last(graph);
    }
    return fl_rcnn_add_heads(graph, &stages, values, classes, error);
}

static fl_status build_18(fl_graph *graph, const fl_model_value *values, int64_t classes, fl_error *error) {
    return build(graph, false, (const int[]){2, 2, 2, 2}, values, classes, error);
}

static fl_status build_50(fl_graph *graph, const fl_model_value *values, int64_t classes, fl_error *error) {
    return build(graph, true, (const int[]){3, 4, 6, 3}, values, classes, error);
}

static const fl_model_option from_scratch[] = {{"trainable_stages", STAGES}, {"frozen_norm", 0}};

#define RESNET_DETECTOR                                                                                      \
    .sample_kind = FL_SAMPLE_SCENE,                                                                          \
    .options =                                                                                               \
        {FL_RCNN_OPTIONS(false), [TRAINABLE_STAGES] = {"trainable_stages", FL_RANGE_COUNT, 3, STAGES},       \
         [FROZEN_NORM] = {"frozen_norm", FL_RANGE_COUNT, 1, 1}},                                             \
    .scratch_options = from_scratch, .scratch_option_count = FL_COUNT(from_scratch),                         \
    .detector = fl_rcnn_settings

const fl_model_type fl_faster_rcnn_r18_fpn_model = {
    .name = "faster_rcnn_r18_fpn", RESNET_DETECTOR, .build = build_18};
const fl_model_type fl_faster_rcnn_r50_fpn_model = {
    .name = "faster_rcnn_r50_fpn", RESNET_DETECTOR, .build = build_50};
