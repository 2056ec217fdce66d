#include "datasets/image/fit.h"

#include "base/file.h"
#include "datasets/image/resize.h"

#include <stdlib.h>

static fl_status read_draft(const char *path, fl_image_draft *draft, fl_image *image, fl_error *error) {
    fl_text content = {0};
    FL_TRY(fl_file_read(path, FL_IMAGE_MAX_FILE, &content, error));
    fl_status status =
        fl_image_decode_draft((const uint8_t *)content.data, content.size, path, draft, image, error);
    fl_text_free(&content);
    return status;
}

static fl_status resize_to_grey(fl_image *image, const fl_image_draft *draft, size_t height, size_t width,
                                uint8_t *pixels, fl_error *error) {
    size_t area = height * width;
    uint8_t *planes = calloc(3, area);
    fl_status status =
        planes ? fl_image_resize(image, draft, height, width, planes, error) : FL_NO_MEMORY(error);
    for (size_t i = 0; status == FL_OK && i < area; i++)
        pixels[i] = (uint8_t)fl_brightness(planes[i], planes[area + i], planes[2 * area + i]);
    free(planes);
    return status;
}

fl_status fl_image_fit(const char *path, size_t channels, size_t height, size_t width, uint8_t *pixels,
                       fl_error *error) {
    if (channels != 1 && channels != 3)
        return FL_REJECT(error, "%s: a picture gives 1 channel or 3, but the model takes %zu", path,
                         channels);
    fl_image image = {0};
    fl_image_draft draft = {.short_side = 2 * FL_MAX(height, width), .long_side = FL_IMAGE_MAX_SIDE};
    FL_TRY(read_draft(path, &draft, &image, error));
    fl_status status = channels == 1 ? resize_to_grey(&image, &draft, height, width, pixels, error)
                                     : fl_image_resize(&image, &draft, height, width, pixels, error);
    fl_image_free(&image);
    return status;
}

fl_status fl_image_outline_read(const char *path, fl_image_outline *outline, fl_error *error) {
    fl_image image = {0};
    fl_image_draft smallest = {0};
    FL_TRY(read_draft(path, &smallest, &image, error));
    const fl_image_header *header = &smallest.header;
    *outline = (fl_image_outline){header->turn.transpose ? header->width : header->height,
                                  header->turn.transpose ? header->height : header->width, true};
    for (size_t i = 0; outline->grey && i < image.height * image.width; i++)
        outline->grey = image.pixels[i][0] == image.pixels[i][1] && image.pixels[i][1] == image.pixels[i][2];
    fl_image_free(&image);
    return FL_OK;
}
