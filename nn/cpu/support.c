/* Only a detector's sampled anchors have a gradient. With channels last it stays confined to their pixels,
 * back through the convolutions of the proposal head as far as the first that reads more than one pixel. */
#include "nn/cpu/engine.h"

/* Whether the operation can go back from an output that has a support. */
static bool takes_support(const fl_operation *operation) {
    return operation->nodes->layer.kind == FL_LAYER_CONVOLUTION && operation->input_count == 1;
}

/* The pixels of this input to which the operation gives a gradient, or NULL for any. */
static fl_pixel_set *reach(const fl_operation *operation, size_t input, fl_pixel_set *levels) {
    const fl_layer *layer = &operation->nodes->layer;
    if (layer->kind == FL_LAYER_ANCHOR_SCORES)
        return &levels[input / 2];
    const bool pointwise =
        layer->window.kernel == 1 && layer->window.stride == 1 && layer->window.padding == 0;
    return takes_support(operation) && pointwise ? operation->output->support : NULL;
}

/* What all readers of an operation's output agree on, or NULL. */
static fl_pixel_set *common_reach(const fl_engine *engine, const fl_operation *writer, fl_pixel_set *levels) {
    fl_pixel_set *common = NULL;
    for (const fl_operation *reader = writer + 1; reader < engine->operations + engine->operation_count;
         reader++) {
        for (size_t i = 0; i < reader->input_count; i++) {
            if (reader->inputs[i] != writer->output)
                continue;
            fl_pixel_set *own = reach(reader, i, levels);
            if (!own || (common && own != common))
                return NULL;
            common = own;
        }
    }
    return common;
}

void fl_engine_find_supports(fl_engine *engine) {
    if (!engine->channels_last || !engine->settings.trains || engine->graph->sample_kind != FL_SAMPLE_SCENE)
        return;
    fl_pixel_set *levels = fl_memory_reserve(&engine->memory, FL_MAX_LEVELS, sizeof *levels);
    if (!levels)
        return;
    for (size_t i = 0; i < FL_MAX_LEVELS; i++)
        levels[i].pixels = fl_memory_reserve(&engine->memory, engine->settings.max_anchors, sizeof(int64_t));
    for (size_t i = engine->first_stage; i-- > 0;) {
        const fl_operation *operation = &engine->operations[i];
        if (takes_support(operation) && operation->output->needs_gradient)
            operation->output->support = common_reach(engine, operation, levels);
    }
}
