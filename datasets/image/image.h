/* Decodes PNG and JPEG pictures, told apart by their content. */
#ifndef FL_DATASETS_IMAGE_IMAGE_H
#define FL_DATASETS_IMAGE_IMAGE_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

enum { FL_IMAGE_MAX_SIDE = 32768, FL_IMAGE_MAX_PIXELS = 1 << 26, FL_IMAGE_MAX_FILE = 1 << 28 };

typedef struct {
    size_t height, width;
    uint8_t (*pixels)[4]; /* height x width, upright; red, green, blue, alpha (not premultiplied) */
} fl_image;

/* Values are as stored: no gamma or colour profile is applied. `name` is for the message. */
fl_status fl_image_decode(const uint8_t *bytes, size_t size, const char *name, fl_image *image,
                          fl_error *error);
fl_status fl_image_read(const char *path, fl_image *image, fl_error *error);
void fl_image_free(fl_image *image);

#endif
