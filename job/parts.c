#include "job/parts.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef enum { PARAMETERS, MEANS, VARIANCES, COUNTERS, PRIVATE, FROZEN } group;

static group group_of(const fl_tensor *tensor) {
    static const group groups[] = {[FL_TENSOR_PARAMETER] = PARAMETERS,
                                   [FL_TENSOR_STATISTIC] = MEANS,
                                   [FL_TENSOR_COUNTER] = COUNTERS,
                                   [FL_TENSOR_PRIVATE] = PRIVATE,
                                   [FL_TENSOR_FROZEN] = FROZEN};
    return groups[tensor->kind] == MEANS && fl_tensor_is_variance(tensor) ? VARIANCES : groups[tensor->kind];
}

/* Returns where the group ends. */
static int64_t place_group(fl_parts *parts, group wanted, int64_t next) {
    for (size_t i = 0; i < parts->layout->count; i++) {
        const fl_tensor *tensor = &parts->layout->tensors[i];
        if (group_of(tensor) != wanted)
            continue;
        next += wanted == COUNTERS ? next % FL_COUNTER_PLACES : 0;
        parts->places[i] = next;
        next += wanted >= PRIVATE    ? ((int64_t)fl_tensor_bytes(tensor) + 15) / 16 * 16
                : wanted == COUNTERS ? FL_COUNTER_PLACES * tensor->size
                                     : tensor->size;
    }
    return next;
}

static fl_status place_shared(fl_parts *parts, bool controlled, fl_error *error) {
    parts->controls = place_group(parts, PARAMETERS, 0);
    parts->statistics = controlled ? 2 * parts->controls : parts->controls;
    parts->variances = place_group(parts, MEANS, parts->statistics);
    int64_t floats = place_group(parts, VARIANCES, parts->variances);
    parts->size = place_group(parts, COUNTERS, floats);
    parts->counters = floats + (parts->size - floats) % FL_COUNTER_PLACES;
    if (parts->size > FL_MAX_VALUES)
        return FL_REJECT(error, "the model's %s take it past the limit of %" PRId64 " values",
                         controlled ? "control variates" : "counters", FL_MAX_VALUES);
    return parts->controls > 0 ? FL_OK : FL_REJECT(error, "the model has no parameters to share");
}

fl_status fl_parts_divide(fl_parts *parts, const fl_layout *layout, fl_error *error) {
    *parts =
        (fl_parts){.layout = layout, .places = calloc(layout->count + 1, sizeof(int64_t)), .plain = true};
    if (!parts->places)
        return FL_NO_MEMORY(error);
    parts->personal_size = (size_t)place_group(parts, PRIVATE, 0);
    parts->resident_size = (size_t)place_group(parts, FROZEN, (int64_t)parts->personal_size);
    for (const fl_tensor *tensor = layout->tensors; tensor < layout->tensors + layout->count; tensor++)
        parts->plain &= tensor->kind == FL_TENSOR_PARAMETER && tensor->dtype == FL_F32;
    return place_shared(parts, false, error);
}

fl_status fl_parts_follow_strategy(fl_parts *parts, const fl_recipe *recipe, fl_error *error) {
    if (!fl_recipe_follows(recipe, "scaffold"))
        return FL_OK;
    parts->plain = false;
    return place_shared(parts, true, error);
}

void fl_parts_free(fl_parts *parts) {
    free(parts->places);
    free(parts->resident);
    *parts = (fl_parts){0};
}

fl_status fl_parts_reserve(fl_parts *parts, fl_error *error) {
    parts->resident = calloc(parts->resident_size + 1, 1);
    if (!parts->resident)
        return FL_FAIL(error, "out of memory for %zu bytes of frozen and private tensors",
                       parts->resident_size);
    return FL_OK;
}

const fl_tensor *fl_parts_tensor_at(const fl_parts *parts, int64_t index) {
    const fl_tensor *found = NULL;
    int64_t latest = -1;
    if (index >= parts->controls && index < parts->statistics)
        index -= parts->controls;
    for (size_t i = 0; i < parts->layout->count; i++) {
        const fl_tensor *tensor = &parts->layout->tensors[i];
        if (fl_tensor_is_shared(tensor) && tensor->size > 0 && parts->places[i] <= index &&
            parts->places[i] > latest) {
            found = tensor;
            latest = parts->places[i];
        }
    }
    return found;
}

void fl_parts_start(fl_parts *parts, size_t tensor, const void *values, float *shared) {
    const fl_tensor *about = &parts->layout->tensors[tensor];
    int64_t place = parts->places[tensor];
    if (!fl_tensor_is_shared(about))
        memcpy(parts->resident + place, values, fl_tensor_bytes(about));
    else if (about->kind != FL_TENSOR_COUNTER)
        fl_floats_decode(shared + place, about->dtype, values, (size_t)about->size);
    else
        for (size_t i = 0; i < (size_t)about->size; i++)
            fl_integer_set(FL_I64, shared + place, i, fl_integer_get(about->dtype, values, i));
}

const void *fl_weights_find(const fl_weights *weights, size_t tensor) {
    const fl_tensor *about = &weights->parts->layout->tensors[tensor];
    int64_t place = weights->parts->places[tensor];
    if (fl_tensor_is_shared(about))
        return about->dtype == FL_F32 ? weights->shared + place : NULL;
    bool own = about->kind == FL_TENSOR_PRIVATE && weights->personal;
    return (own ? (const char *)weights->personal : weights->parts->resident) + place;
}

void fl_weights_get(const fl_weights *weights, size_t tensor, void *values) {
    const fl_tensor *about = &weights->parts->layout->tensors[tensor];
    const void *ready = fl_weights_find(weights, tensor);
    int64_t place = weights->parts->places[tensor];
    if (ready)
        memcpy(values, ready, fl_tensor_bytes(about));
    else if (about->kind != FL_TENSOR_COUNTER)
        fl_floats_encode(values, about->dtype, weights->shared + place, (size_t)about->size);
    else
        for (size_t i = 0; i < (size_t)about->size; i++)
            fl_integer_set(about->dtype, values, i, fl_integer_get(FL_I64, weights->shared + place, i));
}

/* The change is from the value as the type rounds it, so a tensor that training left alone does not drift. */
static void subtract_floats(const fl_tensor *about, const char *values, const float *before, float *delta) {
    enum { STRETCH = 1024 };
    for (size_t at = 0; at < (size_t)about->size; at += STRETCH) {
        size_t count = FL_MIN(STRETCH, (size_t)about->size - at);
        const float *given = before + at;
        float rounded[STRETCH];
        if (about->dtype == FL_F16 || about->dtype == FL_BF16) {
            uint16_t narrow[STRETCH];
            fl_floats_encode(narrow, about->dtype, given, count);
            fl_floats_decode(rounded, about->dtype, narrow, count);
            given = rounded;
        }
        fl_floats_decode(delta + at, about->dtype, values + at * fl_dtype_size(about->dtype), count);
        for (size_t i = 0; i < count; i++)
            delta[at + i] -= given[i];
    }
}

/* The usual case, in one pass. */
static void subtract_singles(size_t count, const char *restrict values, const float *restrict before,
                             float *restrict delta) {
    for (size_t i = 0; i < count; i++) {
        float value = 0;
        memcpy(&value, values + i * sizeof value, sizeof value);
        delta[i] = value - before[i];
    }
}

static void subtract_counters(const fl_tensor *about, const void *values, const float *before, float *delta) {
    for (size_t i = 0; i < (size_t)about->size; i++) {
        int64_t change = (int64_t)((uint64_t)fl_integer_get(about->dtype, values, i) -
                                   (uint64_t)fl_integer_get(FL_I64, before, i));
        int64_t high = change / FL_COUNTER_BASE;
        delta[FL_COUNTER_PLACES * i] = (float)(change % FL_COUNTER_BASE);
        delta[FL_COUNTER_PLACES * i + 1] = (float)high;
    }
}

void fl_weights_subtract(const fl_weights *weights, size_t tensor, const void *values, float *delta,
                         void *personal) {
    const fl_tensor *about = &weights->parts->layout->tensors[tensor];
    int64_t place = weights->parts->places[tensor];
    if (about->kind == FL_TENSOR_COUNTER)
        subtract_counters(about, values, weights->shared + place, delta + place);
    else if (fl_tensor_is_shared(about) && about->dtype == FL_F32)
        subtract_singles((size_t)about->size, values, weights->shared + place, delta + place);
    else if (fl_tensor_is_shared(about))
        subtract_floats(about, values, weights->shared + place, delta + place);
    else if (about->kind == FL_TENSOR_PRIVATE && about->size > 0)
        memcpy((char *)personal + place, values, fl_tensor_bytes(about));
}
