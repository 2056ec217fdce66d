#include "base/file.h"
#include "datasets/image/codec.h"

#include <stdlib.h>
#include <string.h>

fl_status fl_image_reserve(fl_image *image, const fl_image_draft *draft, fl_error *error) {
    size_t height = draft->header.height;
    size_t width = draft->header.width;
    if (height < 1 || width < 1 || height > FL_IMAGE_MAX_SIDE || width > FL_IMAGE_MAX_SIDE ||
        height * width > FL_IMAGE_MAX_PIXELS)
        return FL_REJECT(error,
                         "the picture is %zux%zu, past the limit of %d a side and %d pixels; shrink it",
                         width, height, FL_IMAGE_MAX_SIDE, FL_IMAGE_MAX_PIXELS);
    height = (height + draft->reduction - 1) / draft->reduction;
    width = (width + draft->reduction - 1) / draft->reduction;
    *image = (fl_image){height, width, calloc(height * width, sizeof *image->pixels)};
    return image->pixels ? FL_OK : FL_NO_MEMORY(error);
}

void fl_image_free(fl_image *image) {
    free(image->pixels);
    *image = (fl_image){0};
}

static fl_status turn_upright(fl_image *image, fl_image_turn turn, fl_error *error) {
    if (!turn.mirror_across && !turn.mirror_down && !turn.transpose)
        return FL_OK;
    fl_image upright = {turn.transpose ? image->width : image->height,
                        turn.transpose ? image->height : image->width,
                        calloc(image->height * image->width, sizeof *image->pixels)};
    for (size_t y = 0; upright.pixels && y < image->height; y++) {
        for (size_t x = 0; x < image->width; x++) {
            size_t row = turn.mirror_down ? image->height - 1 - y : y;
            size_t column = turn.mirror_across ? image->width - 1 - x : x;
            memcpy(upright.pixels[turn.transpose ? x * upright.width + y : y * upright.width + x],
                   image->pixels[row * image->width + column], sizeof *image->pixels);
        }
    }
    fl_image_free(image);
    if (!upright.pixels)
        return FL_NO_MEMORY(error);
    *image = upright;
    return FL_OK;
}

/* What downloads and phones leave under a picture's name. */
static fl_status refuse_content(const uint8_t *bytes, size_t size, fl_error *error) {
    static const struct {
        size_t offset;
        const char *mark, *name;
    } kinds[] = {{8, "WEBP", "WebP"}, {4, "ftyphei", "HEIC"}, {4, "ftypavif", "AVIF"},
                 {0, "GIF8", "GIF"},  {0, "BM", "BMP"},       {0, "II*", "TIFF"}};
    static const char pointer[] = "version https://git-lfs";
    if (size == 0)
        return FL_REJECT(error, "not a PNG or JPEG picture, but an empty file; copy it again");
    if (size >= strlen(pointer) && memcmp(bytes, pointer, strlen(pointer)) == 0)
        return FL_REJECT(error, "not a PNG or JPEG picture, but a pointer to one; run git lfs pull");
    for (size_t i = 0; i < FL_COUNT(kinds); i++)
        if (size >= kinds[i].offset + strlen(kinds[i].mark) &&
            memcmp(bytes + kinds[i].offset, kinds[i].mark, strlen(kinds[i].mark)) == 0)
            return FL_REJECT(error, "not a PNG or JPEG picture, but %s; convert it to one", kinds[i].name);
    return FL_REJECT(error, "not a PNG or JPEG picture; save it as one");
}

fl_status fl_image_decode_draft(const uint8_t *bytes, size_t size, const char *name, fl_image_draft *draft,
                                fl_image *image, fl_error *error) {
    *image = (fl_image){0};
    draft->reduction = 1;
    draft->header = (fl_image_header){0};
    fl_status status = FL_OK;
    if (size >= 4 && memcmp(bytes, "\x89PNG", 4) == 0)
        status = fl_png_decode(bytes, size, draft, image, error);
    else if (size >= 3 && memcmp(bytes, "\xFF\xD8\xFF", 3) == 0)
        status = fl_jpeg_decode(bytes, size, draft, image, error);
    else
        status = refuse_content(bytes, size, error);
    if (status != FL_OK) {
        fl_error_prefix(error, "%s", name);
        fl_image_free(image);
    }
    return status;
}

fl_status fl_image_decode(const uint8_t *bytes, size_t size, const char *name, fl_image *image,
                          fl_error *error) {
    fl_image_draft whole = {.short_side = FL_IMAGE_MAX_SIDE, .long_side = FL_IMAGE_MAX_SIDE};
    FL_TRY(fl_image_decode_draft(bytes, size, name, &whole, image, error));
    return turn_upright(image, whole.header.turn, error);
}

fl_status fl_image_read(const char *path, fl_image *image, fl_error *error) {
    *image = (fl_image){0};
    fl_text content = {0};
    FL_TRY(fl_file_read(path, FL_IMAGE_MAX_FILE, &content, error));
    fl_status status = fl_image_decode((const uint8_t *)content.data, content.size, path, image, error);
    fl_text_free(&content);
    return status;
}

fl_status fl_image_check(const char *path, fl_image_header *header, fl_error *error) {
    fl_text content = {0};
    FL_TRY(fl_file_read(path, FL_IMAGE_MAX_FILE, &content, error));
    fl_image image;
    fl_image_draft smallest = {0};
    fl_status status =
        fl_image_decode_draft((const uint8_t *)content.data, content.size, path, &smallest, &image, error);
    *header = smallest.header;
    fl_image_free(&image);
    fl_text_free(&content);
    return status;
}
