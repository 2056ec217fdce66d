/* What is particular to labelled images: the names of their classes, and how their pictures look. */
#ifndef FL_DATASETS_IMAGES_H
#define FL_DATASETS_IMAGES_H

#include "datasets/dataset.h"

/* What pictures are resized to if nothing says otherwise, unless all have one size of at most the second. */
enum { FL_USUAL_PICTURE_SIDE = 64, FL_LARGEST_KEPT_SIDE = 256 };

/* As schema.yaml and model cards spell it. `name` may be NULL. */
const char *fl_picture_style_name(fl_picture_style style);
fl_status fl_picture_style_find(const char *name, fl_picture_style *style, fl_error *error);

/* Whether the name is all digits, and then its value. */
bool fl_class_name_is_number(const char *name, int64_t *number);

/* The label of the class of this name. A number also stands for the class of that name without its leading
 * zeros; or if the classes are not named by numbers, for the class in that place. */
fl_status fl_image_class_find(const fl_data_shape *shape, const char *name, int32_t *label, fl_error *error);

/* Makes `shape`, which the caller owns, cover `other` too: its classes, and for pictures that are resized,
 * its size. Names stay in their order if `other` brings no new one; otherwise they are sorted. False in
 * `alike` means images of two sizes that cannot be resized. */
fl_status fl_image_shape_widen(fl_data_shape *shape, const fl_data_shape *other, bool resizable, bool *alike,
                               fl_error *error);

/* Replaces `*names` with a vocabulary in which numbers are by value, and then other names by their bytes. */
fl_status fl_class_names_sort(fl_vocabulary **names, fl_error *error);

/* Refuses "Cat" beside "cat". */
fl_status fl_class_names_check_case(const fl_vocabulary *names, const char *path, fl_error *error);

/* Gives the dataset the classes of `shape`, to which its own are matched by name. */
fl_status fl_images_relabel(fl_dataset *dataset, const fl_data_shape *shape, fl_error *error);

/* Refuses images of another size than is expected, if any is. */
fl_status fl_images_check_size(const char *path, const fl_data_shape *found, const fl_data_shape *expected,
                               fl_error *error);

#endif
