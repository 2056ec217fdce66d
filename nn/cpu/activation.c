#include "nn/cpu/activation.h"

#include <string.h>

/* So many pixels are transposed at a time, to stay in the first-level cache. */
enum { PIXEL_BLOCK = 256 };

int64_t fl_pixel_set_find(const fl_pixel_set *set, int64_t pixel) {
    int64_t low = 0, high = set->count - 1;
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        if (set->pixels[middle] < pixel)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void fl_activation_begin_gradient(fl_activation *activation) {
    if (!activation->gradient || fl_activation_join_gradient(activation))
        return;
    const int64_t count = activation->support ? activation->support->count * activation->pitch
                                              : activation->rows * activation->stride;
    memset(activation->gradient, 0, fl_float_bytes(count));
}

void fl_activation_clear_padding(const fl_activation *activation) {
    if (activation->pitch > activation->shape.channels)
        memset(activation->values, 0, fl_float_bytes(activation->rows * activation->stride));
}

static void interleave(const fl_activation *activation, float *to, const float *from) {
    const int64_t pixels = fl_activation_pixels(activation), pitch = activation->pitch;
    for (int64_t first = 0; first < pixels; first += PIXEL_BLOCK) {
        const int64_t end = FL_MIN(first + PIXEL_BLOCK, pixels);
        if (pitch > activation->shape.channels)
            memset(to + first * pitch, 0, fl_float_bytes((end - first) * pitch));
        for (int64_t channel = 0; channel < activation->shape.channels; channel++)
            for (int64_t pixel = first; pixel < end; pixel++)
                to[pixel * pitch + channel] = from[channel * pixels + pixel];
    }
}

void fl_activation_write(fl_activation *activation, const float *values) {
    for (int64_t row = 0; row < activation->rows; row++, values += activation->size) {
        float *to = activation->values + row * activation->stride;
        if (activation->pitch)
            interleave(activation, to, values);
        else
            memcpy(to, values, fl_float_bytes(activation->size));
    }
}

void fl_activation_read(const fl_activation *activation, float *values) {
    for (int64_t row = 0; row < activation->rows; row++, values += activation->size) {
        const float *from = activation->values + row * activation->stride;
        if (!activation->pitch || fl_activation_pixels(activation) == 1)
            memcpy(values, from, fl_float_bytes(activation->size));
        else
            for (int64_t i = 0; i < activation->size; i++)
                values[i] = from[fl_activation_place(activation, i)];
    }
}
