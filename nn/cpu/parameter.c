#include "nn/cpu/parameter.h"

#include <string.h>

/* Copies one row's values between PyTorch's order and the packed one. */
static void copy_row(const fl_packing *packing, char *to, const char *from, bool to_packed) {
    if (packing->kernel == 1) {
        memcpy(to, from, fl_float_bytes(packing->channels));
        return;
    }
    const int64_t taps = packing->kernel * packing->kernel;
    const size_t to_step = fl_float_bytes(to_packed ? 1 : taps);
    const size_t from_step = fl_float_bytes(to_packed ? taps : 1);
    for (int64_t y = 0; y < packing->kernel; y++) {
        for (int64_t x = 0; x < packing->kernel; x++) {
            const int64_t plain = y * packing->kernel + x, packed = y * packing->span + x * packing->channels;
            char *target = to + fl_float_bytes(to_packed ? packed : plain);
            const char *source = from + fl_float_bytes(to_packed ? plain : packed);
            for (size_t channel = 0; channel < (size_t)packing->channels; channel++)
                memcpy(target + channel * to_step, source + channel * from_step, sizeof(float));
        }
    }
}

static size_t plain_row_offset(const fl_parameter *parameter, int64_t row) {
    const fl_packing *packing = &parameter->packing;
    const int64_t row_size = packing->channels * packing->kernel * packing->kernel;
    return fl_float_bytes(parameter->tensor->offset + row * row_size);
}

void fl_parameter_write(fl_parameter *parameter, fl_plane plane, const void *values) {
    if (!parameter->planes[plane])
        return;
    const fl_packing *packing = &parameter->packing;
    float *packed = parameter->planes[plane], *end = packed + parameter->size;
    const int64_t used = packing->kernel * packing->channels;
    for (int64_t row = 0; values && row < packing->rows; row++) {
        copy_row(packing, (char *)packed, (const char *)values + plain_row_offset(parameter, row), true);
        for (int64_t y = 0; y < packing->kernel; y++, packed += packing->span)
            memset(packed + used, 0, fl_float_bytes(packing->span - used));
    }
    memset(packed, 0, fl_float_bytes(end - packed));
}

void fl_parameter_read(const fl_parameter *parameter, fl_plane plane, void *values) {
    if (!parameter->planes[plane]) {
        memset((char *)values + plain_row_offset(parameter, 0), 0, fl_float_bytes(parameter->tensor->size));
        return;
    }
    const fl_packing *packing = &parameter->packing;
    for (int64_t row = 0; row < packing->rows; row++) {
        const float *packed = parameter->planes[plane] + row * packing->kernel * packing->span;
        copy_row(packing, (char *)values + plain_row_offset(parameter, row), (const char *)packed, false);
    }
}

void fl_parameter_touch(fl_parameter *table, int32_t row) {
    fl_row_set *touched = &table->touched;
    if (touched->has[row])
        return;
    touched->has[row] = true;
    touched->rows[touched->count++] = row;
    memset(fl_parameter_row_gradient(table, row), 0, fl_float_bytes(table->packing.span));
}

void fl_parameter_forget_touches(fl_parameter *parameter) {
    fl_row_set *touched = &parameter->touched;
    while (touched->count > 0)
        touched->has[touched->rows[--touched->count]] = false;
}
