/* How a picture becomes a detector's input: resized as by torchvision's GeneralizedRCNNTransform, but
 * antialiased; normalised with ImageNet's mean and deviation; and padded with zeros. */
#ifndef FL_DATASETS_FRAMING_H
#define FL_DATASETS_FRAMING_H

#include "datasets/image/image.h"
#include "datasets/scenes.h"

/* Of red, green and blue, each divided by 255. */
extern const float fl_pixel_mean[3], fl_pixel_deviation[3];

/* The size that a picture is resized to, in a scene with no objects. A box is scaled by the ratio of the
 * widths across, and of the heights down. */
fl_scene fl_framing_apply(const fl_framing *framing, int64_t height, int64_t width);

/* Rounds a batch's height or width up to the framing's multiple. */
int64_t fl_framing_pad(const fl_framing *framing, int64_t side);

/* A picture as it is between resizing and normalising. */
typedef struct {
    int32_t height, width;
    int32_t full_height, full_width; /* upright, before it was resized */
    uint8_t planes[];                /* 3 x height x width */
} fl_resized_picture;

/* The caller frees the picture, with free(). */
fl_status fl_resized_picture_read(const char *path, const fl_framing *framing, fl_resized_picture **picture,
                                  fl_error *error);

/* Fills all of `values`, which is 3 x height x width. */
void fl_resized_picture_normalise(const fl_resized_picture *picture, bool flip, int64_t height, int64_t width,
                                  float *values);

/* A batch of one picture that is in no dataset. It points into itself, so it must not be moved. */
typedef struct {
    fl_batch batch;
    fl_scene scene;
    int32_t height, width; /* of the upright picture before it was resized */
    float *values;
} fl_framed_picture;

/* Gives the very values that a loader does for this file. It takes the file's bytes and not an fl_image,
 * since a large JPEG is shrunk as it is decoded. `name` is for the message. The caller frees the picture
 * whatever the result. */
fl_status fl_framed_picture_decode(const uint8_t *bytes, size_t size, const char *name,
                                   const fl_framing *framing, fl_framed_picture *picture, fl_error *error);
fl_status fl_framed_picture_read(const char *path, const fl_framing *framing, fl_framed_picture *picture,
                                 fl_error *error);
void fl_framed_picture_free(fl_framed_picture *picture);

#endif
