#include "base/file.h"
#include "datasets/image/codec.h"

#include <stdlib.h>
#include <string.h>

fl_status fl_image_reserve(fl_image *image, size_t height, size_t width, fl_error *error) {
    if (height < 1 || width < 1 || height > FL_IMAGE_MAX_SIDE || width > FL_IMAGE_MAX_SIDE ||
        height * width > FL_IMAGE_MAX_PIXELS)
        return FL_REJECT(error,
                         "the picture is %zux%zu, past the limit of %d a side and %d pixels; shrink it",
                         width, height, FL_IMAGE_MAX_SIDE, FL_IMAGE_MAX_PIXELS);
    *image = (fl_image){height, width, calloc(height * width, sizeof *image->pixels)};
    return image->pixels ? FL_OK : FL_NO_MEMORY(error);
}

void fl_image_free(fl_image *image) {
    free(image->pixels);
    *image = (fl_image){0};
}

static fl_status turn_upright(fl_image *image, int orientation, fl_error *error) {
    bool transposed = orientation >= 5;
    bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
    bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    fl_image upright;
    FL_TRY(fl_image_reserve(&upright, transposed ? image->width : image->height,
                            transposed ? image->height : image->width, error));
    for (size_t y = 0; y < image->height; y++) {
        for (size_t x = 0; x < image->width; x++) {
            size_t row = from_bottom ? image->height - 1 - y : y;
            size_t column = from_right ? image->width - 1 - x : x;
            memcpy(upright.pixels[transposed ? x * upright.width + y : y * upright.width + x],
                   image->pixels[row * image->width + column], sizeof *image->pixels);
        }
    }
    fl_image_free(image);
    *image = upright;
    return FL_OK;
}

fl_status fl_image_decode(const uint8_t *bytes, size_t size, const char *name, fl_image *image,
                          fl_error *error) {
    *image = (fl_image){0};
    int orientation = 1;
    fl_status status = FL_OK;
    if (size >= 4 && memcmp(bytes, "\x89PNG", 4) == 0)
        status = fl_png_decode(bytes, size, image, &orientation, error);
    else if (size >= 3 && memcmp(bytes, "\xFF\xD8\xFF", 3) == 0)
        status = fl_jpeg_decode(bytes, size, image, &orientation, error);
    else
        status = FL_REJECT(error, "not a PNG or JPEG picture; save it as one");
    if (status == FL_OK && orientation != 1)
        status = turn_upright(image, orientation, error);
    if (status != FL_OK) {
        fl_error_prefix(error, "%s", name);
        fl_image_free(image);
    }
    return status;
}

fl_status fl_image_read(const char *path, fl_image *image, fl_error *error) {
    *image = (fl_image){0};
    fl_text content = {0};
    FL_TRY(fl_file_read(path, FL_IMAGE_MAX_FILE, &content, error));
    fl_status status = fl_image_decode((const uint8_t *)content.data, content.size, path, image, error);
    fl_text_free(&content);
    return status;
}
