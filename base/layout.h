/* A model's tensors: named and typed, and numbered as if they lay back to back in one flat vector. */
#ifndef FL_BASE_LAYOUT_H
#define FL_BASE_LAYOUT_H

#include "base/dtype.h"
#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

enum { FL_MAX_RANK = 8, FL_MAX_TENSORS = 65536, FL_MAX_TENSOR_NAME = 255 };
#define FL_MAX_VALUES ((int64_t)1 << 36)

/* How training and averaging treat a tensor. */
typedef enum {
    FL_TENSOR_PARAMETER,
    FL_TENSOR_STATISTIC, /* averaged, but changed by the forward pass and not by an optimiser */
    FL_TENSOR_FROZEN,    /* never changes */
    FL_TENSOR_COUNTER,   /* integers, which are averaged and rounded. No graph has one */
    FL_TENSOR_PRIVATE    /* each trainer has its own. A job decides that, and no graph has one */
} fl_tensor_kind;

typedef struct {
    char *name;
    fl_tensor_kind kind;
    fl_dtype dtype;
    int rank;
    int64_t shape[FL_MAX_RANK];
    int64_t offset, size; /* in values */
} fl_tensor;

static inline size_t fl_tensor_bytes(const fl_tensor *tensor) {
    return (size_t)tensor->size * fl_dtype_size(tensor->dtype);
}

/* Whether it travels in each round. */
static inline bool fl_tensor_is_shared(const fl_tensor *tensor) {
    return tensor->kind != FL_TENSOR_FROZEN && tensor->kind != FL_TENSOR_PRIVATE;
}

/* What its type and its name in PyTorch make it: a counter, a statistic or a parameter. */
fl_tensor_kind fl_tensor_natural_kind(const fl_tensor *tensor);
bool fl_tensor_is_variance(const fl_tensor *tensor);

/* Empty when zeroed. */
typedef struct {
    fl_tensor *tensors;
    size_t count, capacity;
    int64_t size; /* values in all tensors */
} fl_layout;

/* Appends a float32 parameter. Refuses one that would pass the limits above. */
fl_status fl_layout_add(fl_layout *layout, const char *name, int rank, const int64_t *shape, fl_error *error);
fl_status fl_layout_copy(fl_layout *copy, const fl_layout *layout, fl_error *error);
void fl_layout_free(fl_layout *layout);

/* The values in tensors that are parameters by nature, whether frozen, private or shared. */
int64_t fl_layout_parameters(const fl_layout *layout);

/* NULL if there is none. */
const fl_tensor *fl_layout_find(const fl_layout *layout, const char *name);

/* The tensor that holds value `index` of the flat vector, which must exist. */
const fl_tensor *fl_layout_at(const fl_layout *layout, int64_t index);

/* Fails, naming the first tensor that differs, unless both have the same tensors in the same order. */
fl_status fl_layout_compare(const fl_layout *actual, const fl_layout *expected, fl_error *error);

bool fl_same_shape(const fl_tensor *a, const fl_tensor *b);

/* Writes "32x1x5x5", or "scalar". */
enum { FL_SHAPE_TEXT = 176 };
void fl_shape_format(char out[FL_SHAPE_TEXT], int rank, const int64_t *shape);

#endif
