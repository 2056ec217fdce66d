/* Decodes PNG and JPEG pictures, told apart by their content. */
#ifndef FL_DATASETS_IMAGE_IMAGE_H
#define FL_DATASETS_IMAGE_IMAGE_H

#include "base/error.h"

#include <stdbool.h>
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

/* What EXIF asks to be done to the stored pixels: first the mirrorings, then the exchange of the axes. */
typedef struct {
    bool mirror_across, mirror_down, transpose;
} fl_image_turn;

/* What a file says of its picture. */
typedef struct {
    size_t height, width; /* as stored */
    fl_image_turn turn;
} fl_image_header;

/* Leaves the pixels unturned. A JPEG is reduced by 2, 4 or 8 as it is decoded, as far as leaves its shorter
 * side at `short_side` or its longer at `long_side`. A part of a pixel at the far edges counts as one. */
typedef struct {
    size_t short_side, long_side;
    size_t reduction; /* these two are results */
    fl_image_header header;
} fl_image_draft;

fl_status fl_image_decode_draft(const uint8_t *bytes, size_t size, const char *name, fl_image_draft *draft,
                                fl_image *image, fl_error *error);

/* Proves, as cheaply as it can, that the whole file decodes. */
fl_status fl_image_check(const char *path, fl_image_header *header, fl_error *error);

#endif
