#include "picture.h"

#include "datasets/image/fit.h"

#include <math.h>
#include <stdlib.h>

enum {
    BLACK = 16,         /* at most this counts as a dataset's background, with room for JPEG's noise */
    LEAST_CONTRAST = 8, /* between ink and paper */
    SOLID = 64,         /* ink this strong is part of a stroke, and not its blurred edge */
    SPECK_RATIO = 20    /* a mark with less than this part of the largest one's area is dirt */
};

/* The usual size of a character, in a frame of 28. */
enum { MNIST_MARK = 20, FEMNIST_MARK = 11 };
enum { NIST_SIDE = 128 }; /* of the scans that FEMNIST was made from */

typedef struct {
    size_t height, width;
    uint8_t *values;
} plane;

/* The right and bottom are just outside. */
typedef struct {
    size_t left, top, right, bottom;
} box;

static int brightness(const uint8_t *pixel) {
    return fl_brightness(pixel[0], pixel[1], pixel[2]);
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

static void place_drawing(const plane *ink, box bounds, size_t height, size_t width, bool as_femnist,
                          float *out) {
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
                  28 / (as_femnist ? FEMNIST_MARK : MNIST_MARK);
    /* MNIST's centre of mass is the middle of pixel 14, half a pixel past the middle of the frame. */
    double left = centre_x / mass - ((double)width + 1) / 2 * step;
    double top = centre_y / mass - ((double)height + 1) / 2 * step;
    if (as_femnist) { /* which centres the box */
        left = ((double)(bounds.left + bounds.right) - (double)width * step) / 2;
        top = ((double)(bounds.top + bounds.bottom) - (double)height * step) / 2;
    }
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

/* A scan of the kind that FEMNIST was made from has the frame's shape, and wide clean margins. */
static bool is_framed_scan(const plane *grey, size_t height, size_t width) {
    bool framed = grey->height * width == grey->width * height;
    size_t margin = grey->width / 8;
    for (size_t y = 0; framed && y < grey->height; y++)
        for (size_t x = 0; framed && x < grey->width; x++)
            framed = grey->values[y * grey->width + x] >= 255 - BLACK ||
                     (x >= margin && y >= margin && x + margin < grey->width && y + margin < grey->height);
    return framed && grey->width <= NIST_SIDE;
}

static bool needs_only_resizing(const plane *grey, const fl_data_shape *shape) {
    size_t height = (size_t)shape->height;
    size_t width = (size_t)shape->width;
    bool same_size = grey->height == height && grey->width == width;
    if (shape->style == FL_DARK_ON_LIGHT)
        return same_size ? border_quantile(grey, 0.5) >= 255 - BLACK : is_framed_scan(grey, height, width);
    return same_size && border_quantile(grey, 0.03) <= BLACK && border_quantile(grey, 0.3) < 255 - BLACK;
}

static fl_status prepare_channel(plane *grey, const fl_data_shape *shape, bool as_is, float *out,
                                 fl_error *error) {
    size_t height = (size_t)shape->height;
    size_t width = (size_t)shape->width;
    if (as_is || needs_only_resizing(grey, shape)) {
        resize(grey, height, width, out);
        return FL_OK;
    }
    if (!separate_ink(grey))
        return FL_REJECT(error, "the picture is blank; use one with a mark on it, or --as-is");
    box bounds;
    FL_TRY(find_drawing(grey, &bounds, error));
    bool dark_ink = shape->style == FL_DARK_ON_LIGHT;
    place_drawing(grey, bounds, height, width, dark_ink, out);
    for (size_t i = 0; dark_ink && i < height * width; i++)
        out[i] = 1 - out[i];
    return FL_OK;
}

static fl_status prepare_marks(const fl_image *image, const fl_data_shape *shape, bool as_is, float *input,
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

static fl_status read_resized(const char *path, const fl_data_shape *shape, float *input, fl_error *error) {
    size_t size = (size_t)(shape->channels * shape->height * shape->width);
    uint8_t *pixels = malloc(size);
    fl_status status = pixels ? fl_image_fit(path, (size_t)shape->channels, (size_t)shape->height,
                                             (size_t)shape->width, pixels, error)
                              : FL_NO_MEMORY(error);
    for (size_t i = 0; status == FL_OK && i < size; i++)
        input[i] = (float)pixels[i] / 255.0F;
    free(pixels);
    return status;
}

fl_status fl_picture_read(const char *path, const fl_data_shape *shape, bool as_is, float *input,
                          fl_error *error) {
    if (shape->style == FL_RESIZED)
        return read_resized(path, shape, input, error);
    fl_image image;
    FL_TRY(fl_image_read(path, &image, error));
    fl_status status = prepare_marks(&image, shape, as_is, input, error);
    fl_image_free(&image);
    if (status != FL_OK)
        fl_error_prefix(error, "%s", path);
    return status;
}
