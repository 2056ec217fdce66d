/* The names of classes, as people type them. */
#ifndef FL_DATASETS_CLASS_NAMES_H
#define FL_DATASETS_CLASS_NAMES_H

#include "base/file.h"
#include "datasets/scenes.h"

/* Removes white space from both ends, and makes each run of it inside one space. */
void fl_class_name_tidy(char *name);

/* Whether it is what some tools list in place of no class at all, such as __background__. */
bool fl_class_name_is_placeholder(const char *name);

/* Finds the name, or adds it if the limit allows. */
fl_status fl_class_name_add(fl_vocabulary *names, const char *name, int32_t *label, fl_error *error);

/* Adds each of `more` that is not there. */
fl_status fl_class_names_merge(fl_vocabulary *names, const fl_vocabulary *more, fl_error *error);

/* Whether the folder has a label_list.txt, or else a labels.txt. */
bool fl_class_list_find(const char *folder, fl_path *list);

/* Reads a name from each line. The caller frees the shape whatever the result. */
fl_status fl_class_list_read(const char *path, fl_data_shape *shape, fl_error *error);

#endif
