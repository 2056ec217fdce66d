/* Resizing with a triangle filter that widens as the picture shrinks, which is Pillow's BILINEAR. */
#ifndef FL_DATASETS_IMAGE_RESIZE_H
#define FL_DATASETS_IMAGE_RESIZE_H

#include "datasets/image/image.h"

/* Fills `planes` (red, green, blue; each height x width) with the draft's picture, upright. What is
 * transparent is first laid over white, in `image` itself. */
fl_status fl_image_resize(fl_image *image, const fl_image_draft *draft, size_t height, size_t width,
                          uint8_t *planes, fl_error *error);

#endif
