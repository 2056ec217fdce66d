/* Makes a picture file into a classifier's input, alike for training and for prediction. */
#ifndef FL_DATASETS_IMAGE_FIT_H
#define FL_DATASETS_IMAGE_FIT_H

#include "datasets/image/image.h"

/* Fills `pixels` (channels x height x width) with the whole picture: upright, laid over white, and stretched
 * to that size. One channel is its brightness, and three are red, green and blue. */
fl_status fl_image_fit(const char *path, size_t channels, size_t height, size_t width, uint8_t *pixels,
                       fl_error *error);

typedef struct {
    size_t height, width; /* upright */
    bool grey;
} fl_image_outline;

/* Also proves that the whole file decodes. */
fl_status fl_image_outline_read(const char *path, fl_image_outline *outline, fl_error *error);

/* ITU-R BT.601's weights, which leave a grey pixel as it is. */
static inline int fl_brightness(int red, int green, int blue) {
    return (299 * red + 587 * green + 114 * blue + 500) / 1000;
}

#endif
