/* Where the parts of a COCO dataset are. */
#ifndef FL_DATASETS_FORMATS_SCENES_COCO_FILES_H
#define FL_DATASETS_FORMATS_SCENES_COCO_FILES_H

#include "datasets/formats/scenes/finder.h"

/* Each is a JSON file, or "". */
typedef struct {
    fl_path train, test;
} fl_coco_layout;

bool fl_is_json_name(const char *name);

fl_status fl_coco_layout_find(const char *path, bool must_train, fl_coco_layout *layout, fl_error *error);

/* Where the pictures of a JSON file are, judged by one of them. */
typedef struct {
    fl_path folder;
    bool plain_names; /* the folders in each file_name are of another computer */
} fl_coco_pictures;

bool fl_coco_pictures_find(fl_finder *finder, const char *json, const char *file_name,
                           fl_coco_pictures *pictures);

#endif
