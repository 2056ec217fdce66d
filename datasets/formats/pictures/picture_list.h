/* One split's pictures and their classes, before any is opened. */
#ifndef FL_DATASETS_FORMATS_PICTURES_PICTURE_LIST_H
#define FL_DATASETS_FORMATS_PICTURES_PICTURE_LIST_H

#include "base/file.h"
#include "datasets/dataset.h"

typedef struct {
    const fl_data_shape *classes; /* that labels are numbered by; with NULL, by `names` */
    fl_vocabulary *names;         /* as they were met */
    fl_text paths;                /* each with its terminator */
    fl_text labels;               /* int32_t */
} fl_picture_list;

/* The length of an ending such as .png, or 0. Kinds that cannot be decoded count, so that they are named
 * rather than left out. */
size_t fl_any_picture_ending(const char *name);

fl_status fl_picture_list_add(fl_picture_list *list, const char *path, const char *class_name,
                              fl_error *error);

/* How many of the folder's subfolders have pictures directly in them, counted up to two. */
int fl_class_folder_count(const char *folder);

/* Adds the pictures in and below each subfolder. */
fl_status fl_class_folders_read(const char *folder, fl_picture_list *list, fl_error *error);

/* A class's name as a folder can bear it: "/", and a dot at the start, become %2F and %2E. */
fl_status fl_class_folder_path(fl_path *path, const char *parent, const char *class_name, fl_error *error);

bool fl_is_label_file_name(const char *name);

/* Whether the file lists pictures that are there, each with a class. */
bool fl_is_label_file(const char *path);

/* Each row has a picture's name, with or without its ending, and its class. */
fl_status fl_label_file_read(const char *path, fl_picture_list *list, fl_error *error);

#endif
