#include "datasets/image/resize.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { RGBA = 4, ALPHA = 3, OPAQUE = 255 };

/* Which pixels along one axis make each resized one. */
typedef struct {
    size_t stride; /* the most taps that one has */
    size_t *first, *count;
    float *weights; /* resized x stride */
} filter;

/* `extent` is the picture's length in source pixels. In a reduced JPEG the last of them may stick out. */
static bool make_filter(filter *self, size_t source, double extent, size_t resized) {
    double step = extent / (double)resized;
    double reach = FL_MAX(step, 1);
    self->stride = 2 * (size_t)ceil(reach) + 1;
    self->first = calloc(resized, sizeof *self->first);
    self->count = calloc(resized, sizeof *self->count);
    self->weights = calloc(resized * self->stride, sizeof *self->weights);
    if (!self->first || !self->count || !self->weights)
        return false;
    for (size_t i = 0; i < resized; i++) {
        double centre = ((double)i + 0.5) * step - 0.5;
        size_t first = (size_t)FL_MAX(floor(centre - reach) + 1, 0);
        size_t count = FL_MIN((size_t)ceil(centre + reach), source) - first;
        float *weights = self->weights + i * self->stride;
        float sum = 0;
        for (size_t tap = 0; tap < count; tap++) {
            weights[tap] = (float)(1 - fabs((double)(first + tap) - centre) / reach);
            sum += weights[tap];
        }
        for (size_t tap = 0; tap < count; tap++)
            weights[tap] /= sum;
        self->first[i] = first;
        self->count[i] = count;
    }
    return true;
}

static void free_filter(filter *self) {
    free(self->first);
    free(self->count);
    free(self->weights);
}

static void lay_over_white(fl_image *image) {
    size_t count = image->height * image->width;
    uint32_t common = UINT32_MAX;
    for (size_t i = 0; i < count; i++) {
        uint32_t pixel = 0;
        memcpy(&pixel, image->pixels[i], sizeof pixel);
        common &= pixel;
    }
    if (((const uint8_t *)&common)[ALPHA] == OPAQUE)
        return;
    for (uint8_t(*pixel)[RGBA] = image->pixels; pixel < image->pixels + count; pixel++)
        for (size_t colour = 0; colour < ALPHA; colour++)
            (*pixel)[colour] =
                (uint8_t)(OPAQUE - ((OPAQUE - (*pixel)[colour]) * (*pixel)[ALPHA] + OPAQUE / 2) / OPAQUE);
}

/* Two rows at a time, which halves the passes over `row`. */
static void blend_rows(const fl_image *image, const filter *down, size_t y, float *restrict row) {
    size_t length = image->width * RGBA;
    const float *weights = down->weights + y * down->stride;
    memset(row, 0, length * sizeof *row);
    for (size_t tap = 0; tap < down->count[y]; tap += 2) {
        bool pair = tap + 1 < down->count[y];
        const uint8_t *restrict upper = (const uint8_t *)image->pixels + (down->first[y] + tap) * length;
        const uint8_t *restrict lower = pair ? upper + length : upper;
        float upper_weight = weights[tap];
        float lower_weight = pair ? weights[tap + 1] : 0;
        for (size_t i = 0; i < length; i++)
            row[i] += upper_weight * (float)upper[i] + lower_weight * (float)lower[i];
    }
}

static void blend_columns(const float *row, const filter *across, size_t width, uint8_t *target,
                          ptrdiff_t step, size_t plane) {
    typedef float colours __attribute__((vector_size(RGBA * sizeof(float))));
    for (size_t x = 0; x < width; x++) {
        const float *weights = across->weights + x * across->stride;
        colours sum = {0.5F, 0.5F, 0.5F, 0.5F};
        for (size_t tap = 0; tap < across->count[x]; tap++) {
            colours pixel;
            memcpy(&pixel, row + (across->first[x] + tap) * RGBA, sizeof pixel);
            sum += weights[tap] * pixel;
        }
        for (size_t colour = 0; colour < ALPHA; colour++)
            (target + colour * plane)[(ptrdiff_t)x * step] = (uint8_t)FL_MIN((int)sum[colour], OPAQUE);
    }
}

fl_status fl_image_resize(fl_image *image, const fl_image_draft *draft, size_t height, size_t width,
                          uint8_t *planes, fl_error *error) {
    /* It is resized as stored, and turned by where each pixel is put. */
    fl_image_turn turn = draft->header.turn;
    size_t rows = turn.transpose ? width : height;
    size_t columns = turn.transpose ? height : width;
    size_t row_step = turn.transpose ? 1 : width;
    size_t column_step = turn.transpose ? width : 1;
    double reduction = (double)draft->reduction;
    filter down = {0};
    filter across = {0};
    float *row = calloc(image->width * RGBA, sizeof *row);
    bool ready = row && make_filter(&down, image->height, (double)draft->header.height / reduction, rows) &&
                 make_filter(&across, image->width, (double)draft->header.width / reduction, columns);
    lay_over_white(image);
    for (size_t y = 0; ready && y < rows; y++) {
        size_t start = (turn.mirror_down ? rows - 1 - y : y) * row_step +
                       (turn.mirror_across ? columns - 1 : 0) * column_step;
        blend_rows(image, &down, y, row);
        blend_columns(row, &across, columns, planes + start,
                      (turn.mirror_across ? -1 : 1) * (ptrdiff_t)column_step, height * width);
    }
    free_filter(&down);
    free_filter(&across);
    free(row);
    return ready ? FL_OK : FL_NO_MEMORY(error);
}
