#include "datasets/formats/scenes/builder.h"

#include "datasets/formats/scenes/finder.h"
#include "datasets/formats/scenes/mend.h"
#include "datasets/parallel.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { CLASSES_SHOWN = 8, FEWEST_FRACTIONS = 8 };

fl_status fl_scene_builder_start(fl_scene_builder *builder, const fl_data_source *source, fl_error *error) {
    *builder = (fl_scene_builder){.source = source,
                                  .allowed = source->expected ? source->expected->vocabulary : NULL};
    fl_vocabulary *names = NULL;
    FL_TRY(fl_vocabulary_new(&names, error));
    fl_data_shape shape = fl_scenes_shape(names);
    fl_status status = fl_dataset_new(&shape, 0, &builder->dataset, error);
    fl_data_shape_free(&shape);
    return status;
}

void fl_scene_builder_free(fl_scene_builder *builder) {
    fl_dataset_free(builder->dataset);
    fl_text_free(&builder->entries);
    fl_text_free(&builder->objects);
    fl_text_free(&builder->paths);
}

static fl_status refuse_label(const fl_scene_builder *builder, const char *name, fl_error *error) {
    size_t count = fl_vocabulary_size(builder->allowed);
    char known[256] = "";
    char hint[FL_MAX_ID_BYTES + 32] = "";
    const char *alike = NULL;
    fl_suggestion suggestion = {.word = name};
    for (size_t i = 0; i < count; i++) {
        const char *other = fl_vocabulary_id(builder->allowed, i);
        fl_suggestion_offer(&suggestion, other);
        alike = strcasecmp(other, name) == 0 ? other : alike;
        if (i <= CLASSES_SHOWN)
            fl_append(known, sizeof known, "%s%s", i ? ", " : "", i < CLASSES_SHOWN ? other : "...");
    }
    if (alike || suggestion.best)
        fl_format(hint, sizeof hint, ", perhaps to '%s'", alike ? alike : suggestion.best);
    return FL_REJECT(error,
                     "the label '%s' is not among the classes of %s (%s); change it%s, or add it to them",
                     name, builder->list ? builder->list : "the job", known, hint);
}

fl_status fl_scene_builder_label(fl_scene_builder *builder, const char *name, int32_t *label,
                                 fl_error *error) {
    FL_TRY(fl_class_name_add(builder->dataset->shape.vocabulary, name, label, error));
    return !builder->allowed || fl_vocabulary_find(builder->allowed, name) >= 0
               ? FL_OK
               : refuse_label(builder, name, error);
}

/* Far outside any picture, and within both a float and an int32_t. */
static double bounded(double value) {
    return fmin(fmax(value, -1e9), 1e9);
}

fl_box fl_stated_box(double left, double top, double right, double bottom) {
    return (fl_box){(float)bounded(left), (float)bounded(top), (float)bounded(right), (float)bounded(bottom)};
}

/* The folders stand for the pictures, which are too many to remember one by one. */
static fl_status note_folder(fl_scene_builder *builder, const char *picture, fl_error *error) {
    fl_path folder;
    fl_path_parent(&folder, picture);
    if (strcmp(folder.text, builder->last_folder.text) == 0)
        return FL_OK;
    builder->last_folder = folder;
    return fl_dataset_add_origin(builder->dataset, folder.text, error);
}

fl_status fl_scene_builder_add(fl_scene_builder *builder, const fl_stated_scene *scene, fl_error *error) {
    if (scene->object_count > FL_MAX_OBJECTS)
        return FL_REJECT(error, "%s has %zu objects, past the limit of %d; cut the picture into tiles",
                         scene->path, scene->object_count, FL_MAX_OBJECTS);
    if (builder->entries.size / sizeof(fl_scene_entry) == FL_MAX_SAMPLES)
        return FL_REJECT(error, "there are more than the limit of %d pictures", FL_MAX_SAMPLES);
    if (builder->source->names_only)
        return FL_OK;
    fl_scene_entry entry = {.path = builder->paths.size,
                            .first_object = builder->objects.size / sizeof(fl_object),
                            .id = scene->id,
                            .height = (int32_t)bounded(scene->height),
                            .width = (int32_t)bounded(scene->width),
                            .object_count = (int32_t)scene->object_count,
                            .wrong_name = scene->wrong_name};
    fl_text_add(&builder->entries, &entry, sizeof entry);
    fl_text_add(&builder->paths, scene->path, strlen(scene->path) + 1);
    if (scene->object_count > 0)
        fl_text_add(&builder->objects, scene->objects, scene->object_count * sizeof(fl_object));
    if (builder->entries.failed || builder->paths.failed || builder->objects.failed)
        return FL_NO_MEMORY(error);
    return note_folder(builder, scene->path, error);
}

typedef struct {
    const fl_dataset *dataset;
    fl_image_header *headers;
} inspection;

static fl_status check_picture(void *context, size_t index, fl_error *error) {
    const inspection *self = context;
    const char *path = fl_dataset_scene(self->dataset, index).path;
    FL_TRY(fl_require_file(path, error));
    return fl_image_check(path, &self->headers[index], error);
}

/* A conversion from YOLO's format often leaves its fractions, which as pixels would train nothing. */
static fl_status check_units(const fl_scene_builder *builder, fl_error *error) {
    const fl_object *objects = (const fl_object *)(const void *)builder->objects.data;
    size_t count = builder->objects.size / sizeof *objects;
    for (size_t i = 0; i < count; i++)
        if (fmaxf(objects[i].box.right, objects[i].box.bottom) > 2)
            return FL_OK;
    if (count < FEWEST_FRACTIONS)
        return FL_OK;
    return FL_REJECT(
        error,
        "the boxes of %s and the pictures with it seem to be fractions of their size; convert them to pixels",
        builder->paths.data);
}

static fl_bytes *take_block(fl_text *text) {
    fl_bytes *block = fl_bytes_copy(text->data ? text->data : "", text->size);
    fl_text_free(text);
    return block;
}

fl_status fl_scene_builder_finish(fl_scene_builder *builder, fl_dataset **dataset, fl_error *error) {
    FL_TRY(check_units(builder, error));
    fl_dataset *made = *dataset = builder->dataset;
    builder->dataset = NULL;
    made->shape = fl_scenes_shape(made->shape.vocabulary);
    made->size = builder->entries.size / sizeof(fl_scene_entry);
    made->scenes = (fl_scene_entry *)(void *)builder->entries.data;
    builder->entries = (fl_text){0};
    made->paths = take_block(&builder->paths);
    made->objects = take_block(&builder->objects);
    free(made->labels);
    made->labels = calloc(made->size + 1, sizeof *made->labels);
    fl_image_header *headers = calloc(made->size + 1, sizeof *headers);
    fl_status status = made->paths && made->objects && made->labels && headers
                           ? fl_parallel_each(made->size, check_picture, &(inspection){made, headers}, error)
                           : FL_NO_MEMORY(error);
    if (status == FL_OK)
        fl_scenes_mend(made->scenes, headers, made->size, made->objects->data);
    free(headers);
    return status;
}
