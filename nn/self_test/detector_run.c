/* A case's run on pictures. */
#include "nn/backend.h"
#include "nn/self_test/subject.h"

#include <stdlib.h>

enum { ANCHORS_OF_A_LEVEL = 6 }; /* the most that are sampled from one picture */

typedef struct {
    const fl_subject *subject;
    const fl_test_case *test;
    const fl_graph *graph;
    fl_record *record;
    fl_random random;
    const fl_backend *backend;
    fl_engine *engine;
    fl_engine_settings settings;
    fl_rule rule;

    fl_batch batch;
    fl_detector_targets targets;
    fl_batch_pass pass;
    fl_extent *extents;
    fl_scene *scenes;
    fl_anchor_sample *anchors;
    fl_region *regions;
    float *inputs, *logits, *deltas, *plane;
} run;

static int32_t draw_below(run *self, int64_t bound) {
    return (int32_t)fl_random_below(&self->random, (uint64_t)bound);
}

static const fl_node *anchor_scores(const run *self) {
    return &self->graph->nodes[self->graph->anchor_scores];
}

static int64_t count_anchors(const run *self, size_t level) {
    return fl_shape_size(self->extents[anchor_scores(self)->inputs[2 * level]].shape);
}

/* Short strides make some samples share a cell. */
static void draw_anchors(run *self, int32_t picture) {
    for (size_t level = 0; level < anchor_scores(self)->input_count / 2; level++) {
        const int64_t count = count_anchors(self, level);
        int32_t index = draw_below(self, count / 4 + 1);
        for (int i = 0; i < ANCHORS_OF_A_LEVEL && index < count; i++) {
            fl_anchor_sample *sample = &self->anchors[self->targets.anchor_count++];
            *sample = (fl_anchor_sample){.picture = picture, .level = (int32_t)level, .index = index};
            sample->is_object = !self->test->no_objects && draw_below(self, 2);
            fl_draw_values(&self->random, sample->deltas, FL_BOX_DELTAS, 0.3);
            index += i % 2 ? 1 : 1 + draw_below(self, count / 3 + 1);
        }
    }
}

/* A third are narrower than a cell, and many reach past an edge, some by more than a cell. */
static void draw_span(run *self, int64_t cells, float *low, float *high) {
    const double centre = fl_random_uniform(&self->random) * (double)cells;
    const double longest = draw_below(self, 3) ? (double)cells + 3 : 1;
    const double length = fl_random_uniform(&self->random) * longest;
    *low = (float)(centre - length / 2);
    *high = (float)(centre + length / 2);
}

static void draw_regions(run *self, int32_t picture, int64_t count) {
    const fl_node *roi_align = anchor_scores(self) + 1;
    const int64_t classes = fl_graph_output(self->graph)->shape.channels;
    for (int64_t i = 0; i < count; i++) {
        fl_region *region = &self->regions[self->targets.region_count++];
        *region = (fl_region){.picture = picture, .level = draw_below(self, (int64_t)roi_align->input_count)};
        const fl_shape level = self->extents[roi_align->inputs[region->level]].shape;
        draw_span(self, level.width, &region->box.left, &region->box.right);
        draw_span(self, level.height, &region->box.top, &region->box.bottom);
        region->target = self->test->no_objects ? 0 : draw_below(self, classes);
        fl_draw_values(&self->random, region->deltas, FL_BOX_DELTAS, 0.3);
    }
}

/* Odd steps of a case that varies have upright pictures. */
static fl_status run_first_stage(run *self, fl_purpose purpose, int step, fl_anchor_outputs *outputs,
                                 fl_error *error) {
    const fl_test_case *test = self->test;
    const bool upright = test->varies && step % 2;
    const int64_t height = upright ? test->input.width - step : test->input.height,
                  width = upright ? test->input.height - 2 * (int64_t)step : test->input.width;
    self->batch = (fl_batch){.size = fl_step_size(test, step, test->batch),
                             .inputs = self->inputs,
                             .scenes = self->scenes,
                             .height = height,
                             .width = width};
    for (int64_t i = 0; i < self->batch.size; i++)
        self->scenes[i] = (fl_scene){.height = (int32_t)height, .width = (int32_t)width};
    fl_draw_values(&self->random, self->inputs, self->batch.size * test->input.channels * height * width, 1);
    FL_TRY(fl_graph_measure_scenes(self->graph, self->batch.size, height, width, self->extents, error));
    self->pass = (fl_batch_pass){.purpose = purpose, .batch = &self->batch, .extents = self->extents};
    if (purpose == FL_TO_PREDICT) {
        self->pass.logits = self->logits;
        self->pass.deltas = self->deltas;
    }
    FL_TRY(self->backend->forward(self->engine, &self->pass, error));
    return self->backend->read_anchors(self->engine, outputs, error);
}

/* The second of three pictures has no regions. */
static fl_status run_second_stage(run *self, int step, fl_error *error) {
    const bool training = self->pass.purpose == FL_TO_TRAIN;
    self->targets =
        (fl_detector_targets){.anchors = training ? self->anchors : NULL, .regions = self->regions};
    for (int32_t picture = 0; picture < self->batch.size; picture++) {
        if (training)
            draw_anchors(self, picture);
        if (picture != 1 || self->batch.size != 3)
            draw_regions(self, picture, fl_step_size(self->test, step, self->test->regions));
    }
    fl_graph_measure_regions(self->graph, self->targets.region_count, self->extents);
    self->pass.targets = &self->targets;
    return self->backend->forward_regions(self->engine, &self->pass, error);
}

static void record_anchors(run *self, const fl_anchor_outputs *outputs, const char *when) {
    for (size_t level = 0; level < anchor_scores(self)->input_count / 2; level++) {
        const fl_level_outputs *found = &outputs->levels[level];
        const int64_t count = self->batch.size * count_anchors(self, level);
        fl_record_values(self->record, found->objectness, count, "level %zu's objectness %s", level, when);
        fl_record_values(self->record, found->deltas, count * FL_BOX_DELTAS, "level %zu's deltas %s", level,
                         when);
    }
}

static fl_status train(run *self, int step, fl_error *error) {
    const fl_backend *backend = self->backend;
    const fl_optimizer_settings *optimizer = &self->subject->optimizer;
    fl_anchor_outputs outputs;
    FL_TRY(run_first_stage(self, FL_TO_TRAIN, step, &outputs, error));
    if (step == 0)
        record_anchors(self, &outputs, "in the first step");
    FL_TRY(run_second_stage(self, step, error));
    const fl_update update =
        fl_optimizer_step(optimizer, self->rule, fl_step_rate(self->test, step), (uint64_t)step + 1);
    FL_TRY(backend->backward(self->engine, self->settings.fused ? &update : NULL, error));
    if (self->settings.fused)
        return FL_OK;
    FL_TRY(backend->clip(self->engine, optimizer->clip, error));
    return backend->update(self->engine, &update, error);
}

static fl_status predict(run *self, fl_error *error) {
    fl_anchor_outputs outputs;
    FL_TRY(run_first_stage(self, FL_TO_PREDICT, 0, &outputs, error));
    record_anchors(self, &outputs, "after training");
    FL_TRY(run_second_stage(self, 0, error));
    const int64_t count = self->targets.region_count * fl_graph_output(self->graph)->shape.channels;
    fl_record_values(self->record, self->logits, count, "the regions' logits after training");
    fl_record_values(self->record, self->deltas, count * FL_BOX_DELTAS, "the regions' deltas after training");
    return FL_OK;
}

static fl_status perform(run *self, fl_error *error) {
    const fl_layout *layout = &self->graph->layout;
    FL_TRY(self->backend->write(self->engine, FL_WEIGHTS, self->subject->weights, error));
    for (int step = 0; step < self->test->steps; step++)
        FL_TRY(train(self, step, error));
    fl_totals totals;
    FL_TRY(self->backend->take_totals(self->engine, &totals, error));
    fl_record_totals(self->record, &totals, "in training");
    FL_TRY(predict(self, error));
    FL_TRY(self->backend->read(self->engine, FL_WEIGHTS, self->plane, error));
    fl_record_changes(self->record, layout, self->subject->weights, self->plane, self->test->steps);
    for (int i = 0; i < self->settings.moments; i++) {
        FL_TRY(self->backend->read(self->engine, FL_FIRST_MOMENT + i, self->plane, error));
        fl_record_moment(self->record, layout, i, self->plane);
    }
    return FL_OK;
}

static fl_status prepare(run *self, const fl_venue *venue, fl_error *error) {
    const fl_test_case *test = self->test;
    fl_engine_settings *settings = &self->settings;
    *settings = (fl_engine_settings){.ordinal = venue->device.ordinal,
                                     .tf32 = venue->tf32,
                                     .deterministic = venue->deterministic,
                                     .cpu_path = venue->cpu_path,
                                     .threads = venue->threads,
                                     .max_batch = test->batch,
                                     .max_regions = test->batch * test->regions};
    if (test->steps) {
        const fl_optimizer_settings *optimizer = &self->subject->optimizer;
        FL_TRY(fl_optimizer_check(optimizer, self->graph->layout.count, &self->rule, error));
        settings->max_anchors = test->batch * FL_MAX_LEVELS * ANCHORS_OF_A_LEVEL;
        settings->trains = true;
        settings->fused = optimizer->clip == 0;
        settings->moments = fl_rule_moments(self->rule);
        settings->rate_multipliers = optimizer->rate_multipliers;
    }
    const size_t logits = (size_t)(settings->max_regions * fl_graph_output(self->graph)->shape.channels);
    self->extents = calloc(self->graph->count, sizeof *self->extents);
    self->scenes = calloc((size_t)test->batch, sizeof *self->scenes);
    self->anchors = calloc((size_t)settings->max_anchors + 1, sizeof *self->anchors);
    self->regions = calloc((size_t)settings->max_regions, sizeof *self->regions);
    self->inputs = calloc((size_t)(test->batch * fl_shape_size(test->input)), sizeof *self->inputs);
    self->logits = calloc(logits, sizeof *self->logits);
    self->deltas = calloc(logits * FL_BOX_DELTAS, sizeof *self->deltas);
    self->plane = calloc((size_t)self->graph->layout.size, sizeof *self->plane);
    if (!self->extents || !self->scenes || !self->anchors || !self->regions || !self->inputs ||
        !self->logits || !self->deltas || !self->plane)
        return FL_NO_MEMORY(error);
    return self->backend->create(self->graph, settings, &self->engine, error);
}

fl_status fl_run_detector(const fl_subject *subject, const fl_venue *venue, fl_record *record,
                          fl_error *error) {
    run self = {.subject = subject,
                .test = subject->test,
                .graph = subject->graph,
                .record = record,
                .random = fl_random_stream(subject->seed, "samples", 0, 0),
                .backend = venue->device.backend};
    fl_status status = prepare(&self, venue, error);
    if (status == FL_OK)
        status = perform(&self, error);
    if (self.engine)
        self.backend->destroy(self.engine);
    void *const buffers[] = {self.extents, self.scenes, self.anchors, self.regions,
                             self.inputs,  self.logits, self.deltas,  self.plane};
    for (size_t i = 0; i < FL_COUNT(buffers); i++)
        free(buffers[i]);
    return status;
}
