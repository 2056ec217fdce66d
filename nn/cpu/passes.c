#include "nn/cpu/passes.h"

#include "nn/cpu/loss.h"

static void run_operations(fl_engine *engine, size_t first, size_t end) {
    for (size_t i = first; i < end; i++)
        engine->operations[i].type->forward(&engine->operations[i]);
}

/* Gives the nodes of one stage their sizes in this pass. */
static void begin_stage(fl_engine *engine, const fl_batch_pass *pass, bool per_region) {
    engine->pass = pass;
    for (size_t i = 0; i < engine->graph->count; i++) {
        if (engine->graph->nodes[i].per_region == per_region) {
            fl_activation_resize(&engine->activations[i], pass->extents[i]);
            engine->activations[i].gradient_begun = false;
        }
    }
}

static void forward_samples(fl_engine *engine, const fl_batch_pass *pass, size_t end) {
    fl_activation *output = &engine->activations[engine->graph->count - 1];
    if (engine->graph->sample_kind != FL_SAMPLE_TABLE || engine->graph->features > 0)
        fl_activation_write(&engine->activations[0], pass->batch->inputs);
    run_operations(engine, 0, end);
    if (engine->graph->sample_kind == FL_SAMPLE_SCENE || end < engine->first_stage)
        return;
    if (pass->purpose == FL_TO_PREDICT)
        fl_activation_read(output, pass->logits);
    else
        fl_apply_objective(output, pass, engine->graph->objective, &engine->totals);
}

/* The embedding reads the pass's items, and the scores find their own loss. */
static void forward_sessions(fl_engine *engine, const fl_batch_pass *pass, size_t end) {
    run_operations(engine, 0, end);
    if (pass->purpose == FL_TO_EVALUATE) {
        engine->totals.samples += pass->sessions->unknown_targets;
        engine->totals.unknown += pass->sessions->unknown_targets;
    }
}

void fl_pass_forward(fl_engine *engine, const fl_batch_pass *pass, size_t end) {
    begin_stage(engine, pass, false);
    for (size_t i = 0; i < engine->graph->layout.count; i++)
        fl_parameter_forget_touches(&engine->parameters[i]);
    (pass->sessions ? forward_sessions : forward_samples)(engine, pass, end);
}

void fl_pass_forward_regions(fl_engine *engine, const fl_batch_pass *pass) {
    begin_stage(engine, pass, true);
    run_operations(engine, engine->first_stage, engine->operation_count);
}

void fl_pass_backward(fl_engine *engine, size_t first, size_t end) {
    for (size_t i = 0; i < engine->graph->layout.count; i++)
        engine->parameters[i].gradient_begun = false;
    for (size_t i = end; i-- > first;)
        if (engine->operations[i].goes_back)
            engine->operations[i].type->backward(&engine->operations[i]);
}
