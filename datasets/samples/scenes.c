/* Pictures of any size, with boxes. Only their paths and annotations are in memory. */
#include "datasets/class_names.h"
#include "datasets/storage.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static fl_status check_shape(const fl_data_shape *shape, fl_error *error) {
    if (shape->vocabulary && shape->classes == 0)
        return FL_REJECT(error, "no picture has an object, and nothing lists the classes");
    if (!shape->vocabulary || shape->classes < 1 || shape->classes > FL_MAX_SCENE_CLASSES)
        return FL_REJECT(error,
                         "there are %" PRId64 " classes, but there must be from 1 to %d, each with a name",
                         shape->classes, FL_MAX_SCENE_CLASSES);
    return FL_OK;
}

static fl_object *objects_of(const fl_dataset *dataset, size_t index) {
    return (fl_object *)dataset->objects->data + dataset->scenes[index].first_object;
}

fl_scene_sample fl_dataset_scene(const fl_dataset *dataset, size_t index) {
    const fl_scene_entry *entry = &dataset->scenes[index];
    return (fl_scene_sample){.path = (const char *)dataset->paths->data + entry->path,
                             .id = entry->id,
                             .height = entry->height,
                             .width = entry->width,
                             .object_count = entry->object_count,
                             .objects = objects_of(dataset, index)};
}

int64_t fl_dataset_category_id(const fl_dataset *dataset, int32_t label) {
    return dataset->category_ids ? ((const int64_t *)dataset->category_ids->data)[label] : -1;
}

static int by_name(const void *first, const void *second) {
    return strverscmp(*(const char *const *)first, *(const char *const *)second);
}

/* The classes of both splits. Unless a list orders them they are sorted, so the order of files is no matter.
 */
static fl_status own_classes(const fl_dataset *train, const fl_dataset *test, fl_vocabulary *names,
                             fl_error *error) {
    const char **all = calloc((size_t)(train->shape.classes + test->shape.classes) + 1, sizeof *all);
    if (!all)
        return FL_NO_MEMORY(error);
    size_t count = 0;
    for (size_t i = 0; i < (size_t)train->shape.classes; i++)
        all[count++] = fl_vocabulary_id(train->shape.vocabulary, i);
    for (size_t i = 0; i < (size_t)test->shape.classes; i++)
        all[count++] = fl_vocabulary_id(test->shape.vocabulary, i);
    if (!train->ordered_classes)
        qsort(all, count, sizeof *all, by_name);
    fl_status status = FL_OK;
    int32_t label = 0;
    for (size_t i = 0; status == FL_OK && i < count; i++)
        status = fl_class_name_add(names, all[i], &label, error);
    free(all);
    return status;
}

/* Every class that has an object is among `names`. */
static fl_status renumber(fl_dataset *dataset, fl_vocabulary *names, fl_error *error) {
    const fl_vocabulary *own = dataset->shape.vocabulary;
    fl_bytes *category_ids = fl_bytes_new((fl_vocabulary_size(names) + 1) * sizeof(int64_t));
    if (!category_ids)
        return FL_NO_MEMORY(error);
    for (size_t i = 0; i < fl_vocabulary_size(names); i++) {
        int32_t label = fl_vocabulary_find(own, fl_vocabulary_id(names, i));
        ((int64_t *)category_ids->data)[i] = label >= 0 ? fl_dataset_category_id(dataset, label) : -1;
    }
    fl_bytes_release(dataset->category_ids);
    dataset->category_ids = category_ids;
    for (size_t i = 0; i < dataset->size; i++) {
        fl_object *objects = objects_of(dataset, i);
        for (int32_t k = 0; k < dataset->scenes[i].object_count; k++)
            objects[k].label = fl_vocabulary_find(names, fl_vocabulary_id(own, (size_t)objects[k].label));
    }
    fl_data_shape_free(&dataset->shape);
    dataset->shape = fl_scenes_shape(fl_vocabulary_retain(names));
    return FL_OK;
}

/* A common class is in nearly every picture, so only the rare ones tell pictures apart. */
static void label_by_rarest(fl_dataset *dataset, const size_t *frequencies) {
    for (size_t i = 0; i < dataset->size; i++) {
        const fl_object *objects = objects_of(dataset, i);
        for (int32_t k = 0; k < dataset->scenes[i].object_count; k++)
            if (k == 0 || frequencies[objects[k].label] < frequencies[dataset->labels[i]])
                dataset->labels[i] = objects[k].label;
    }
}

static fl_status label_pictures(fl_dataset *train, fl_dataset *test, fl_error *error) {
    size_t *frequencies = calloc((size_t)train->shape.classes + 1, sizeof *frequencies);
    if (!frequencies)
        return FL_NO_MEMORY(error);
    for (size_t i = 0; i < train->size; i++)
        for (int32_t k = 0; k < train->scenes[i].object_count; k++)
            frequencies[objects_of(train, i)[k].label]++;
    label_by_rarest(train, frequencies);
    label_by_rarest(test, frequencies);
    free(frequencies);
    return FL_OK;
}

static fl_status reconcile(const fl_data_source *source, fl_dataset *train, fl_dataset *test,
                           fl_error *error) {
    fl_vocabulary *names = source->expected ? fl_vocabulary_retain(source->expected->vocabulary) : NULL;
    fl_status status = FL_OK;
    if (!names) {
        FL_TRY(fl_vocabulary_new(&names, error));
        status = own_classes(train, test, names, error);
    }
    if (status == FL_OK)
        status = renumber(train, names, error);
    if (status == FL_OK)
        status = renumber(test, names, error);
    fl_vocabulary_release(names);
    return status == FL_OK ? label_pictures(train, test, error) : status;
}

static fl_status select_scenes(const fl_dataset *dataset, const uint32_t *indices, size_t count,
                               fl_dataset **selection, fl_error *error) {
    FL_TRY(fl_dataset_new(&dataset->shape, count, selection, error));
    fl_dataset *made = *selection;
    made->paths = fl_bytes_retain(dataset->paths);
    made->objects = fl_bytes_retain(dataset->objects);
    made->category_ids = fl_bytes_retain(dataset->category_ids);
    made->ordered_classes = dataset->ordered_classes;
    made->scenes = calloc(count + 1, sizeof *made->scenes);
    if (!made->scenes)
        return FL_NO_MEMORY(error);
    for (size_t i = 0; i < count; i++)
        made->scenes[i] = dataset->scenes[indices[i]];
    return FL_OK;
}

static void keep(fl_dataset *dataset, const uint32_t *indices, size_t count) {
    for (size_t i = 0; i < count; i++)
        dataset->scenes[i] = dataset->scenes[indices[i]];
}

const fl_sample_type fl_scene_type = {.plural = "pictures with boxes",
                                      .check_shape = check_shape,
                                      .reconcile = reconcile,
                                      .select = select_scenes,
                                      .keep = keep};
