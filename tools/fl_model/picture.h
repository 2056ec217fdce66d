/* Turns a picture into a model's input. */
#ifndef FL_TOOLS_FL_MODEL_PICTURE_H
#define FL_TOOLS_FL_MODEL_PICTURE_H

#include "datasets/dataset.h"

/* Fills `input` (channels x height x width) as the shape's style asks. For a model of light or dark marks, a
 * picture of its size and background is taken unchanged, and in any other the mark is found, and given the
 * colour, size and place that it has in MNIST or in FEMNIST. With `as_is`, or for any other model, the
 * picture is only resized. */
fl_status fl_picture_read(const char *path, const fl_data_shape *shape, bool as_is, float *input,
                          fl_error *error);

#endif
