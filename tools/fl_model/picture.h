/* Turns a picture into a model's input. */
#ifndef FL_TOOLS_FL_MODEL_PICTURE_H
#define FL_TOOLS_FL_MODEL_PICTURE_H

#include "datasets/dataset.h"
#include "datasets/image/image.h"

/* Fills `input` (channels x height x width). For a one-channel model, a picture of its size with a black
 * background is taken unchanged, and any other is made like an MNIST digit: light on dark, fitted to 20/28 of
 * the frame, and centred by mass. With `as_is`, or for a colour model, the picture is only resized. */
fl_status fl_picture_prepare(const fl_image *image, const fl_data_shape *shape, bool as_is, float *input,
                             fl_error *error);

#endif
