/* The CPU's back-end table: each stage as a walk over the planned operations or parameters. */
#include "base/text.h"
#include "nn/cpu/engine.h"
#include "nn/cpu/float_mode.h"
#include "nn/cpu/gradient.h"
#include "nn/cpu/loss.h"

#include <stdlib.h>

static void destroy(fl_engine *engine) {
    for (size_t i = 0; i < engine->operation_count; i++)
        if (engine->operations[i].type->release)
            engine->operations[i].type->release(&engine->operations[i]);
    fl_team_free(engine->team);
    fl_memory_free(&engine->memory);
    free(engine);
}

static fl_status start(fl_engine *engine, fl_error *error) {
    const int threads = engine->settings.threads;
    FL_TRY(fl_cpu_path_choose(engine->settings.cpu_path, &engine->path, error));
    fl_format(engine->description, sizeof engine->description, "cpu (%s, %d thread%s)", engine->path->name,
              threads, threads == 1 ? "" : "s");
    FL_TRY(fl_team_new(threads, &engine->team, error));
    return fl_engine_plan(engine, error);
}

static fl_status create(const fl_graph *graph, const fl_engine_settings *settings, fl_engine **engine,
                        fl_error *error) {
    fl_engine *made = malloc(sizeof *made);
    if (!made)
        return FL_NO_MEMORY(error);
    *made = (fl_engine){.graph = graph, .settings = *settings, .weights_version = 1, .frozen_version = 1};
    const fl_status status = start(made, error);
    if (status == FL_OK)
        *engine = made;
    else
        destroy(made);
    return status;
}

static const char *describe(const fl_engine *engine) {
    return engine->description;
}

static fl_status write_plane(fl_engine *engine, fl_plane plane, const void *values, fl_error *error) {
    (void)error;
    for (size_t i = 0; i < engine->graph->layout.count; i++)
        fl_parameter_write(&engine->parameters[i], plane, values);
    engine->weights_version += plane == FL_WEIGHTS;
    engine->frozen_version += plane == FL_WEIGHTS;
    return FL_OK;
}

static fl_status read_plane(fl_engine *engine, fl_plane plane, void *values, fl_error *error) {
    (void)error;
    for (size_t i = 0; i < engine->graph->layout.count; i++)
        fl_parameter_read(&engine->parameters[i], plane, values);
    return FL_OK;
}

/* Ends a stage that began with fl_float_mode_enter. */
static fl_status finish(const fl_engine *engine, fl_float_mode mode, fl_error *error) {
    fl_float_mode_restore(mode);
    return engine->failed ? FL_FAIL(error, "%s", engine->error.message) : FL_OK;
}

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

static void forward_samples(fl_engine *engine, const fl_batch_pass *pass) {
    fl_activation *output = &engine->activations[engine->graph->count - 1];
    if (engine->graph->sample_kind != FL_SAMPLE_TABLE || engine->graph->features > 0)
        fl_activation_write(&engine->activations[0], pass->batch->inputs);
    run_operations(engine, 0, engine->first_stage);
    if (engine->graph->sample_kind == FL_SAMPLE_SCENE)
        return;
    if (pass->purpose == FL_TO_PREDICT)
        fl_activation_read(output, pass->logits);
    else
        fl_apply_objective(output, pass, engine->graph->objective, &engine->totals);
}

/* The embedding reads the pass's items, and the scores find their own loss. */
static void forward_sessions(fl_engine *engine, const fl_batch_pass *pass) {
    run_operations(engine, 0, engine->operation_count);
    if (pass->purpose == FL_TO_EVALUATE) {
        engine->totals.samples += pass->sessions->unknown_targets;
        engine->totals.unknown += pass->sessions->unknown_targets;
    }
}

static fl_status forward(fl_engine *engine, const fl_batch_pass *pass, fl_error *error) {
    const fl_float_mode mode = fl_float_mode_enter();
    begin_stage(engine, pass, false);
    for (size_t i = 0; i < engine->graph->layout.count; i++)
        fl_parameter_forget_touches(&engine->parameters[i]);
    if (pass->sessions)
        forward_sessions(engine, pass);
    else
        forward_samples(engine, pass);
    return finish(engine, mode, error);
}

static fl_status read_anchors(fl_engine *engine, fl_anchor_outputs *outputs, fl_error *error) {
    (void)error;
    outputs->levels = engine->levels;
    return FL_OK;
}

static fl_status forward_regions(fl_engine *engine, const fl_batch_pass *pass, fl_error *error) {
    const fl_float_mode mode = fl_float_mode_enter();
    begin_stage(engine, pass, true);
    run_operations(engine, engine->first_stage, engine->operation_count);
    return finish(engine, mode, error);
}

static fl_status apply_update(fl_engine *engine, const fl_update *update, fl_error *error) {
    const fl_float_mode mode = fl_float_mode_enter();
    fl_gradient_apply(engine, update);
    engine->weights_version++;
    return finish(engine, mode, error);
}

static fl_status backward(fl_engine *engine, const fl_update *update, fl_error *error) {
    const fl_float_mode mode = fl_float_mode_enter();
    engine->fused_update = update;
    engine->gradient_scale = 1;
    for (size_t i = 0; i < engine->graph->layout.count; i++)
        engine->parameters[i].gradient_begun = false;
    for (size_t i = engine->operation_count; i-- > 0;)
        if (engine->operations[i].goes_back)
            engine->operations[i].type->backward(&engine->operations[i]);
    engine->fused_update = NULL;
    FL_TRY(finish(engine, mode, error));
    return update ? apply_update(engine, update, error) : FL_OK;
}

/* As torch.nn.utils.clip_grad_norm_. A norm of NaN spreads to every weight. */
static fl_status clip(fl_engine *engine, double max_norm, fl_error *error) {
    const fl_float_mode mode = fl_float_mode_enter();
    const double scale = max_norm / (fl_gradient_norm(engine) + 1e-6);
    if (!(scale >= 1))
        engine->gradient_scale = (float)scale;
    return finish(engine, mode, error);
}

static fl_status take_totals(fl_engine *engine, fl_totals *totals, fl_error *error) {
    (void)error;
    *totals = engine->totals;
    engine->totals = (fl_totals){0};
    return FL_OK;
}

const fl_backend fl_cpu_backend = {
    .version = FL_BACKEND_VERSION,
    .create = create,
    .destroy = destroy,
    .describe = describe,
    .write = write_plane,
    .read = read_plane,
    .forward = forward,
    .backward = backward,
    .clip = clip,
    .update = apply_update,
    .read_anchors = read_anchors,
    .forward_regions = forward_regions,
    .take_totals = take_totals,
};
