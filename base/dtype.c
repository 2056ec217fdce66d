#include "base/dtype.h"

#include "base/error.h"

#include <math.h>
#include <string.h>

static const struct {
    const char *name;
    size_t size;
    int64_t least, most;
} types[] = {
    [FL_F32] = {"F32", 4, 0, 0},
    [FL_F16] = {"F16", 2, 0, 0},
    [FL_BF16] = {"BF16", 2, 0, 0},
    [FL_F64] = {"F64", 8, 0, 0},
    [FL_BOOL] = {"BOOL", 1, 0, 1},
    [FL_U8] = {"U8", 1, 0, UINT8_MAX},
    [FL_I8] = {"I8", 1, INT8_MIN, INT8_MAX},
    [FL_U16] = {"U16", 2, 0, UINT16_MAX},
    [FL_I16] = {"I16", 2, INT16_MIN, INT16_MAX},
    [FL_U32] = {"U32", 4, 0, UINT32_MAX},
    [FL_I32] = {"I32", 4, INT32_MIN, INT32_MAX},
    [FL_U64] = {"U64", 8, INT64_MIN, INT64_MAX},
    [FL_I64] = {"I64", 8, INT64_MIN, INT64_MAX},
    [FL_DTYPE_UNKNOWN] = {"unknown", 0, 0, 0},
};

fl_dtype fl_dtype_find(const char *name) {
    fl_dtype dtype = FL_F32;
    while (dtype < FL_DTYPE_UNKNOWN && strcmp(types[dtype].name, name) != 0)
        dtype++;
    return dtype;
}

const char *fl_dtype_name(fl_dtype dtype) {
    return types[dtype].name;
}

size_t fl_dtype_size(fl_dtype dtype) {
    return types[dtype].size;
}

typedef union {
    float value;
    uint32_t bits;
} word;

static float from_half(uint16_t half) {
    uint32_t magnitude = half & 0x7FFFU;
    word out;
    if (magnitude < 0x400) /* subnormal */
        out.value = (float)magnitude * 0x1p-24F;
    else /* the exponent's bias goes from 15 to 127, or all its bits stay set */
        out.bits = (magnitude << 13) + ((magnitude < 0x7C00 ? 112U : 224U) << 23);
    out.bits |= (uint32_t)(half & 0x8000U) << 16;
    return out.value;
}

/* Drops the low bits, rounding to even. */
static uint32_t shorten(uint32_t bits, int dropped) {
    return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

static uint16_t to_half(float value) {
    word magnitude = {fabsf(value)};
    uint32_t bits = isnan(value)                 ? 0x7E00
                    : magnitude.value >= 65520   ? 0x7C00
                    : magnitude.value < 0x1p-14F ? (uint32_t)rintf(magnitude.value * 0x1p24F)
                                                 : shorten(magnitude.bits - (112U << 23), 13);
    return (uint16_t)(bits | (signbit(value) ? 0x8000 : 0));
}

static float from_brain(uint16_t brain) {
    return (word){.bits = (uint32_t)brain << 16}.value;
}

static uint16_t to_brain(float value) {
    return isnan(value) ? 0x7FC0 : (uint16_t)shorten((word){value}.bits, 16);
}

void fl_floats_decode(float *out, fl_dtype dtype, const void *values, size_t count) {
    const char *bytes = values;
    if (dtype == FL_F32) {
        memcpy(out, values, count * sizeof(float));
    } else if (dtype == FL_F64) {
        for (size_t i = 0; i < count; i++) {
            double wide = 0;
            memcpy(&wide, bytes + i * sizeof wide, sizeof wide);
            out[i] = (float)wide;
        }
    } else {
        for (size_t i = 0; i < count; i++) {
            uint16_t narrow = 0;
            memcpy(&narrow, bytes + i * sizeof narrow, sizeof narrow);
            out[i] = dtype == FL_F16 ? from_half(narrow) : from_brain(narrow);
        }
    }
}

void fl_floats_encode(void *out, fl_dtype dtype, const float *values, size_t count) {
    char *bytes = out;
    if (dtype == FL_F32) {
        memcpy(out, values, count * sizeof(float));
    } else if (dtype == FL_F64) {
        for (size_t i = 0; i < count; i++)
            memcpy(bytes + i * sizeof(double), &(double){values[i]}, sizeof(double));
    } else {
        for (size_t i = 0; i < count; i++) {
            uint16_t narrow = dtype == FL_F16 ? to_half(values[i]) : to_brain(values[i]);
            memcpy(bytes + i * sizeof narrow, &narrow, sizeof narrow);
        }
    }
}

int64_t fl_integer_get(fl_dtype dtype, const void *values, size_t index) {
    size_t size = types[dtype].size;
    int64_t value = 0;
    memcpy(&value, (const char *)values + index * size, size); /* little-endian */
    if (dtype == FL_BOOL)
        return value != 0;
    return value > types[dtype].most ? value + 2 * types[dtype].least : value;
}

void fl_integer_set(fl_dtype dtype, void *values, size_t index, int64_t value) {
    value = FL_MAX(types[dtype].least, FL_MIN(value, types[dtype].most));
    memcpy((char *)values + index * types[dtype].size, &value, types[dtype].size);
}
