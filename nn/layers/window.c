/* Where the window of a convolution or a pooling goes. */
#include "nn/layers/layer.h"

#include <inttypes.h>

enum { MAX_WINDOW = 1024 };

static fl_status check_window(fl_window window, fl_error *error) {
    if (window.kernel < 1 || window.kernel > MAX_WINDOW || window.stride < 1 || window.stride > MAX_WINDOW)
        return FL_REJECT(error, "kernel and stride must be from 1 to %d", MAX_WINDOW);
    if (window.padding < 0 || window.padding >= window.kernel)
        return FL_REJECT(error, "padding must be from 0 to one less than the kernel");
    return FL_OK;
}

/* Gives the number of places, which is 0 if the side is too short. */
static int64_t fit_side(fl_window window, fl_fit fit, int64_t side, fl_travel *travel) {
    *travel = (fl_travel){window.kernel, window.stride, window.padding, window.padding};
    if (fit == FL_FIT_SAME) {
        const int64_t places = (side + window.stride - 1) / window.stride;
        const int64_t padding = FL_MAX((places - 1) * window.stride + window.kernel - side, 0);
        travel->before = padding / 2;
        travel->after = padding - travel->before;
        return places;
    }
    const int64_t room = side + 2 * window.padding - window.kernel;
    if (room < 0)
        return 0;
    const int64_t places = room / window.stride + 1;
    return places +
           (fit == FL_FIT_CEIL && room % window.stride && places * window.stride < side + window.padding);
}

static fl_status fit_window(const fl_layer *layer, fl_shape input, fl_slide *slide, fl_shape *output,
                            fl_error *error) {
    fl_window down = layer->window, across = layer->across.kernel ? layer->across : layer->window;
    if (layer->fit == FL_FIT_GLOBAL) {
        down = (fl_window){input.height, 1, 0};
        across = (fl_window){input.width, 1, 0};
    } else {
        FL_TRY(check_window(down, error));
        FL_TRY(check_window(across, error));
    }
    slide->counts_padding = layer->fit != FL_FIT_SAME;
    output->height = fit_side(down, layer->fit, input.height, &slide->down);
    output->width = fit_side(across, layer->fit, input.width, &slide->across);
    if (output->height == 0 || output->width == 0)
        return FL_REJECT(error, "an input of %s is too small for a window of %" PRId64 "x%" PRId64,
                         fl_shape_words(input).text, down.kernel, across.kernel);
    return FL_OK;
}

fl_status fl_layer_slide_window(const fl_layer *layer, const fl_shape *inputs, fl_shape *output,
                                fl_error *error) {
    fl_slide slide;
    return fit_window(layer, inputs[0], &slide, output, error);
}

/* Whether the window, rounding down, goes the same way. */
static bool travels_as(fl_travel travel, fl_window window, int64_t side, int64_t places) {
    fl_travel own;
    return fit_side(window, FL_FIT_FLOOR, side, &own) == places && own.kernel == travel.kernel &&
           own.stride == travel.stride && own.before == travel.before;
}

fl_status fl_layer_declare_window(fl_node *node, fl_shape input, fl_error *error) {
    fl_layer *layer = &node->layer;
    if ((unsigned)layer->fit > FL_FIT_GLOBAL)
        return FL_REJECT(error, "its window fits in an unknown way");
    FL_TRY(fit_window(layer, input, &node->slide, &node->shape, error));
    const fl_travel down = node->slide.down;
    layer->window = (fl_window){down.kernel, down.stride, down.before};
    node->irregular = layer->groups > 1 || down.kernel > MAX_WINDOW ||
                      !travels_as(down, layer->window, input.height, node->shape.height) ||
                      !travels_as(node->slide.across, layer->window, input.width, node->shape.width);
    return FL_OK;
}
