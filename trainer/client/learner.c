#include "trainer/client/learner.h"

#include <inttypes.h>
#include <stdlib.h>

fl_weights fl_turn_weights(const fl_turn *turn) {
    return (fl_weights){turn->parts, turn->weights, turn->personal};
}

fl_status fl_turn_room(const fl_parts *parts, float **whole, fl_error *error) {
    *whole = parts->plain ? NULL : malloc((size_t)parts->layout->size * sizeof(float));
    if (!parts->plain && !*whole)
        return FL_FAIL(error, "out of memory for a model of %" PRId64 " values", parts->layout->size);
    return FL_OK;
}

const float *fl_turn_unpack(const fl_turn *turn, float *whole) {
    const fl_layout *layout = turn->parts->layout;
    if (turn->parts->plain)
        return turn->weights;
    fl_weights weights = fl_turn_weights(turn);
    for (size_t i = 0; i < layout->count; i++)
        fl_weights_get(&weights, i, whole + layout->tensors[i].offset);
    return whole;
}

void fl_turn_pack(const fl_turn *turn, const float *trained) {
    const fl_layout *layout = turn->parts->layout;
    if (trained == turn->delta) {
        for (int64_t i = 0; i < layout->size; i++)
            turn->delta[i] -= turn->weights[i];
        return;
    }
    fl_weights weights = fl_turn_weights(turn);
    for (size_t i = 0; i < layout->count; i++)
        fl_weights_subtract(&weights, i, trained + layout->tensors[i].offset, turn->delta, turn->personal);
}
