/* Batch norm and group norm. The state is the figures of each set. */
#include "nn/cpu/normalisation.h"
#include "nn/cpu/plain/plain.h"

/* One value of a set. */
typedef struct {
    int64_t index, channel;
} member;

static size_t match(const fl_engine *engine, const fl_node *chain, size_t length) {
    (void)engine, (void)length;
    return fl_is_norm(chain);
}

static fl_status plan(fl_operation *operation, fl_error *error) {
    operation->state =
        fl_memory_reserve(&operation->engine->memory, fl_norm_count_sets(operation), sizeof(fl_norm_figures));
    return fl_operation_plan_plain(operation, error);
}

static member member_at(const fl_activation *input, fl_norm_set set, int64_t i) {
    const int64_t pixels = fl_activation_pixels(input),
                  run = (set.channels.end - set.channels.begin) * pixels;
    const int64_t within = set.channels.begin * pixels + i % run;
    return (member){(set.rows.begin + i / run) * input->stride + within, within / pixels};
}

static fl_norm_figures measure(const fl_operation *operation, fl_norm_set set) {
    const fl_activation *input = operation->input;
    double sum = 0, squares = 0;
    for (int64_t i = 0; i < set.size; i++)
        sum += input->values[member_at(input, set, i).index];
    const double mean = sum / (double)set.size;
    for (int64_t i = 0; i < set.size; i++) {
        const double deviation = input->values[member_at(input, set, i).index] - mean;
        squares += deviation * deviation;
    }
    return fl_norm_adopt(operation, set, mean, squares / (double)set.size);
}

static double standardise(const fl_activation *input, fl_norm_figures figures, member at) {
    return (input->values[at.index] - figures.mean) * figures.scale;
}

static void forward(fl_operation *operation) {
    const float *weights = operation->weight->planes[FL_WEIGHTS],
                *biases = operation->bias->planes[FL_WEIGHTS];
    fl_norm_figures *figures = operation->state;
    for (int64_t s = 0; s < fl_norm_count_sets(operation); s++) {
        const fl_norm_set set = fl_norm_set_at(operation, s);
        figures[s] = fl_norm_measures(operation)
                         ? measure(operation, set)
                         : fl_norm_running_figures(operation->engine, operation->nodes, s);
        for (int64_t i = 0; i < set.size; i++) {
            const member at = member_at(operation->input, set, i);
            operation->output->values[at.index] =
                (float)(standardise(operation->input, figures[s], at) * weights[at.channel] +
                        biases[at.channel]);
        }
    }
}

static void pass_back(const fl_operation *operation, fl_norm_set set, fl_norm_figures figures) {
    const fl_activation *input = operation->input;
    const float *weights = operation->weight->planes[FL_WEIGHTS], *gradient = operation->output->gradient;

    /* What reaches each value through the set's mean, and through its variance. */
    double by_mean = 0, by_variance = 0;
    for (int64_t i = 0; i < set.size; i++) {
        const member at = member_at(input, set, i);
        const double standard = standardise(input, figures, at);
        operation->bias->gradient[at.channel] += gradient[at.index];
        operation->weight->gradient[at.channel] += (float)(gradient[at.index] * standard);
        if (fl_norm_measures(operation)) {
            by_mean += (double)gradient[at.index] * weights[at.channel] / (double)set.size;
            by_variance += gradient[at.index] * standard * weights[at.channel] / (double)set.size;
        }
    }
    for (int64_t i = 0; input->gradient && i < set.size; i++) {
        const member at = member_at(input, set, i);
        const double direct = (double)gradient[at.index] * weights[at.channel];
        input->gradient[at.index] +=
            (float)(figures.scale * (direct - by_mean - standardise(input, figures, at) * by_variance));
    }
}

static void backward(fl_operation *operation) {
    const fl_norm_figures *figures = operation->state;
    fl_plain_begin_gradients(operation);
    for (int64_t s = 0; s < fl_norm_count_sets(operation); s++)
        pass_back(operation, fl_norm_set_at(operation, s), figures[s]);
}

const fl_operation_type fl_plain_normalisation = {match, plan, forward, backward, NULL};
