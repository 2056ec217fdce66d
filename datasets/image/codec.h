/* What the decoders share. */
#ifndef FL_DATASETS_IMAGE_CODEC_H
#define FL_DATASETS_IMAGE_CODEC_H

#include "datasets/image/image.h"

/* Refuses a size past the limits, and otherwise allocates the pixels. */
fl_status fl_image_reserve(fl_image *image, size_t height, size_t width, fl_error *error);

/* Each leaves the pixels as stored, and sets `orientation` if there is one. The caller frees the image
 * whatever the result. */
fl_status fl_png_decode(const uint8_t *bytes, size_t size, fl_image *image, int *orientation,
                        fl_error *error);
fl_status fl_jpeg_decode(const uint8_t *bytes, size_t size, fl_image *image, int *orientation,
                         fl_error *error);

/* The orientation, 1 to 8, in EXIF data that starts at its TIFF header. 1 (upright) if absent or damaged. */
int fl_exif_orientation(const uint8_t *tiff, size_t size);

#endif
