/* Gathers what annotations say, as they say it, and makes a dataset of it by looking at the pictures. */
#ifndef FL_DATASETS_FORMATS_SCENES_BUILDER_H
#define FL_DATASETS_FORMATS_SCENES_BUILDER_H

#include "datasets/class_names.h"
#include "datasets/storage.h"

typedef struct {
    const fl_data_source *source;
    fl_dataset *dataset;             /* with no samples until it is finished; its vocabulary grows */
    const fl_vocabulary *allowed;    /* the job's classes, or a list's; NULL for any */
    const char *list;                /* that list's path */
    fl_text entries, objects, paths; /* fl_scene_entry, with the size as stated; fl_object; strings */
    fl_path last_folder;             /* of a picture */
} fl_scene_builder;

/* The caller frees the builder whatever the result. */
fl_status fl_scene_builder_start(fl_scene_builder *builder, const fl_data_source *source, fl_error *error);
void fl_scene_builder_free(fl_scene_builder *builder);

/* The label for an object of this name. Refuses one that is not allowed; the caller says where it is. */
fl_status fl_scene_builder_label(fl_scene_builder *builder, const char *name, int32_t *label,
                                 fl_error *error);

typedef struct {
    const char *path;
    int64_t id;
    double height, width; /* 0 if it is not stated */
    bool wrong_name;
    const fl_object *objects;
    size_t object_count;
} fl_stated_scene;

fl_status fl_scene_builder_add(fl_scene_builder *builder, const fl_stated_scene *scene, fl_error *error);

/* Checks every picture, and mends the boxes. */
fl_status fl_scene_builder_finish(fl_scene_builder *builder, fl_dataset **dataset, fl_error *error);

/* A box from numbers of any size. */
fl_box fl_stated_box(double left, double top, double right, double bottom);

/* Whether a validation split that stands alone is to be trained on. */
static inline bool fl_source_must_train(const fl_data_source *source) {
    return source->must_train || source->test_path || source->test_fraction > 0;
}

#endif
