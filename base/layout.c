#include "base/layout.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

bool fl_tensor_is_variance(const fl_tensor *tensor) {
    return fl_ends_with(tensor->name, "running_var");
}

fl_tensor_kind fl_tensor_natural_kind(const fl_tensor *tensor) {
    if (!fl_dtype_is_float(tensor->dtype) && tensor->dtype != FL_DTYPE_UNKNOWN)
        return FL_TENSOR_COUNTER;
    bool running = fl_ends_with(tensor->name, "running_mean") || fl_tensor_is_variance(tensor);
    return running ? FL_TENSOR_STATISTIC : FL_TENSOR_PARAMETER;
}

fl_status fl_layout_add(fl_layout *layout, const char *name, int rank, const int64_t *shape,
                        fl_error *error) {
    if (layout->count >= FL_MAX_TENSORS)
        return FL_REJECT(error, "a model may have at most %d tensors", FL_MAX_TENSORS);
    if (strlen(name) > FL_MAX_TENSOR_NAME)
        return FL_REJECT(error, "the tensor name %.40s... is over %d bytes", name, FL_MAX_TENSOR_NAME);
    if (rank < 0 || rank > FL_MAX_RANK)
        return FL_REJECT(error, "%s has %d dimensions; the limit is %d", name, rank, FL_MAX_RANK);
    fl_tensor tensor = {.rank = rank, .offset = layout->size, .size = 1};
    for (int i = 0; i < rank; i++) {
        if (shape[i] < 0)
            return FL_REJECT(error, "%s has a negative dimension", name);
        tensor.shape[i] = shape[i];
        if (__builtin_mul_overflow(tensor.size, shape[i], &tensor.size))
            tensor.size = INT64_MAX;
    }
    if (tensor.size > FL_MAX_VALUES - layout->size)
        return FL_REJECT(error, "%s takes the model past the limit of %" PRId64 " values", name,
                         FL_MAX_VALUES);
    if (layout->count == layout->capacity) {
        size_t capacity = 2 * layout->capacity + 8;
        fl_tensor *tensors = realloc(layout->tensors, capacity * sizeof *tensors);
        if (!tensors)
            return FL_NO_MEMORY(error);
        layout->tensors = tensors;
        layout->capacity = capacity;
    }
    tensor.name = strdup(name);
    if (!tensor.name)
        return FL_NO_MEMORY(error);
    layout->tensors[layout->count++] = tensor;
    layout->size += tensor.size;
    return FL_OK;
}

fl_status fl_layout_copy(fl_layout *copy, const fl_layout *layout, fl_error *error) {
    *copy = (fl_layout){0};
    fl_status status = FL_OK;
    for (size_t i = 0; i < layout->count && status == FL_OK; i++) {
        const fl_tensor *tensor = &layout->tensors[i];
        status = fl_layout_add(copy, tensor->name, tensor->rank, tensor->shape, error);
        if (status == FL_OK) {
            copy->tensors[i].kind = tensor->kind;
            copy->tensors[i].dtype = tensor->dtype;
        }
    }
    if (status != FL_OK)
        fl_layout_free(copy);
    return status;
}

void fl_layout_free(fl_layout *layout) {
    for (size_t i = 0; i < layout->count; i++)
        free(layout->tensors[i].name);
    free(layout->tensors);
    *layout = (fl_layout){0};
}

int64_t fl_layout_parameters(const fl_layout *layout) {
    int64_t total = 0;
    for (size_t i = 0; i < layout->count; i++)
        if (fl_tensor_natural_kind(&layout->tensors[i]) == FL_TENSOR_PARAMETER)
            total += layout->tensors[i].size;
    return total;
}

const fl_tensor *fl_layout_find(const fl_layout *layout, const char *name) {
    for (size_t i = 0; i < layout->count; i++)
        if (strcmp(layout->tensors[i].name, name) == 0)
            return &layout->tensors[i];
    return NULL;
}

const fl_tensor *fl_layout_at(const fl_layout *layout, int64_t index) {
    const fl_tensor *tensor = layout->tensors;
    while (index >= tensor->offset + tensor->size)
        tensor++;
    return tensor;
}

bool fl_same_shape(const fl_tensor *a, const fl_tensor *b) {
    return a->rank == b->rank && memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) == 0;
}

void fl_shape_format(char out[FL_SHAPE_TEXT], int rank, const int64_t *shape) {
    fl_format(out, FL_SHAPE_TEXT, "%s", rank == 0 ? "scalar" : "");
    for (int i = 0; i < rank; i++)
        fl_append(out, FL_SHAPE_TEXT, "%s%" PRId64, i > 0 ? "x" : "", shape[i]);
}

fl_status fl_layout_compare(const fl_layout *actual, const fl_layout *expected, fl_error *error) {
    for (size_t i = 0; i < FL_MIN(actual->count, expected->count); i++) {
        const fl_tensor *have = &actual->tensors[i];
        const fl_tensor *want = &expected->tensors[i];
        if (strcmp(have->name, want->name) != 0)
            return FL_REJECT(error, "found tensor %s where %s belongs", have->name, want->name);
        if (have->dtype != want->dtype)
            return FL_REJECT(error, "%s is %s, not %s", have->name, fl_dtype_name(have->dtype),
                             fl_dtype_name(want->dtype));
        char have_shape[FL_SHAPE_TEXT];
        char want_shape[FL_SHAPE_TEXT];
        fl_shape_format(have_shape, have->rank, have->shape);
        fl_shape_format(want_shape, want->rank, want->shape);
        if (!fl_same_shape(have, want))
            return FL_REJECT(error, "%s has shape %s, not %s", have->name, have_shape, want_shape);
    }
    if (actual->count < expected->count)
        return FL_REJECT(error, "tensor %s is missing", expected->tensors[actual->count].name);
    if (actual->count > expected->count)
        return FL_REJECT(error, "tensor %s is not in the model", actual->tensors[expected->count].name);
    return FL_OK;
}
