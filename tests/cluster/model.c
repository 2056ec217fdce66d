#include "tests/cluster/model.h"

#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    fl_tensor_kind kind;
    int64_t begin, end;
} tensors[] = {
    {"norm.running_var", FL_TENSOR_STATISTIC, VARIANCES, STEM},
    {"stem", FL_TENSOR_FROZEN, STEM, WEIGHT},
    {"weight", FL_TENSOR_PARAMETER, WEIGHT, HEAD},
    {"head", FL_TENSOR_PRIVATE, HEAD, MEANS},
    {"norm.running_mean", FL_TENSOR_STATISTIC, MEANS, BIAS},
    {"bias", FL_TENSOR_PARAMETER, BIAS, MODEL_VALUES},
    {"steps", FL_TENSOR_COUNTER, 0, COUNTERS},
};

static size_t offset_of(size_t tensor) {
    return tensors[tensor].kind == FL_TENSOR_COUNTER ? offsetof(model, counters)
                                                     : (size_t)tensors[tensor].begin * sizeof(float);
}

void model_start(model *self, bool typed) {
    for (size_t i = 0; i < MODEL_VALUES; i++)
        self->values[i] = (float)(i % 101) / 50 - (i < STEM ? 0.0F : 1.0F);
    self->values[HEAD] = 0; /* it counts turns */
    const int64_t counters[COUNTERS] = {0, ((int64_t)1 << 60) + 1, -7};
    for (size_t i = 0; i < COUNTERS; i++)
        self->counters[i] = typed ? counters[i] : 0;
}

fl_status model_describe(fl_job *job, bool typed, float **shared, fl_error *error) {
    for (size_t i = 0; i < FL_COUNT(tensors) - (typed ? 0 : 1); i++) {
        FL_TRY(fl_layout_add(&job->layout, tensors[i].name, 1, &(int64_t){tensors[i].end - tensors[i].begin},
                             error));
        job->layout.tensors[i].kind = typed ? tensors[i].kind : FL_TENSOR_PARAMETER;
        job->layout.tensors[i].dtype = tensors[i].kind == FL_TENSOR_COUNTER ? FL_I64 : FL_F32;
    }
    FL_TRY(fl_parts_divide(&job->parts, &job->layout, error));
    FL_TRY(fl_parts_reserve(&job->parts, error));
    *shared = calloc((size_t)job->parts.size, sizeof(float));
    if (!*shared)
        return FL_NO_MEMORY(error);
    model first;
    model_start(&first, typed);
    for (size_t i = 0; i < job->layout.count; i++)
        fl_parts_start(&job->parts, i, (const char *)&first + offset_of(i), *shared);
    return FL_OK;
}

void model_get(model *self, const fl_weights *weights) {
    memset(self->counters, 0, sizeof self->counters);
    for (size_t i = 0; i < weights->parts->layout->count; i++)
        fl_weights_get(weights, i, (char *)self + offset_of(i));
}

void model_put(const model *trained, const fl_turn *turn) {
    fl_weights weights = fl_turn_weights(turn);
    for (size_t i = 0; i < turn->parts->layout->count; i++)
        fl_weights_subtract(&weights, i, (const char *)trained + offset_of(i), turn->delta, turn->personal);
}
