/* Labelled images that are still picture files. They are decoded only for a model, whose input they are then
 * resized to. */
#ifndef FL_DATASETS_PICTURE_FILES_H
#define FL_DATASETS_PICTURE_FILES_H

#include "datasets/storage.h"

/* `paths` has a terminated string, and `labels` an int32_t, for each. The caller frees the dataset whatever
 * the result. */
fl_status fl_picture_files_new(const fl_data_shape *shape, const fl_text *paths, const fl_text *labels,
                               fl_dataset **dataset, fl_error *error);

const char *fl_picture_files_path(const fl_dataset *dataset, size_t index);

/* As a sample type's `select`. */
fl_status fl_picture_files_select(const fl_dataset *dataset, const uint32_t *indices, size_t count,
                                  fl_dataset **selection, fl_error *error);

/* Names the first picture that does not decode. With `measure`, the dataset takes its size from them. */
fl_status fl_picture_files_check(fl_dataset *dataset, bool measure, fl_error *error);

/* Gives the dataset its pixels. One that has them is left alone. */
fl_status fl_picture_files_decode(fl_dataset *dataset, fl_error *error);

#endif
