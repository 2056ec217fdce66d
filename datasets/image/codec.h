/* What the decoders share. */
#ifndef FL_DATASETS_IMAGE_CODEC_H
#define FL_DATASETS_IMAGE_CODEC_H

#include "datasets/image/image.h"

/* Refuses a header whose size is past the limits, and otherwise allocates the draft's pixels. */
fl_status fl_image_reserve(fl_image *image, const fl_image_draft *draft, fl_error *error);

/* Each fills in the draft's results. The caller frees the image whatever the result. */
fl_status fl_png_decode(const uint8_t *bytes, size_t size, fl_image_draft *draft, fl_image *image,
                        fl_error *error);
fl_status fl_jpeg_decode(const uint8_t *bytes, size_t size, fl_image_draft *draft, fl_image *image,
                         fl_error *error);

/* The orientation, 1 to 8, in EXIF data that starts at its TIFF header. 1 (upright) if absent or damaged. */
int fl_exif_orientation(const uint8_t *tiff, size_t size);

fl_image_turn fl_exif_turn(int orientation);

#endif
