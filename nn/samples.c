#include "nn/samples.h"

#include <inttypes.h>
#include <math.h>

fl_status fl_samples_check_inputs(const fl_graph *graph, const fl_batch *batch, fl_error *error) {
    if (graph->sample_kind == FL_SAMPLE_IMAGE)
        return batch->inputs || batch->resident
                   ? FL_OK
                   : FL_REJECT(error, "the model takes images, and the batch has none");
    if ((graph->features > 0 && !batch->inputs) || (graph->id_columns > 0 && !batch->items))
        return FL_REJECT(error, "the model takes a table's rows, and the batch lacks their features or ids");
    for (int64_t i = 0; i < batch->size * graph->id_columns; i++)
        if (batch->items[i] < FL_UNKNOWN_ITEM || batch->items[i] >= graph->items)
            return FL_REJECT(error, "id %" PRId32 " is outside the model's categories, 0 to %" PRId64,
                             batch->items[i], graph->items - 1);
    return FL_OK;
}

static fl_status check_labels(const fl_batch *batch, int64_t classes, fl_error *error) {
    if (!batch->labels)
        return FL_REJECT(error, "the batch has no labels");
    for (int64_t i = 0; i < batch->size; i++)
        if (batch->labels[i] < 0 || batch->labels[i] >= classes)
            return FL_REJECT(error, "label %" PRId32 " is outside the model's classes, 0 to %" PRId64,
                             batch->labels[i], classes - 1);
    return FL_OK;
}

static fl_status check_targets(const float *targets, int64_t count, fl_loss loss, fl_error *error) {
    for (int64_t i = 0; i < count; i++) {
        if (!isfinite(targets[i]))
            return FL_REJECT(error, "a target must be finite, not %g", targets[i]);
        if (loss == FL_SIGMOID_CROSS_ENTROPY && (targets[i] < 0 || targets[i] > 1))
            return FL_REJECT(error, "the sigmoid cross-entropy needs targets from 0 to 1, not %g",
                             targets[i]);
    }
    return FL_OK;
}

fl_status fl_samples_take_answers(const fl_graph *graph, fl_batch_pass *pass, float *room, fl_error *error) {
    const fl_batch *batch = pass->batch;
    const fl_loss loss = graph->objective.loss;
    const int64_t outputs = fl_shape_size(fl_graph_output(graph)->shape);
    if (loss == FL_SOFTMAX_CROSS_ENTROPY)
        return check_labels(batch, outputs, error);
    pass->wanted = batch->targets ? batch->targets : room;
    if (batch->targets)
        return check_targets(batch->targets, batch->size * outputs, loss, error);
    FL_TRY(check_labels(batch,
                        outputs > 1                        ? outputs
                        : loss == FL_SIGMOID_CROSS_ENTROPY ? 2
                                                           : INT32_MAX,
                        error));
    for (int64_t row = 0; row < batch->size; row++)
        for (int64_t i = 0; i < outputs; i++)
            room[row * outputs + i] = (float)(outputs == 1 ? batch->labels[row] : batch->labels[row] == i);
    return FL_OK;
}
