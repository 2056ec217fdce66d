#include "nn/cpu/plain/plain.h"
#include "nn/cpu/roi.h"

static size_t match(const fl_engine *engine, const fl_node *chain, size_t length) {
    (void)engine, (void)length;
    return chain->layer.kind == FL_LAYER_ROI_ALIGN;
}

static void align_bin(const fl_operation *operation, int64_t row, int64_t bin, bool is_backward) {
    const fl_region *region = &operation->engine->pass->targets->regions[row];
    const fl_activation *map = operation->inputs[region->level], *output = operation->output;
    const int64_t side = output->shape.width;
    const fl_box box = region->box;
    const fl_roi_taps down = fl_roi_bin(box.top, box.bottom, bin / side, side, map->shape.height);
    const fl_roi_taps across = fl_roi_bin(box.left, box.right, bin % side, side, map->shape.width);
    for (int64_t channel = 0; channel < output->shape.channels; channel++) {
        const int64_t out = row * output->stride + fl_activation_at(output, channel, bin);
        double sum = 0;
        for (int y = 0; y < down.count; y++) {
            for (int x = 0; x < across.count; x++) {
                const int64_t pixel = down.cells[y] * map->shape.width + across.cells[x];
                const int64_t in = region->picture * map->stride + fl_activation_at(map, channel, pixel);
                const float weight = down.weights[y] * across.weights[x];
                if (!is_backward)
                    sum += (double)weight * map->values[in];
                else if (map->gradient)
                    map->gradient[in] += weight * output->gradient[out];
            }
        }
        if (!is_backward)
            output->values[out] = (float)sum;
    }
}

static void align(const fl_operation *operation, bool is_backward) {
    for (int64_t row = 0; row < operation->output->rows; row++)
        for (int64_t bin = 0; bin < fl_activation_pixels(operation->output); bin++)
            align_bin(operation, row, bin, is_backward);
}

static void forward(fl_operation *operation) {
    align(operation, false);
}

static void backward(fl_operation *operation) {
    fl_plain_begin_gradients(operation);
    align(operation, true);
}

const fl_operation_type fl_plain_roi_align = {match, fl_operation_plan_plain, forward, backward, NULL};
