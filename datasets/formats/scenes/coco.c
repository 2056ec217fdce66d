/* COCO: a JSON file for each split, which lists its pictures, its categories and their boxes. */
#include "datasets/format.h"
#include "datasets/formats/scenes/coco_files.h"
#include "datasets/formats/scenes/coco_json.h"
#include "datasets/formats/scenes/shard.h"

#include <stdlib.h>
#include <string.h>

enum { UNDECLARED = -1, NO_CLASS = -2 };

typedef struct {
    const char *path;
    fl_coco_file file;
    fl_scene_builder builder;
    fl_finder finder;
    int32_t *places; /* for each image key, its index among the images, or UNDECLARED */
    int32_t *labels; /* for each category key */
    bool *used;      /* for each category key */
    size_t *ends;    /* for each image, of its objects */
    fl_object *objects;
} reader;

#define ENTRIES(text, type) ((const type *)(const void *)(text).data)
#define ENTRY_COUNT(text, type) ((text).size / sizeof(type))

static int64_t number_of(const fl_vocabulary *ids, int32_t key) {
    int64_t number = 0;
    const char *id = fl_vocabulary_id(ids, (size_t)key);
    /* "007" as 7 might be another's id. */
    return (id[0] > '0' || !id[1]) && fl_parse_integer(id, &number) ? number : -1;
}

static fl_status place_images(reader *self, fl_error *error) {
    const fl_coco_image *images = ENTRIES(self->file.images, fl_coco_image);
    for (size_t key = 0; key < fl_vocabulary_size(self->file.image_ids); key++)
        self->places[key] = UNDECLARED;
    for (size_t i = 0; i < ENTRY_COUNT(self->file.images, fl_coco_image); i++) {
        if (self->places[images[i].key] != UNDECLARED)
            return FL_REJECT(error, "images[%zu]: its id, %s, is also that of images[%d]; give each its own",
                             i, fl_vocabulary_id(self->file.image_ids, (size_t)images[i].key),
                             self->places[images[i].key]);
        self->places[images[i].key] = (int32_t)i;
    }
    return FL_OK;
}

/* A category with no object is kept as a class, since another site may have it; unless it is a stand-in for
 * the background, or the parent of all the others that Roboflow adds. */
static fl_status add_category(reader *self, const fl_coco_category *category, int64_t *category_ids,
                              fl_error *error) {
    const char *name = self->file.names.data + category->name;
    int64_t id = number_of(self->file.category_ids, category->key);
    int32_t *label = &self->labels[category->key];
    bool used = self->used[category->key];
    if (*label != UNDECLARED)
        return FL_REJECT(error, "its id, %s, is another's too; give each its own",
                         fl_vocabulary_id(self->file.category_ids, (size_t)category->key));
    *label = NO_CLASS;
    if (!used && (fl_class_name_is_placeholder(name) || (id == 0 && category->top_level)))
        return FL_OK;
    fl_vocabulary *names = self->builder.dataset->shape.vocabulary;
    bool fresh = fl_vocabulary_find(names, name) < 0;
    FL_TRY(used ? fl_scene_builder_label(&self->builder, name, label, error)
                : fl_class_name_add(names, name, label, error));
    if (fresh || used)
        category_ids[*label] = id;
    return FL_OK;
}

static fl_status add_categories(reader *self, fl_error *error) {
    const fl_coco_annotation *annotations = ENTRIES(self->file.annotations, fl_coco_annotation);
    for (size_t i = 0; i < ENTRY_COUNT(self->file.annotations, fl_coco_annotation); i++)
        self->used[annotations[i].object.label] |= self->places[annotations[i].image] != UNDECLARED;
    for (size_t key = 0; key < fl_vocabulary_size(self->file.category_ids); key++)
        self->labels[key] = UNDECLARED;
    fl_dataset *dataset = self->builder.dataset;
    size_t count = ENTRY_COUNT(self->file.categories, fl_coco_category);
    dataset->ordered_classes = true;
    dataset->category_ids = fl_bytes_new(count * sizeof(int64_t));
    if (!dataset->category_ids)
        return FL_NO_MEMORY(error);
    for (size_t i = 0; i < count; i++) {
        fl_status status = add_category(self, ENTRIES(self->file.categories, fl_coco_category) + i,
                                        dataset->category_ids->data, error);
        if (status != FL_OK) {
            fl_error_prefix(error, "categories[%zu]", i);
            return status;
        }
    }
    return FL_OK;
}

/* A counting sort by image. People make a subset by cutting down `images` alone, so other boxes are left out.
 */
static fl_status group_objects(reader *self, fl_error *error) {
    const fl_coco_annotation *annotations = ENTRIES(self->file.annotations, fl_coco_annotation);
    size_t count = ENTRY_COUNT(self->file.annotations, fl_coco_annotation);
    for (size_t i = 0; i < count; i++)
        if (self->places[annotations[i].image] != UNDECLARED)
            self->ends[self->places[annotations[i].image] + 1]++;
    for (size_t i = 0; i < ENTRY_COUNT(self->file.images, fl_coco_image); i++)
        self->ends[i + 1] += self->ends[i];
    for (size_t i = 0; i < count; i++) {
        int32_t place = self->places[annotations[i].image];
        fl_object object = annotations[i].object;
        if (place == UNDECLARED) {
            self->builder.dataset->stray_boxes++;
            continue;
        }
        if (self->labels[object.label] == UNDECLARED)
            return FL_REJECT(error,
                             "annotations[%zu]: no category has the id %s; add one, or correct category_id",
                             i, fl_vocabulary_id(self->file.category_ids, (size_t)object.label));
        object.label = self->labels[object.label];
        self->objects[self->ends[place]++] = object;
    }
    return FL_OK;
}

/* One folder serves them all, so that a missing picture is never taken from another split's. */
static fl_status add_images(reader *self, fl_error *error) {
    const fl_coco_image *images = ENTRIES(self->file.images, fl_coco_image);
    fl_coco_pictures pictures;
    for (size_t i = 0, first = 0; i < ENTRY_COUNT(self->file.images, fl_coco_image);
         first = self->ends[i++]) {
        const char *name = self->file.names.data + images[i].name;
        if (i == 0 && !fl_coco_pictures_find(&self->finder, self->path, name, &pictures))
            return FL_REJECT(error,
                             "images[0]: the picture %s is missing; it belongs beside this file, in images/, "
                             "or in a folder named for the split, such as train2017/",
                             name);
        fl_path path;
        if (!fl_finder_find(&self->finder, pictures.folder.text,
                            pictures.plain_names ? fl_plain_name(name) : name, &path))
            return FL_REJECT(
                error, "images[%zu]: the picture %s is missing from %s; restore it, or remove the entry", i,
                name, pictures.folder.text);
        fl_stated_scene scene = {.path = path.text,
                                 .id = number_of(self->file.image_ids, images[i].key),
                                 .height = images[i].height,
                                 .width = images[i].width,
                                 .objects = self->objects + first,
                                 .object_count = self->ends[i] - first};
        FL_TRY(fl_scene_builder_add(&self->builder, &scene, error));
    }
    return FL_OK;
}

static fl_status gather(reader *self, fl_error *error) {
    const fl_coco_file *file = &self->file;
    self->places = calloc(fl_vocabulary_size(file->image_ids) + 1, sizeof *self->places);
    self->labels = calloc(fl_vocabulary_size(file->category_ids) + 1, sizeof *self->labels);
    self->used = calloc(fl_vocabulary_size(file->category_ids) + 1, sizeof *self->used);
    self->ends = calloc(ENTRY_COUNT(file->images, fl_coco_image) + 1, sizeof *self->ends);
    self->objects = calloc(ENTRY_COUNT(file->annotations, fl_coco_annotation) + 1, sizeof *self->objects);
    if (!self->places || !self->labels || !self->used || !self->ends || !self->objects)
        return FL_NO_MEMORY(error);
    FL_TRY(fl_dataset_add_origin(self->builder.dataset, self->path, error));
    FL_TRY(place_images(self, error));
    FL_TRY(add_categories(self, error));
    FL_TRY(group_objects(self, error));
    return add_images(self, error);
}

static fl_status load_split(const char *path, const fl_data_source *source, fl_dataset **dataset,
                            fl_error *error) {
    if (!dataset || !path[0])
        return FL_OK;
    reader self = {.path = path};
    fl_status status = fl_scene_builder_start(&self.builder, source, error);
    if (status == FL_OK)
        status = fl_coco_file_read(path, &self.file, error);
    if (status == FL_OK && (status = gather(&self, error)) != FL_OK)
        fl_error_prefix(error, "%s", path);
    fl_coco_file_free(&self.file);
    fl_finder_free(&self.finder);
    free(self.places);
    free(self.labels);
    free(self.used);
    free(self.ends);
    free(self.objects);
    if (status == FL_OK)
        status = fl_scene_builder_finish(&self.builder, dataset, error);
    fl_scene_builder_free(&self.builder);
    return status;
}

static fl_status load(const char *path, const fl_data_source *source, fl_dataset **train, fl_dataset **test,
                      fl_error *error) {
    fl_coco_layout layout;
    FL_TRY(fl_coco_layout_find(path, fl_source_must_train(source), &layout, error));
    if (!layout.train.text[0] && !layout.test.text[0])
        return FL_REJECT(error, "%s holds no COCO data; it needs %s", path, fl_coco_format.usual_files);
    FL_TRY(load_split(layout.train.text, source, train, error));
    return load_split(layout.test.text, source, test, error);
}

static bool detect(const char *path) {
    fl_coco_layout layout;
    fl_error ignored;
    if (!fl_is_folder(path))
        return fl_is_json_name(path);
    return fl_coco_layout_find(path, false, &layout, &ignored) != FL_OK || layout.train.text[0] ||
           layout.test.text[0];
}

static const char *const shard_files[] = {"annotations", "train", "test", NULL};

static bool reads_name(const char *name) {
    return fl_shard_has_name(shard_files, name) || (fl_is_json_name(name) && name[0] != '.');
}

const fl_data_format fl_coco_format = {
    .name = "coco",
    .kind = FL_SAMPLE_SCENE,
    .usual_files = "COCO's annotations/instances_*.json",
    .detect = detect,
    .load = load,
    .write = fl_coco_write,
    .shard_files = shard_files,
    .nested = true,
    .reads_name = reads_name,
};
