/* The types of a tensor's values, named as in safetensors. Values in memory need no alignment. */
#ifndef FL_BASE_DTYPE_H
#define FL_BASE_DTYPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    FL_F32,
    FL_F16,
    FL_BF16,
    FL_F64,
    FL_BOOL,
    FL_U8,
    FL_I8,
    FL_U16,
    FL_I16,
    FL_U32,
    FL_I32,
    FL_U64,
    FL_I64,
    FL_DTYPE_UNKNOWN /* in a file, any other; its size is 0 */
} fl_dtype;

fl_dtype fl_dtype_find(const char *name);
const char *fl_dtype_name(fl_dtype dtype);
size_t fl_dtype_size(fl_dtype dtype);

static inline bool fl_dtype_is_float(fl_dtype dtype) {
    return dtype <= FL_F64;
}

/* For the floating types. Both round to the nearest value, and to the even one in a tie. */
void fl_floats_decode(float *out, fl_dtype dtype, const void *values, size_t count);
void fl_floats_encode(void *out, fl_dtype dtype, const float *values, size_t count);

/* For the others. A value that the type cannot hold is stored as the nearest that it can; U64 wraps. */
int64_t fl_integer_get(fl_dtype dtype, const void *values, size_t index);
void fl_integer_set(fl_dtype dtype, void *values, size_t index, int64_t value);

#endif
