/* The CPU's back-end table: each stage as a walk over the planned operations or parameters. */
#include "base/text.h"
#include "nn/cpu/clipping.h"
#include "nn/cpu/float_mode.h"
#include "nn/cpu/gradient.h"
#include "nn/cpu/passes.h"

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
    if (plane == FL_WEIGHTS)
        fl_clipping_clear(engine);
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

static fl_status forward(fl_engine *engine, const fl_batch_pass *pass, fl_error *error) {
    const fl_float_mode mode = fl_float_mode_enter();
    fl_pass_forward(engine, pass, engine->first_stage);
    return finish(engine, mode, error);
}

static fl_status read_anchors(fl_engine *engine, fl_anchor_outputs *outputs, fl_error *error) {
    (void)error;
    outputs->levels = engine->levels;
    return FL_OK;
}

static fl_status forward_regions(fl_engine *engine, const fl_batch_pass *pass, fl_error *error) {
    const fl_float_mode mode = fl_float_mode_enter();
    fl_pass_forward_regions(engine, pass);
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
    fl_pass_backward(engine, 0, engine->operation_count);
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

static fl_status add_clipped(fl_engine *engine, const fl_batch_pass *pass, double max_norm, fl_error *error) {
    const fl_float_mode mode = fl_float_mode_enter();
    fl_clipping_add(engine, pass, max_norm);
    return finish(engine, mode, error);
}

static fl_status release_sum(fl_engine *engine, const float *noise, double divisor, fl_error *error) {
    const fl_float_mode mode = fl_float_mode_enter();
    fl_clipping_release(engine, noise, divisor);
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
    .add_clipped = add_clipped,
    .release_sum = release_sum,
};
