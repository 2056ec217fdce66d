/* The layers that end and begin a detector's stages. nn/detection/targets.h says what they compute. */
#include "nn/detection/targets.h"
#include "nn/layers/layer.h"

enum { MAX_ROI_SIDE = 64 };

/* The inputs of a level that is not there have no channels. */
static fl_status measure_anchor_scores(const fl_layer *layer, const fl_shape *inputs, fl_shape *output,
                                       fl_error *error) {
    (void)layer;
    for (size_t i = 0; i < FL_MAX_NODE_INPUTS && inputs[i].channels > 0; i += 2) {
        const fl_shape objectness = inputs[i], deltas = inputs[i + 1];
        if (objectness.channels != inputs[0].channels ||
            deltas.channels != FL_BOX_DELTAS * objectness.channels || deltas.height != objectness.height ||
            deltas.width != objectness.width)
            return FL_REJECT(error, "each level needs an objectness and four deltas for every anchor");
    }
    *output = (fl_shape){1, 1, 1};
    return FL_OK;
}

static fl_status declare_anchor_scores(fl_node *node, const fl_shape *inputs, fl_layout *layout,
                                       fl_error *error) {
    (void)layout;
    return measure_anchor_scores(&node->layer, inputs, &node->shape, error);
}

static fl_status declare_roi_align(fl_node *node, const fl_shape *inputs, fl_layout *layout,
                                   fl_error *error) {
    (void)layout;
    const int64_t side = node->layer.window.kernel;
    if (side < 1 || side > MAX_ROI_SIDE)
        return FL_REJECT(error, "the side of its output must be from 1 to %d", MAX_ROI_SIDE);
    for (size_t i = 1; i < node->input_count; i++)
        if (inputs[i].channels != inputs[0].channels)
            return FL_REJECT(error, "its levels must have the same number of channels");
    node->shape = (fl_shape){inputs[0].channels, side, side};
    return FL_OK;
}

static fl_status declare_region_scores(fl_node *node, const fl_shape *inputs, fl_layout *layout,
                                       fl_error *error) {
    (void)layout;
    const fl_shape logits = inputs[0], deltas = inputs[1];
    if (logits.channels < 2 || deltas.channels != FL_BOX_DELTAS * logits.channels ||
        fl_shape_size(logits) != logits.channels || fl_shape_size(deltas) != deltas.channels)
        return FL_REJECT(error, "it needs a logit and four deltas for the background and for each class");
    node->shape = logits;
    return FL_OK;
}

const fl_layer_type fl_anchor_scores_layer = {.input_count = 2,
                                              .per_level = true,
                                              .home = FL_IN_SCENES,
                                              .declare = declare_anchor_scores,
                                              .measure = measure_anchor_scores};
const fl_layer_type fl_roi_align_layer = {
    .input_count = 1, .per_level = true, .home = FL_IN_SCENES, .declare = declare_roi_align};
const fl_layer_type fl_region_scores_layer = {
    .input_count = 2, .home = FL_IN_SCENES, .declare = declare_region_scores};
