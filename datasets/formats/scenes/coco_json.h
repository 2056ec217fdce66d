/* Reads a COCO file as a stream, keeping only what a detector needs. Outlines are most of a real one. */
#ifndef FL_DATASETS_FORMATS_SCENES_COCO_JSON_H
#define FL_DATASETS_FORMATS_SCENES_COCO_JSON_H

#include "datasets/formats/scenes/builder.h"

/* Ids may be sparse, or be strings, and may be used before they are declared. So each has a key, which is its
 * index in `image_ids` or `category_ids`. Names are offsets into `names`. */
typedef struct {
    int32_t key;
    size_t name;
    double height, width;
} fl_coco_image;

typedef struct {
    int32_t key;
    size_t name;
    bool top_level; /* its supercategory is "none" */
} fl_coco_category;

typedef struct {
    int32_t image;    /* a key */
    fl_object object; /* whose label is a key */
} fl_coco_annotation;

typedef struct {
    fl_vocabulary *image_ids, *category_ids;
    fl_text images, categories, annotations; /* of the three types above, in the file's order */
    fl_text names;
} fl_coco_file;

/* The caller frees the file whatever the result. */
fl_status fl_coco_file_read(const char *path, fl_coco_file *file, fl_error *error);
void fl_coco_file_free(fl_coco_file *file);

#endif
