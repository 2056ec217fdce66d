#include "nn/detection/planner.h"

#include "nn/detection/geometry.h"
#include "nn/detection/proposals.h"
#include "nn/detection/sampling.h"
#include "nn/detection/suppression.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* The FPN paper's rule: a box of this size is pooled from the level whose stride is 2 ^ CANONICAL_OCTAVE. */
enum { CANONICAL_SIZE = 224, CANONICAL_OCTAVE = 4 };
enum { MAX_REGIONS = 1 << 24 };

struct fl_planner {
    const fl_graph *graph;
    int64_t width;              /* logits of a region */
    int octaves[FL_MAX_LEVELS]; /* log2 of the stride of each level that the RoIAlign reads */
    int32_t pooled_levels;
    fl_anchors anchors;
    fl_detector_targets targets;
    bool starved; /* memory could not be had */

    fl_extent *extents;
    fl_anchor_sample *samples;
    fl_region *regions;
    fl_box *boxes; /* training: one picture's proposals and objects; predicting: the regions, in pixels */
    float *logits, *deltas;

    fl_anchor_matches matches;
    fl_proposal_room room; /* its ranks serve for sampling and concluding too */
    uint32_t *indices;
};

static void *reserve(fl_planner *planner, int64_t count, size_t size) {
    void *memory = calloc((size_t)FL_MAX(count, 1), size);
    planner->starved |= !memory;
    return memory;
}

static void find_strides(fl_planner *planner) {
    const fl_graph *graph = planner->graph;
    const fl_node *align = &graph->nodes[graph->anchor_scores + 1];
    planner->pooled_levels = (int32_t)align->input_count;
    for (size_t i = 0; i < align->input_count; i++)
        planner->octaves[i] = (int)lround(
            log2((double)graph->nodes[0].shape.height / (double)graph->nodes[align->inputs[i]].shape.height));
}

static fl_status start(fl_planner *planner, fl_engine_settings *settings, fl_error *error) {
    const fl_graph *graph = planner->graph;
    const fl_detector_settings *detector = &graph->detector;
    if (fl_graph_output(graph)->layer.kind != FL_LAYER_REGION_SCORES)
        return FL_REJECT(error, "a graph for scenes must end in region scores");
    const int64_t pictures = settings->max_batch, tested = pictures * detector->testing.proposals;
    const int64_t trained = settings->trains ? pictures : 0;
    settings->max_regions = FL_MAX(tested, trained * detector->region_samples);
    settings->max_anchors = trained * detector->anchor_samples;
    if (settings->max_regions > MAX_REGIONS || settings->max_anchors > MAX_REGIONS)
        return FL_REJECT(error, "a batch of %" PRId64 " pictures is too large: it may have %d regions",
                         pictures, MAX_REGIONS);
    planner->width = fl_graph_output(graph)->shape.channels;
    find_strides(planner);

    planner->extents = reserve(planner, (int64_t)graph->count, sizeof(fl_extent));
    if (planner->starved)
        return FL_NO_MEMORY(error);
    fl_graph_measure(graph, pictures, planner->extents);
    fl_anchors_lay(&planner->anchors, graph, planner->extents);
    const int64_t anchors = settings->trains ? planner->anchors.count : 0;
    const int64_t candidates = FL_MAX(detector->training.candidates, detector->testing.candidates);
    const int64_t proposals = FL_MAX(detector->training.proposals, detector->testing.proposals);
    const int64_t ranks = (FL_MAX_LEVELS + 1) * candidates +
                          FL_MAX_LIKELY_CLASSES * detector->testing.proposals + detector->anchor_samples;
    planner->samples = reserve(planner, settings->max_anchors, sizeof(fl_anchor_sample));
    planner->regions = reserve(planner, settings->max_regions, sizeof(fl_region));
    planner->boxes = reserve(planner, FL_MAX(tested, proposals + FL_MAX_OBJECTS), sizeof(fl_box));
    planner->logits = reserve(planner, tested * planner->width, sizeof(float));
    planner->deltas = reserve(planner, tested * planner->width * FL_BOX_DELTAS, sizeof(float));
    planner->matches.marks = reserve(planner, anchors, sizeof(uint8_t));
    planner->matches.objects = reserve(planner, anchors, sizeof(uint32_t));
    planner->room.ranks = reserve(planner, ranks, sizeof(fl_rank));
    planner->room.survivors = reserve(planner, proposals * FL_MAX_LEVELS * FL_SURVIVOR_FLOATS, sizeof(float));
    planner->indices = reserve(planner, proposals + FL_MAX_OBJECTS, sizeof(uint32_t));
    return planner->starved ? FL_NO_MEMORY(error) : FL_OK;
}

fl_status fl_planner_new(const fl_graph *graph, fl_engine_settings *settings, fl_planner **planner,
                         fl_error *error) {
    *planner = calloc(1, sizeof **planner);
    if (!*planner)
        return FL_NO_MEMORY(error);
    (*planner)->graph = graph;
    const fl_status status = start(*planner, settings, error);
    if (status != FL_OK) {
        fl_planner_free(*planner);
        *planner = NULL;
    }
    return status;
}

void fl_planner_free(fl_planner *planner) {
    if (!planner)
        return;
    free(planner->extents);
    free(planner->samples);
    free(planner->regions);
    free(planner->boxes);
    free(planner->logits);
    free(planner->deltas);
    free(planner->matches.marks);
    free(planner->matches.objects);
    free(planner->room.ranks);
    free(planner->room.survivors);
    free(planner->indices);
    free(planner);
}

/* A box may pass the edge by a pixel, for the sake of rounding. */
static fl_status check_objects(const fl_scene *scene, int64_t classes, fl_error *error) {
    if (scene->object_count < 0 || scene->object_count > FL_MAX_OBJECTS ||
        (scene->object_count > 0 && !scene->objects))
        return FL_REJECT(error, "a picture must list 0 to %d objects", FL_MAX_OBJECTS);
    for (int32_t i = 0; i < scene->object_count; i++) {
        const fl_box box = scene->objects[i].box;
        const int32_t label = scene->objects[i].label;
        if (label < 0 || label >= classes)
            return FL_REJECT(error, "label %" PRId32 " is outside the model's classes, 0 to %" PRId64, label,
                             classes - 1);
        if (!(box.left >= -1 && box.left < box.right && box.right <= (float)scene->width + 1 &&
              box.top >= -1 && box.top < box.bottom && box.bottom <= (float)scene->height + 1))
            return FL_REJECT(error,
                             "the box %g,%g to %g,%g has no area, or is not within its picture of %" PRId32
                             "x%" PRId32,
                             box.left, box.top, box.right, box.bottom, scene->width, scene->height);
    }
    return FL_OK;
}

fl_status fl_planner_begin(fl_planner *planner, fl_batch_pass *pass, fl_error *error) {
    const fl_batch *batch = pass->batch;
    if (!batch->inputs || !batch->scenes)
        return FL_REJECT(error, "the model takes scenes, and the batch has none");
    FL_TRY(fl_graph_measure_scenes(planner->graph, batch->size, batch->height, batch->width, planner->extents,
                                   error));
    for (int64_t i = 0; i < batch->size; i++) {
        const fl_scene *scene = &batch->scenes[i];
        if (scene->height < 1 || scene->height > batch->height || scene->width < 1 ||
            scene->width > batch->width)
            return FL_REJECT(
                error, "a picture of %" PRId32 "x%" PRId32 " does not fit its batch of %" PRId64 "x%" PRId64,
                scene->width, scene->height, batch->width, batch->height);
        if (pass->purpose == FL_TO_TRAIN)
            FL_TRY(check_objects(scene, planner->width - 1, error));
    }
    fl_anchors_lay(&planner->anchors, planner->graph, planner->extents);
    planner->targets = (fl_detector_targets){.regions = planner->regions};
    pass->extents = planner->extents;
    return FL_OK;
}

void fl_planner_sample_anchors(fl_planner *planner, const fl_batch_pass *pass, fl_random *random) {
    fl_anchor_sample *next = planner->samples;
    for (int32_t picture = 0; picture < pass->batch->size; picture++) {
        const fl_scene *scene = &pass->batch->scenes[picture];
        fl_anchors_match(&planner->anchors, scene, &planner->matches);
        const int64_t count =
            fl_sample_anchors(&planner->anchors, scene, &planner->matches,
                              planner->graph->detector.anchor_samples, random, planner->room.ranks, next);
        for (int64_t i = 0; i < count; i++)
            (next++)->picture = picture;
    }
    planner->targets.anchors = planner->samples;
    planner->targets.anchor_count = next - planner->samples;
}

/* A picture with neither proposals nor objects is its own region, so that even a model that has diverged
 * takes its step and shows it. */
static int64_t choose_to_train(fl_planner *planner, const fl_scene *scene, int32_t picture,
                               const fl_anchor_outputs *outputs, fl_random *random, fl_region *regions) {
    const fl_detector_settings *detector = &planner->graph->detector;
    fl_box *boxes = planner->boxes;
    int64_t count =
        fl_propose(&planner->anchors, outputs, picture, scene, detector->training, planner->room, boxes);
    for (int32_t i = 0; i < scene->object_count; i++)
        if (scene->objects[i].kind != FL_OBJECT_CROWD)
            boxes[count++] = scene->objects[i].box;
    if (count == 0)
        boxes[count++] = (fl_box){0, 0, (float)scene->width, (float)scene->height};
    return fl_sample_regions(boxes, count, scene, detector->region_samples, random, planner->indices,
                             regions);
}

static int64_t choose_to_predict(fl_planner *planner, const fl_scene *scene, int32_t picture,
                                 const fl_anchor_outputs *outputs, fl_region *regions) {
    fl_box *boxes = planner->boxes + planner->targets.region_count;
    const int64_t count = fl_propose(&planner->anchors, outputs, picture, scene,
                                     planner->graph->detector.testing, planner->room, boxes);
    for (int64_t i = 0; i < count; i++)
        regions[i] = (fl_region){.box = boxes[i]};
    return count;
}

/* Gives a region its level, and turns its box from pixels into that level's cells. */
static void place(const fl_planner *planner, int32_t picture, fl_region *region) {
    const fl_box box = region->box;
    const float octave = CANONICAL_OCTAVE + log2f(sqrtf(fl_box_area(box)) / CANONICAL_SIZE) + 1e-6F;
    int32_t level = 0;
    while (level + 1 < planner->pooled_levels && octave >= (float)planner->octaves[level + 1])
        level++;
    const float scale = ldexpf(1, -planner->octaves[level]);
    region->picture = picture;
    region->level = level;
    region->box = (fl_box){box.left * scale, box.top * scale, box.right * scale, box.bottom * scale};
}

void fl_planner_choose_regions(fl_planner *planner, fl_batch_pass *pass, const fl_anchor_outputs *outputs,
                               fl_random *random) {
    fl_detector_targets *targets = &planner->targets;
    const bool training = pass->purpose == FL_TO_TRAIN;
    targets->region_count = 0;
    for (int32_t picture = 0; picture < pass->batch->size; picture++) {
        const fl_scene *scene = &pass->batch->scenes[picture];
        fl_region *regions = planner->regions + targets->region_count;
        const int64_t count = training ? choose_to_train(planner, scene, picture, outputs, random, regions)
                                       : choose_to_predict(planner, scene, picture, outputs, regions);
        for (int64_t i = 0; i < count; i++)
            place(planner, picture, &regions[i]);
        targets->region_count += count;
    }
    fl_graph_measure_regions(planner->graph, targets->region_count, planner->extents);
    pass->targets = targets;
    pass->logits = training ? NULL : planner->logits;
    pass->deltas = training ? NULL : planner->deltas;
}

void fl_planner_conclude(fl_planner *planner, const fl_batch_pass *pass, fl_detection *detections,
                         int32_t *counts) {
    const int64_t width = planner->width;
    int64_t end = 0;
    for (int64_t picture = 0; picture < pass->batch->size; picture++) {
        const int64_t first = end;
        while (end < planner->targets.region_count && planner->regions[end].picture == picture)
            end++;
        const fl_verdicts verdicts = {planner->boxes + first, pass->logits + first * width,
                                      pass->deltas + first * width * FL_BOX_DELTAS, end - first, width};
        counts[picture] = fl_conclude(&verdicts, &pass->batch->scenes[picture], planner->room.ranks,
                                      detections + picture * FL_MAX_DETECTIONS);
    }
}
