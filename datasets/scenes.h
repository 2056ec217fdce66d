/* Questions that only a dataset of scenes has answers to. Such a dataset holds the annotations; the pictures
 * stay on disk until datasets/scene_loader.h reads them. */
#ifndef FL_DATASETS_SCENES_H
#define FL_DATASETS_SCENES_H

#include "datasets/dataset.h"

enum { FL_MAX_SCENE_CLASSES = 10000 };

/* Takes the reference to `names`, which are the classes'. Objects are matched to them by name. */
fl_data_shape fl_scenes_shape(fl_vocabulary *names);

/* The same from a JSON list of names (whole numbers too), refusing repeats. The caller frees the shape
 * whatever the result. */
fl_status fl_scenes_shape_from_json(const json_t *names, fl_data_shape *shape, fl_error *error);
json_t *fl_scenes_shape_to_json(const fl_data_shape *shape);

/* Borrowed from the dataset. Sizes and boxes are of the upright picture, in its own pixels. */
typedef struct {
    const char *path;
    int64_t id; /* COCO's image id, or -1 */
    int32_t height, width;
    int32_t object_count;
    const fl_object *objects; /* each within the picture, and with some area */
} fl_scene_sample;

fl_scene_sample fl_dataset_scene(const fl_dataset *dataset, size_t index);

/* COCO's category id for a label, or -1 if the annotations give none. */
int64_t fl_dataset_category_id(const fl_dataset *dataset, int32_t label);

/* What a split holds, and what reading it mended. All are zero for another kind of sample. */
typedef struct {
    int64_t pictures, empty_pictures;    /* the latter have no object */
    int64_t objects, difficult, crowds;  /* the last two are among the first */
    int64_t skipped_boxes;               /* of no area, or wholly outside the picture */
    int64_t clipped_boxes;               /* partly outside it */
    int64_t swapped_boxes;               /* with their corners in the wrong order */
    int64_t wrong_sizes, wrong_names;    /* pictures whose annotation misstates their size, or their file */
    int64_t turned_pictures;             /* that EXIF turns or mirrors */
    int64_t stray_pictures, stray_boxes; /* left out: with no annotation file; of no listed picture */
} fl_scene_counts;

fl_scene_counts fl_dataset_scene_counts(const fl_dataset *dataset);
void fl_scene_counts_add(fl_scene_counts *sum, const fl_scene_counts *more);

/* Such as "4886 objects in 364 pictures; 2 boxes of no area skipped". */
typedef struct {
    char text[640];
} fl_scene_summary;
fl_scene_summary fl_scene_counts_summarise(const fl_scene_counts *counts);

/* An object with the fields' names as its keys, or NULL. */
json_t *fl_scene_counts_to_json(const fl_scene_counts *counts);

#endif
