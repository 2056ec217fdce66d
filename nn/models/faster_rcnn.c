/* torchvision's FeaturePyramidNetwork with LastLevelMaxPool, RPNHead, TwoMLPHead and FastRCNNPredictor. */
#include "nn/models/faster_rcnn.h"

#include "nn/detection/targets.h"

#include <math.h>

enum { COARSEST_STRIDE = 32, MAX_CLASSES = 1 << 16 };

/* Sizes double from level to level, and each level's divide its octave evenly. */
fl_detector_settings fl_rcnn_settings(const fl_model_value *values) {
    fl_detector_settings settings = {
        .framing = {values[FL_RCNN_SHORT_SIDE].whole, values[FL_RCNN_LONG_SIDE].whole, COARSEST_STRIDE},
        .ratios = {0.5F, 1, 2},
        .size_count = values[FL_RCNN_ANCHOR_SCALES].whole,
        .ratio_count = 3,
        .training = {values[FL_RCNN_CANDIDATES].whole, values[FL_RCNN_PROPOSALS].whole},
        .testing = {values[FL_RCNN_TEST_CANDIDATES].whole, values[FL_RCNN_TEST_PROPOSALS].whole},
        .anchor_samples = values[FL_RCNN_ANCHOR_SAMPLES].whole,
        .region_samples = values[FL_RCNN_REGION_SAMPLES].whole};
    for (int level = 0; level < FL_MAX_LEVELS; level++)
        for (int i = 0; i < settings.size_count; i++)
            settings.sizes[level][i] =
                (float)(values[FL_RCNN_ANCHOR_SIZE].number * exp2(level + i / (double)settings.size_count));
    return settings;
}

static fl_layer convolution(int64_t channels, int64_t kernel, fl_layer_start start) {
    return (fl_layer){
        .kind = FL_LAYER_CONVOLUTION, .outputs = channels, .window = {kernel, 1, kernel / 2}, .start = start};
}

/* There is a level for each stage, and one more. */
static fl_status add_pyramid(fl_graph *graph, const fl_rcnn_stages *stages, int64_t channels, size_t *levels,
                             fl_error *error) {
    const fl_layer lateral = convolution(channels, 1, FL_START_FAN_IN),
                   smooth = convolution(channels, 3, FL_START_FAN_IN);
    const fl_layer merge = {.kind = FL_LAYER_UPSAMPLE_ADD},
                   halve = {.kind = FL_LAYER_MAX_POOL, .window = {1, 2, 0}};
    size_t coarser = 0;
    for (size_t i = stages->count; i-- > 0;) {
        FL_TRY(
            fl_model_add(graph, lateral, &stages->nodes[i], 1, error, "backbone.fpn.inner_blocks.%zu.0", i));
        if (coarser) {
            const size_t both[] = {fl_model_last(graph), coarser};
            FL_TRY(fl_model_add(graph, merge, both, 2, error, "backbone.fpn.merge.%zu", i));
        }
        coarser = fl_model_last(graph);
        FL_TRY(fl_model_add(graph, smooth, &coarser, 1, error, "backbone.fpn.layer_blocks.%zu.0", i));
        levels[i] = fl_model_last(graph);
    }
    FL_TRY(fl_model_add(graph, halve, &levels[stages->count - 1], 1, error, "backbone.fpn.extra_blocks"));
    levels[stages->count] = fl_model_last(graph);
    return FL_OK;
}

/* The first level's layer owns the tensors, and is left in `*owner`. */
static fl_status add_shared(fl_graph *graph, const char *name, fl_layer layer, size_t input, size_t level,
                            size_t *owner, fl_error *error) {
    layer.borrows = *owner;
    if (level > 0)
        return fl_model_add(graph, layer, &input, 1, error, "rpn.head.%s.level%zu", name, level);
    *owner = graph->count;
    return fl_model_add(graph, layer, &input, 1, error, "rpn.head.%s", name);
}

static fl_status add_proposal_head(fl_graph *graph, const size_t *levels, size_t count, fl_error *error) {
    const int64_t anchors = graph->detector.size_count * graph->detector.ratio_count;
    const fl_layer mix = convolution(graph->nodes[levels[0]].shape.channels, 3, FL_START_SMALL);
    const fl_layer objectness = convolution(anchors, 1, FL_START_SMALL);
    const fl_layer deltas = convolution(FL_BOX_DELTAS * anchors, 1, FL_START_SMALL);
    size_t owners[3] = {0}, outputs[FL_MAX_NODE_INPUTS];
    for (size_t i = 0; i < count; i++) {
        FL_TRY(add_shared(graph, "conv.0.0", mix, levels[i], i, &owners[0], error));
        FL_TRY(fl_model_add_relu(graph, error));
        const size_t mixed = fl_model_last(graph);
        FL_TRY(add_shared(graph, "cls_logits", objectness, mixed, i, &owners[1], error));
        outputs[2 * i] = fl_model_last(graph);
        FL_TRY(add_shared(graph, "bbox_pred", deltas, mixed, i, &owners[2], error));
        outputs[2 * i + 1] = fl_model_last(graph);
    }
    return fl_model_add(graph, (fl_layer){.kind = FL_LAYER_ANCHOR_SCORES}, outputs, 2 * count, error, "rpn");
}

static fl_status add_box_head(fl_graph *graph, int64_t hidden, int64_t classes, fl_error *error) {
    FL_TRY(fl_model_add_hidden(graph, "roi_heads.box_head.fc6", hidden, error));
    FL_TRY(fl_model_add_hidden(graph, "roi_heads.box_head.fc7", hidden, error));
    const size_t features = fl_model_last(graph), outputs[] = {features + 1, features + 2};
    const fl_layer deltas = {.kind = FL_LAYER_LINEAR, .outputs = FL_BOX_DELTAS * (classes + 1)};
    FL_TRY(fl_model_add_linear(graph, "roi_heads.box_predictor.cls_score", classes + 1, error));
    FL_TRY(fl_model_add(graph, deltas, &features, 1, error, "roi_heads.box_predictor.bbox_pred"));
    return fl_model_add(graph, (fl_layer){.kind = FL_LAYER_REGION_SCORES}, outputs, 2, error, "roi_heads");
}

fl_status fl_rcnn_add_heads(fl_graph *graph, const fl_rcnn_stages *stages, const fl_model_value *values,
                            int64_t classes, fl_error *error) {
    const fl_layer align = {.kind = FL_LAYER_ROI_ALIGN, .window.kernel = values[FL_RCNN_ROI_SIDE].whole};
    size_t levels[FL_MAX_LEVELS] = {0};
    if (classes > MAX_CLASSES)
        return FL_REJECT(error, "a detector has at most %d classes", MAX_CLASSES);
    FL_TRY(add_pyramid(graph, stages, values[FL_RCNN_PYRAMID].whole, levels, error));
    FL_TRY(add_proposal_head(graph, levels, stages->count + 1, error));
    FL_TRY(fl_model_add(graph, align, levels, stages->pooled, error, "roi_heads.box_roi_pool"));
    return add_box_head(graph, values[FL_RCNN_HIDDEN].whole, classes, error);
}
