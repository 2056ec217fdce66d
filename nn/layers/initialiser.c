#include "nn/layers/initialiser.h"

#include "nn/layers/gru.h"

#include <float.h>
#include <math.h>

#define TRUNCATION 2.0

static bool is_amount(double value) {
    return value >= 0 && value <= FLT_MAX;
}

fl_status fl_tensor_settings_check(const fl_tensor_settings *settings, const char *role, fl_error *error) {
    const fl_initialiser *given = &settings->initialiser;
    if ((unsigned)given->fill > FL_FILL_MSRA || (unsigned)given->fan > FL_FAN_AVERAGE)
        return FL_REJECT(error, "its %s has an unknown initialiser", role);
    if (!is_amount(fabs(given->value)) || !is_amount(fabs(given->mean)) || !is_amount(fabs(given->low)) ||
        !is_amount(fabs(given->high)))
        return FL_REJECT(error, "the numbers of its %s's initialiser must be finite", role);
    if (given->fill == FL_FILL_UNIFORM && given->low > given->high)
        return FL_REJECT(error, "its %s cannot be uniform from %g to %g", role, given->low, given->high);
    if (!is_amount(given->deviation))
        return FL_REJECT(error, "its %s's deviation must be finite and at least 0", role);
    if (!is_amount(settings->penalty.l1) || !is_amount(settings->penalty.l2))
        return FL_REJECT(error, "its %s's regulariser must be finite and at least 0", role);
    if (!is_amount(settings->rate))
        return FL_REJECT(error, "its %s's rate multiplier must be finite and at least 0", role);
    return FL_OK;
}

static double find_fan(const fl_graph *graph, const fl_node *node, const fl_tensor *tensor, fl_fan fan) {
    if (tensor->rank < 2)
        return (double)tensor->size;
    const fl_tensor *own = &graph->layout.tensors[node->first_tensor];
    const double in = fl_is_recurrent(node->layer.kind)
                          ? (double)(own[FL_FROM_INPUT].shape[1] + own[FL_FROM_STATE].shape[1])
                          : (double)tensor->size / (double)tensor->shape[0];
    const double out = (double)tensor->size / (double)tensor->shape[1];
    return fan == FL_FAN_IN ? in : fan == FL_FAN_OUT ? out : (in + out) / 2;
}

static double draw_truncated(fl_random *random) {
    for (;;) {
        const double value = fl_random_normal(random);
        if (fabs(value) <= TRUNCATION)
            return value;
    }
}

static double draw(const fl_initialiser *given, double fan, fl_random *random) {
    switch (given->fill) {
    case FL_FILL_UNIFORM:
        return given->low + (given->high - given->low) * fl_random_uniform(random);
    case FL_FILL_NORMAL:
        return given->mean + given->deviation * fl_random_normal(random);
    case FL_FILL_TRUNCATED_NORMAL:
        return given->mean + given->deviation * draw_truncated(random);
    case FL_FILL_XAVIER:
        return (2 * fl_random_uniform(random) - 1) * sqrt(3 / fan);
    case FL_FILL_MSRA:
        return fl_random_normal(random) * sqrt(2 / fan);
    default:
        return given->value;
    }
}

void fl_node_apply_initialisers(const fl_graph *graph, const fl_node *node, uint64_t seed, float *weights) {
    for (size_t t = 0; t < node->tensor_count; t++) {
        const fl_tensor_settings *settings = fl_node_tensor_settings(node, t);
        if (!settings || settings->initialiser.fill == FL_FILL_DEFAULT)
            continue;
        const fl_tensor *tensor = &graph->layout.tensors[node->first_tensor + t];
        const double fan = find_fan(graph, node, tensor, settings->initialiser.fan);
        fl_random random = fl_random_stream(seed, "initialiser", node->first_tensor + t, 0);
        for (int64_t i = 0; i < tensor->size; i++)
            weights[tensor->offset + i] = (float)draw(&settings->initialiser, fan, &random);
    }
}
