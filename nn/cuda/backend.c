/* The GPU's back-end table. A training step is only staged until its update is known. Then it is sent in one
 * copy, and enqueued or replayed as a whole. */
#include "nn/cuda/backend.h"

#include "base/text.h"
#include "nn/cuda/operations/operations.h"
#include "nn/device.h"

#include <stdlib.h>
#include <string.h>

/* Any thread may be the caller, so each call sets the device. */
static fl_cuda_engine *enter(fl_engine *opaque) {
    fl_cuda_engine *engine = (fl_cuda_engine *)opaque;
    FL_CUDA(&engine->fault, cudaSetDevice(engine->settings.ordinal));
    return engine;
}

static fl_status leave(const fl_cuda_engine *engine, fl_error *error) {
    return engine->fault.failed
               ? FL_FAIL(error, "cuda:%d: %s", engine->settings.ordinal, engine->fault.error.message)
               : FL_OK;
}

static void destroy(fl_engine *opaque) {
    fl_cuda_engine *engine = (fl_cuda_engine *)opaque;
    cudaSetDevice(engine->settings.ordinal);
    fl_cuda_engine_free(engine);
}

static fl_status create(const fl_graph *graph, const fl_engine_settings *settings, fl_engine **made,
                        fl_error *error) {
    fl_cuda_engine *engine = calloc(1, sizeof *engine);
    if (!engine)
        return FL_NO_MEMORY(error);
    engine->graph = graph;
    engine->settings = *settings;
    enter((fl_engine *)engine);
    struct cudaDeviceProp properties = {0};
    FL_CUDA(&engine->fault, cudaGetDeviceProperties(&properties, settings->ordinal));
    fl_format(engine->description, sizeof engine->description, "cuda:%d (%.60s)", settings->ordinal,
              properties.name);
    fl_cuda_engine_start(engine);
    const fl_status status = leave(engine, error);
    if (status == FL_OK)
        *made = (fl_engine *)engine;
    else
        fl_cuda_engine_free(engine);
    return status;
}

static const char *describe(const fl_engine *opaque) {
    return ((const fl_cuda_engine *)opaque)->description;
}

static fl_status write_plane(fl_engine *opaque, fl_plane plane, const void *values, fl_error *error) {
    fl_cuda_engine *engine = enter(opaque);
    fl_cuda_planes_write(&engine->planes, &engine->post, plane, values);
    return leave(engine, error);
}

static fl_status read_plane(fl_engine *opaque, fl_plane plane, void *values, fl_error *error) {
    fl_cuda_engine *engine = enter(opaque);
    fl_cuda_planes_read(&engine->planes, &engine->post, plane, values);
    return leave(engine, error);
}

static void stage(fl_cuda_engine *engine, const fl_batch_pass *pass, size_t first, size_t end) {
    engine->pass = pass;
    engine->extents = pass->extents;
    engine->due = first;
    engine->due_end = end;
    for (size_t i = end; i-- > first;)
        if (engine->operations[i].type->stage)
            engine->operations[i].type->stage(&engine->operations[i]);
}

static void go_back(fl_cuda_engine *engine) {
    memset(engine->tensor_has_gradient, 0, engine->graph->layout.count * sizeof(bool));
    for (size_t i = 0; i < engine->graph->count; i++)
        engine->values[i].has_gradient = false;
    fl_cuda_follow(engine->side, engine->main); /* a recording can only wait for a lane that has joined it */
    for (size_t i = engine->operation_count; i-- > 0;)
        if (engine->operations[i].goes_back)
            engine->operations[i].type->backward(&engine->operations[i]);
    fl_cuda_follow(engine->main, engine->side);
}

static void enqueue(void *context) {
    fl_cuda_engine *engine = context;
    const bool trains = fl_cuda_is_training(engine);
    for (size_t i = engine->due; i < engine->due_end; i++) {
        fl_cuda_operation *operation = &engine->operations[i];
        if (operation->type->forward && !(trains && operation->type->is_loss))
            operation->type->forward(operation);
    }
    if (!trains || engine->due_end < engine->operation_count)
        return;
    go_back(engine);
    fl_cuda_update_run(&engine->planes, engine->main, engine->max_norm);
}

static void run(fl_cuda_engine *engine) {
    const fl_batch *batch = engine->pass->batch;
    fl_cuda_post_send(&engine->post);
    if (!fl_cuda_has_samples(engine) || engine->pass->purpose == FL_TO_PREDICT) {
        enqueue(engine);
        return;
    }
    const fl_cuda_step_kind kind = {batch->size, fl_cuda_is_training(engine),
                                    batch->resident ? batch->resident->pixels : NULL, engine->max_norm};
    fl_cuda_replay_run(&engine->replay, engine->main, kind, enqueue, engine);
}

static fl_status forward(fl_engine *opaque, const fl_batch_pass *pass, fl_error *error) {
    fl_cuda_engine *engine = enter(opaque);
    const bool detects = engine->graph->sample_kind == FL_SAMPLE_SCENE;
    for (int i = 0; i < engine->planes.table_count; i++)
        fl_cuda_table_clear(&engine->planes.tables[i]);
    engine->max_norm = 0;
    fl_cuda_post_begin(&engine->post);
    stage(engine, pass, 0, detects ? engine->second_stage : engine->operation_count);
    if (detects || pass->purpose != FL_TO_TRAIN)
        run(engine);
    return leave(engine, error);
}

static fl_status read_anchors(fl_engine *opaque, fl_anchor_outputs *outputs, fl_error *error) {
    fl_cuda_engine *engine = enter(opaque);
    *outputs = fl_cuda_read_anchors(&engine->operations[engine->second_stage]);
    return leave(engine, error);
}

static fl_status forward_regions(fl_engine *opaque, const fl_batch_pass *pass, fl_error *error) {
    fl_cuda_engine *engine = enter(opaque);
    stage(engine, pass, engine->second_stage, engine->operation_count);
    for (size_t i = 0; pass->purpose == FL_TO_TRAIN && i < engine->second_stage; i++)
        if (engine->operations[i].type->stage_targets)
            engine->operations[i].type->stage_targets(&engine->operations[i]);
    if (pass->purpose != FL_TO_TRAIN)
        run(engine);
    return leave(engine, error);
}

static fl_status apply_update(fl_engine *opaque, const fl_update *update, fl_error *error) {
    fl_cuda_engine *engine = enter(opaque);
    fl_cuda_update_stage(&engine->planes, &engine->post, update);
    run(engine);
    return leave(engine, error);
}

static fl_status backward(fl_engine *opaque, const fl_update *update, fl_error *error) {
    return update ? apply_update(opaque, update, error) : FL_OK;
}

static fl_status clip(fl_engine *opaque, double max_norm, fl_error *error) {
    (void)error;
    ((fl_cuda_engine *)opaque)->max_norm = max_norm;
    return FL_OK;
}

static void add_tally(fl_totals *totals, const fl_tally *tally, bool has_parts) {
    for (int part = 0; part < FL_LOSS_PARTS; part++) {
        totals->loss += tally->losses[part];
        totals->parts[part] += has_parts ? tally->losses[part] : 0;
    }
    totals->correct += (int64_t)tally->correct;
    totals->in_top_k += (int64_t)tally->in_top_k;
    totals->absolute_error += tally->absolute_error;
    totals->reciprocal_ranks += tally->reciprocal_ranks;
}

static fl_status take_totals(fl_engine *opaque, fl_totals *totals, fl_error *error) {
    fl_cuda_engine *engine = enter(opaque);
    const size_t bytes = (size_t)engine->tallies_used * sizeof(fl_tally);
    fl_cuda_post_fetch(&engine->post, engine->fetched_tallies, engine->tallies, bytes);
    FL_CUDA(&engine->fault, cudaStreamSynchronize(engine->main->stream));
    fl_cuda_zero(engine->main, engine->tallies, bytes);
    FL_TRY(leave(engine, error));
    *totals = engine->totals;
    for (int64_t i = 0; i < engine->tallies_used; i++)
        add_tally(totals, &engine->fetched_tallies[i], engine->graph->sample_kind == FL_SAMPLE_SCENE);
    engine->totals = (fl_totals){0};
    engine->tallies_used = 0;
    return FL_OK;
}

static const char *take_warning(fl_engine *opaque) {
    fl_cuda_engine *engine = (fl_cuda_engine *)opaque;
    if (!engine->replay.lost.failed || engine->has_warned)
        return NULL;
    engine->has_warned = true;
    return engine->replay.lost.error.message;
}

const fl_backend fl_cuda_backend = {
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
    .take_warning = take_warning,
};
