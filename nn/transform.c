#include "nn/transform.h"

#include "nn/network_state.h"

#include <string.h>

fl_status fl_transform_set_anchor(fl_network *network, const float *anchor, fl_error *error) {
    if (!network->settings.anchored)
        return FL_REJECT(error, "this network was made without a pull");
    return network->backend->write(network->engine, FL_ANCHOR, anchor, error);
}

fl_status fl_transform_set_offsets(fl_network *network, const float *offsets, fl_error *error) {
    if (!network->settings.offset)
        return FL_REJECT(error, "this network was made without offsets");
    return network->backend->write(network->engine, FL_OFFSETS, offsets, error);
}

bool fl_transform_infer_gradient(const fl_network *network, size_t tensor, const void *state,
                                 const float *change, float *gradient) {
    const fl_tensor *about = &network->graph->layout.tensors[tensor];
    const fl_course *course = &network->course;
    if (course->distance.of_gradient == 0 || network->multipliers[tensor] == 0)
        return false;
    const bool carries = state && network->settings.moments > 0;
    for (size_t i = 0; i < (size_t)about->size; i++) {
        float momentum = 0;
        if (carries)
            memcpy(&momentum,
                   (const char *)state + fl_network_moment_offset(network, 0) +
                       ((size_t)about->offset + i) * sizeof momentum,
                   sizeof momentum);
        const double distance = -change[i] / network->multipliers[tensor];
        gradient[i] =
            (float)((distance - course->distance.of_momentum * momentum) / course->distance.of_gradient);
    }
    return true;
}
