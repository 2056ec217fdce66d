#include "datasets/framing.h"

#include "base/file.h"
#include "datasets/image/resize.h"

#include <stdlib.h>
#include <string.h>

/* libjpeg reduces by averaging blocks, which aliases. Stopping at twice the size wanted leaves enough to the
 * proper filter that the difference does not show. */
enum { COLOURS = 3, DRAFT_MARGIN = 2 };

const float fl_pixel_mean[3] = {0.485F, 0.456F, 0.406F};
const float fl_pixel_deviation[3] = {0.229F, 0.224F, 0.225F};

fl_scene fl_framing_apply(const fl_framing *framing, int64_t height, int64_t width) {
    double by_short = (double)framing->short_side / (double)FL_MIN(height, width);
    double by_long = (double)framing->long_side / (double)FL_MAX(height, width);
    double scale = FL_MIN(by_short, by_long);
    return (fl_scene){.height = (int32_t)FL_MAX((double)height * scale, 1),
                      .width = (int32_t)FL_MAX((double)width * scale, 1)};
}

int64_t fl_framing_pad(const fl_framing *framing, int64_t side) {
    return (side + framing->multiple - 1) / framing->multiple * framing->multiple;
}

static fl_status decode(const uint8_t *bytes, size_t size, const char *name, const fl_framing *framing,
                        fl_resized_picture **picture, fl_error *error) {
    *picture = NULL;
    fl_image image;
    fl_image_draft draft = {.short_side = DRAFT_MARGIN * (size_t)framing->short_side,
                            .long_side = DRAFT_MARGIN * (size_t)framing->long_side};
    FL_TRY(fl_image_decode_draft(bytes, size, name, &draft, &image, error));
    int32_t height = (int32_t)(draft.header.turn.transpose ? draft.header.width : draft.header.height);
    int32_t width = (int32_t)(draft.header.turn.transpose ? draft.header.height : draft.header.width);
    fl_scene scene = fl_framing_apply(framing, height, width);
    fl_resized_picture *made = malloc(sizeof *made + COLOURS * (size_t)scene.height * (size_t)scene.width);
    fl_status status =
        made ? fl_image_resize(&image, &draft, (size_t)scene.height, (size_t)scene.width, made->planes, error)
             : FL_NO_MEMORY(error);
    fl_image_free(&image);
    if (status != FL_OK) {
        free(made);
        return status;
    }
    *made = (fl_resized_picture){scene.height, scene.width, height, width};
    *picture = made;
    return FL_OK;
}

fl_status fl_resized_picture_read(const char *path, const fl_framing *framing, fl_resized_picture **picture,
                                  fl_error *error) {
    *picture = NULL;
    fl_text content = {0};
    FL_TRY(fl_file_read(path, FL_IMAGE_MAX_FILE, &content, error));
    fl_status status = decode((const uint8_t *)content.data, content.size, path, framing, picture, error);
    fl_text_free(&content);
    return status;
}

void fl_resized_picture_normalise(const fl_resized_picture *picture, bool flip, int64_t height, int64_t width,
                                  float *values) {
    size_t used = (size_t)picture->width;
    for (int64_t colour = 0; colour < COLOURS; colour++) {
        float table[UINT8_MAX + 1];
        for (int level = 0; level <= UINT8_MAX; level++)
            table[level] = ((float)level / UINT8_MAX - fl_pixel_mean[colour]) / fl_pixel_deviation[colour];
        float *plane = values + colour * height * width;
        for (int64_t y = 0; y < picture->height; y++) {
            const uint8_t *source = picture->planes + (size_t)(colour * picture->height + y) * used;
            float *row = plane + y * width;
            for (size_t x = 0; x < used; x++)
                row[x] = table[source[flip ? used - 1 - x : x]];
            memset(row + used, 0, ((size_t)width - used) * sizeof *row);
        }
        memset(plane + picture->height * width, 0,
               (size_t)((height - picture->height) * width) * sizeof *plane);
    }
}

/* Frees `resized`. */
static fl_status frame(fl_resized_picture *resized, const fl_framing *framing, fl_framed_picture *picture,
                       fl_error *error) {
    int64_t height = fl_framing_pad(framing, resized->height);
    int64_t width = fl_framing_pad(framing, resized->width);
    float *values = malloc((size_t)(COLOURS * height * width) * sizeof *values);
    if (values)
        fl_resized_picture_normalise(resized, false, height, width, values);
    *picture = (fl_framed_picture){
        .batch = {.size = 1, .inputs = values, .scenes = &picture->scene, .height = height, .width = width},
        .scene = {.height = resized->height, .width = resized->width},
        .height = resized->full_height,
        .width = resized->full_width,
        .values = values};
    free(resized);
    return values ? FL_OK : FL_NO_MEMORY(error);
}

fl_status fl_framed_picture_decode(const uint8_t *bytes, size_t size, const char *name,
                                   const fl_framing *framing, fl_framed_picture *picture, fl_error *error) {
    *picture = (fl_framed_picture){0};
    fl_resized_picture *resized = NULL;
    FL_TRY(decode(bytes, size, name, framing, &resized, error));
    return frame(resized, framing, picture, error);
}

fl_status fl_framed_picture_read(const char *path, const fl_framing *framing, fl_framed_picture *picture,
                                 fl_error *error) {
    *picture = (fl_framed_picture){0};
    fl_resized_picture *resized = NULL;
    FL_TRY(fl_resized_picture_read(path, framing, &resized, error));
    return frame(resized, framing, picture, error);
}

void fl_framed_picture_free(fl_framed_picture *picture) {
    free(picture->values);
    *picture = (fl_framed_picture){0};
}
