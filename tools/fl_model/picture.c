#include "picture.h"

#include <math.h>
#include <stdlib.h>

enum {
    BLACK = 16,         /* at most this counts as a dataset's background, with room for JPEG's noise */
    LEAST_CONTRAST = 8, /* between ink and paper */
    SOLID = 64,         /* ink this strong is part of a stroke, and not its blurred edge */
    SPECK_RATIO = 20    /* a mark with less than this part of the largest one's area is dirt */
};

typedef struct {
    size_t height, width;
    uint8_t *values;
} plane;

/* The right and bottom are just outside. */
typedef struct {
    size_t left, top, right, bottom;
} box;

/* ITU-R BT.601's weights, which leave a grey pixel as it is. */
static int brightness(const uint8_t *pixel) {
    return (299 * pixel[0] + 587 * pixel[1] + 114 * pixel[2] + 500) / 1000;
}

/* Shows a transparent picture against black if it is light, and against white if it is dark. */
static void flatten(const fl_image *image, int channel, plane *grey) {
    size_t count = image->height * image->width;
    int64_t lightness = 0;
    size_t clear = 0;
    for (size_t i = 0; i < count; i++) {
        lightness += (brightness(image->pixels[i]) - 128) * image->pixels[i][3];
        clear += image->pixels[i][3] < 128;
    }
    /* When most of it is opaque, that is the paper, and the clear corners should match it. */
    int backdrop = (lightness < 0) == (2 * clear > count) ? 255 : 0;
    for (size_t i = 0; i < count; i++) {
        const uint8_t *pixel = image->pixels[i];
        int value = channel < 0 ? brightness(pixel) : pixel[channel];
        grey->values[i] = (uint8_t)((value * pixel[3] + backdrop * (255 - pixel[3]) + 127) / 255);
    }
}

static int border_quantile(const plane *grey, double fraction) {
    size_t counts[256] = {0};
    for (size_t x = 0; x < grey->width; x++) {
        counts[grey->values[x]]++;
        counts[grey->values[(grey->height - 1) * grey->width + x]]++;
    }
    for (size_t y = 0; y < grey->height; y++) {
        counts[grey->values[y * grey->width]]++;
        counts[grey->values[(y + 1) * grey->width - 1]]++;
    }
    size_t wanted = (size_t)(fraction * 2 * (double)(grey->height + grey->width));
    int value = 0;
    for (size_t seen = counts[0]; seen <= wanted && value < 255;)
        seen += counts[++value];
    return value;
}

/* Leaves 0 for paper and 255 for the strongest ink. The border shows the paper, and how uneven it is. */
static bool separate_ink(plane *grey) {
    size_t count = grey->height * grey->width;
    int darkest = 255;
    int lightest = 0;
    for (size_t i = 0; i < count; i++) {
        darkest = FL_MIN(darkest, grey->values[i]);
        lightest = FL_MAX(lightest, grey->values[i]);
    }
    int paper = border_quantile(grey, 0.5);
    bool dark_ink = paper - darkest > lightest - paper;
    int sign = dark_ink ? -1 : 1;
    int contrast = sign * ((dark_ink ? darkest : lightest) - paper);
    if (contrast < LEAST_CONTRAST)
        return false;
    int noise =
        FL_MIN(sign * (border_quantile(grey, dark_ink ? 0.1 : 0.9) - paper) * 3 / 2, contrast * 2 / 3);
    for (size_t i = 0; i < count; i++)
        grey->values[i] =
            (uint8_t)(FL_MAX(sign * (grey->values[i] - paper) - noise, 0) * 255 / (contrast - noise));
    return true;
}

/* Flips `seen` over the mark that touches `start`. Returns its area, and sets its box. */
static size_t trace_mark(const plane *ink, size_t start, bool *seen, uint32_t *queue, box *bounds) {
    bool fresh = seen[start];
    size_t area = 0;
    queue[area++] = (uint32_t)start;
    seen[start] = !fresh;
    *bounds = (box){ink->width, ink->height, 0, 0};
    for (size_t next = 0; next < area; next++) {
        size_t x = queue[next] % ink->width;
        size_t y = queue[next] / ink->width;
        *bounds = (box){FL_MIN(bounds->left, x), FL_MIN(bounds->top, y), FL_MAX(bounds->right, x + 1),
                        FL_MAX(bounds->bottom, y + 1)};
        for (size_t row = y - (y > 0); row <= y + 1 && row < ink->height; row++) {
            for (size_t column = x - (x > 0); column <= x + 1 && column < ink->width; column++) {
                size_t at = row * ink->width + column;
                if (ink->values[at] >= SOLID && seen[at] == fresh) {
                    seen[at] = !fresh;
                    queue[area++] = (uint32_t)at;
                }
            }
        }
    }
    return area;
}

/* The first pass finds the largest mark; the second boxes all that are not specks beside it. */
static fl_status find_drawing(const plane *ink, box *all, fl_error *error) {
    size_t count = ink->height * ink->width;
    bool *seen = calloc(count, sizeof *seen);
    uint32_t *queue = malloc(count * sizeof *queue);
    fl_status status = seen && queue ? FL_OK : FL_NO_MEMORY(error);
    size_t largest = 0;
    *all = (box){ink->width, ink->height, 0, 0};
    for (int pass = 0; status == FL_OK && pass < 2; pass++) {
        for (size_t i = 0; i < count; i++) {
            if (ink->values[i] < SOLID || seen[i] != pass)
                continue;
            box mark;
            size_t area = trace_mark(ink, i, seen, queue, &mark);
            largest = FL_MAX(largest, area);
            if (pass == 1 && area * SPECK_RATIO >= largest)
                *all = (box){FL_MIN(all->left, mark.left), FL_MIN(all->top, mark.top),
                             FL_MAX(all->right, mark.right), FL_MAX(all->bottom, mark.bottom)};
        }
    }
    free(seen);
    free(queue);
    return status;
}

/* The mean over a rectangle, whose edges may cut pixels. What lies outside `within` counts as 0. */
static float area_mean(const plane *source, box within, double left, double top, double width,
                       double height) {
    double x0 = fmax(left, (double)within.left);
    double x1 = fmin(left + width, (double)within.right);
    double y0 = fmax(top, (double)within.top);
    double y1 = fmin(top + height, (double)within.bottom);
    double sum = 0;
    for (size_t y = (size_t)y0; y0 < y1 && (double)y < y1; y++) {
        double rows = fmin((double)y + 1, y1) - fmax((double)y, y0);
        for (size_t x = (size_t)x0; x0 < x1 && (double)x < x1; x++)
            sum += rows * (fmin((double)x + 1, x1) - fmax((double)x, x0)) *
                   source->values[y * source->width + x];
    }
    return (float)(sum / (width * height));
}

static void resize(const plane *source, size_t height, size_t width, float *out) {
    box whole = {0, 0, source->width, source->height};
    double across = (double)source->width / (double)width;
    double down = (double)source->height / (double)height;
    for (size_t y = 0; y < height; y++) {
        for (size_t x = 0; x < width; x++)
            out[y * width + x] =
                area_mean(source, whole, (double)x * across, (double)y * down, across, down) / 255.0F;
    }
}

static void place_drawing(const plane *ink, box bounds, size_t height, size_t width, float *out) {
    double mass = 0;
    double centre_x = 0;
    double centre_y = 0;
    for (size_t y = bounds.top; y < bounds.bottom; y++) {
        for (size_t x = bounds.left; x < bounds.right; x++) {
            double value = ink->values[y * ink->width + x];
            mass += value;
            centre_x += value * ((double)x + 0.5);
            centre_y += value * ((double)y + 0.5);
        }
    }
    double step = fmax((double)(bounds.right - bounds.left) / (double)width,
                       (double)(bounds.bottom - bounds.top) / (double)height) *
                  28 / 20;
    /* MNIST's centre of mass is the middle of pixel 14, half a pixel past the middle of the frame. */
    double left = centre_x / mass - ((double)width + 1) / 2 * step;
    double top = centre_y / mass - ((double)height + 1) / 2 * step;
    float strongest = 0;
    for (size_t y = 0; y < height; y++) {
        for (size_t x = 0; x < width; x++) {
            out[y * width + x] =
                area_mean(ink, bounds, left + (double)x * step, top + (double)y * step, step, step);
            strongest = fmaxf(strongest, out[y * width + x]);
        }
    }
    /* Shrinking leaves a thin line faint, but MNIST's strokes are solid. */
    for (size_t i = 0; strongest > 0 && i < height * width; i++)
        out[i] = fminf(out[i] / (strongest * (strongest < 200 ? 0.5F : 1)), 1);
}

static fl_status prepare_channel(plane *grey, const fl_data_shape *shape, bool as_is, float *out,
                                 fl_error *error) {
    size_t height = (size_t)shape->height;
    size_t width = (size_t)shape->width;
    if (as_is || (grey->height == height && grey->width == width && border_quantile(grey, 0.03) <= BLACK &&
                  border_quantile(grey, 0.3) < 255 - BLACK)) {
        resize(grey, height, width, out);
        return FL_OK;
    }
    if (!separate_ink(grey))
        return FL_REJECT(error, "the picture is blank; use one with a mark on it, or --as-is");
    box bounds;
    FL_TRY(find_drawing(grey, &bounds, error));
    place_drawing(grey, bounds, height, width, out);
    return FL_OK;
}

fl_status fl_picture_prepare(const fl_image *image, const fl_data_shape *shape, bool as_is, float *input,
                             fl_error *error) {
    plane grey = {image->height, image->width, calloc(image->height, image->width)};
    fl_status status = grey.values ? FL_OK : FL_NO_MEMORY(error);
    bool colour = shape->channels > 1;
    for (int channel = 0; status == FL_OK && channel < shape->channels; channel++) {
        flatten(image, colour ? channel : -1, &grey);
        status = prepare_channel(&grey, shape, as_is || colour,
                                 input + channel * shape->height * shape->width, error);
    }
    free(grey.values);
    return status;
}
