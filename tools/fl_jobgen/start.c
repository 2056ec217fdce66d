#include "tools/fl_jobgen/start.h"

#include "job/model_file.h"
#include "tools/fl_jobgen/data_plan.h"
#include "tools/fl_jobgen/patterns.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static fl_status blame_weights(const fl_job *job, fl_status status, fl_error *error) {
    return status == FL_INVALID ? fl_recipe_blame(&job->recipe, "model.weights", error) : status;
}

static fl_status allocate(float **values, int64_t count, fl_error *error) {
    *values = calloc((size_t)count, sizeof(float));
    return *values ? FL_OK : FL_FAIL(error, "out of memory for a model of %" PRId64 " values", count);
}

static fl_status check_values(const fl_weights_file *weights, const fl_tensor *stored, const void *values,
                              fl_dtype dtype, fl_error *error) {
    enum { STRETCH = 1024 };
    bool variance = fl_tensor_is_variance(stored);
    for (size_t at = 0; fl_dtype_is_float(dtype) && at < (size_t)stored->size; at += STRETCH) {
        float floats[STRETCH];
        size_t count = FL_MIN(STRETCH, (size_t)stored->size - at);
        fl_floats_decode(floats, dtype, (const char *)values + at * fl_dtype_size(dtype), count);
        for (size_t i = 0; i < count; i++) {
            /* An attention mask holds infinity, which does no harm in a tensor that is never averaged. */
            if (isnan(floats[i]) || (isinf(floats[i]) && fl_tensor_is_shared(stored)))
                return FL_REJECT(error, "%s: %s holds NaN or infinity", weights->path.text, stored->name);
            if (variance && floats[i] < 0)
                return FL_REJECT(error, "%s: %s holds a negative variance, %g", weights->path.text,
                                 stored->name, floats[i]);
        }
    }
    return FL_OK;
}

/* Ties the job's identity to each tensor's name, type, shape and kind, and to the values that never travel.
 */
static fl_status add_facts(fl_job *job, fl_error *error) {
    json_t *tensors = fl_layout_to_json(&job->layout);
    char *text = json_dumps(tensors, JSON_COMPACT | JSON_SORT_KEYS);
    json_decref(tensors);
    fl_status status =
        text ? fl_job_add_digest(job, "model.tensors", text, strlen(text), error) : FL_NO_MEMORY(error);
    free(text);
    if (status != FL_OK || job->parts.resident_size == 0)
        return status;
    return fl_job_add_digest(job, FL_RESIDENT_FACT, job->parts.resident, job->parts.resident_size, error);
}

/* Built-in models. */

/* The file's content, not its path, belongs to the job's identity. */
static fl_status overlay_file(fl_job *job, fl_weights_file *weights, float *whole, fl_error *error) {
    FL_TRY(fl_weights_file_open(weights, job->recipe.model.weights, error));
    FL_TRY(fl_weights_file_match(weights, job, error));
    for (size_t i = 0; i < job->layout.count; i++) {
        float *values = whole + job->layout.tensors[i].offset;
        if (!weights->sources[i])
            continue;
        FL_TRY(fl_safetensors_read_floats(weights->file, weights->sources[i], values, error));
        FL_TRY(check_values(weights, weights->sources[i], values, FL_F32, error));
    }
    return fl_job_add_digest(job, "model.weights", whole, (size_t)job->layout.size * sizeof(float), error);
}

static fl_status divide_values(fl_job *job, const float *whole, fl_start *start, fl_error *error) {
    FL_TRY(allocate(&start->shared, job->parts.size, error));
    FL_TRY(fl_parts_reserve(&job->parts, error));
    for (size_t i = 0; i < job->layout.count; i++)
        fl_parts_start(&job->parts, i, whole + job->layout.tensors[i].offset, start->shared);
    return add_facts(job, error);
}

fl_status fl_start_built_in(fl_job *job, const fl_graph *graph, fl_start *start, fl_error *error) {
    FL_TRY(fl_layout_copy(&job->layout, fl_graph_layout(graph), error));
    FL_TRY(fl_job_apply_patterns(job, error));
    if (!start)
        return FL_OK;
    FL_TRY(allocate(&start->shared, job->layout.size, error));
    fl_graph_initialise(graph, (uint64_t)job->recipe.seed, start->shared);
    if (job->recipe.model.weights)
        FL_TRY(blame_weights(job, overlay_file(job, &start->weights, start->shared, error), error));
    if (job->parts.plain)
        return FL_OK;
    float *whole = start->shared;
    fl_status status = divide_values(job, whole, start, error);
    free(whole);
    return status;
}

/* External models. */

static fl_status adopt_layout(fl_job *job, fl_weights_file *weights, fl_error *error) {
    FL_TRY(fl_weights_file_open(weights, job->recipe.model.weights, error));
    FL_TRY(fl_layout_copy(&job->layout, fl_safetensors_layout(weights->file), error));
    for (size_t i = 0; i < job->layout.count; i++) {
        fl_tensor *tensor = &job->layout.tensors[i];
        if (tensor->dtype == FL_DTYPE_UNKNOWN)
            return FL_REJECT(error, "%s: %s is %s; Flurry takes F16, BF16, F32, F64, integers and BOOL",
                             weights->path.text, tensor->name, fl_safetensors_type(weights->file, tensor));
        tensor->kind = fl_tensor_natural_kind(tensor);
    }
    return FL_OK;
}

static fl_status take_tensor(fl_job *job, size_t index, fl_start *start, fl_error *error) {
    const fl_tensor *tensor = &job->layout.tensors[index];
    void *values = malloc(fl_tensor_bytes(tensor) + 1);
    if (!values)
        return FL_NO_MEMORY(error);
    fl_status status = fl_safetensors_read_bytes(start->weights.file, tensor, values, error);
    if (status == FL_OK)
        status = check_values(&start->weights, tensor, values, tensor->dtype, error);
    if (status == FL_INVALID && fl_ends_with(error->message, "infinity") && fl_tensor_is_shared(tensor))
        fl_error_set(error, "%s; a mask of infinities belongs in model.frozen", error->message);
    if (status == FL_OK)
        fl_parts_start(&job->parts, index, values, start->shared);
    free(values);
    return status;
}

static fl_status take_file(fl_job *job, fl_start *start, fl_error *error) {
    FL_TRY(allocate(&start->shared, job->parts.size, error));
    FL_TRY(fl_parts_reserve(&job->parts, error));
    for (size_t i = 0; i < job->layout.count; i++)
        FL_TRY(blame_weights(job, take_tensor(job, i, start, error), error));
    FL_TRY(fl_job_add_digest(job, "model.weights", start->shared, (size_t)job->parts.size * sizeof(float),
                             error));
    return add_facts(job, error);
}

fl_status fl_start_external(fl_job *job, fl_start *start, fl_error *error) {
    fl_weights_file unwanted = {0};
    fl_status status =
        blame_weights(job, adopt_layout(job, start ? &start->weights : &unwanted, error), error);
    fl_weights_file_close(&unwanted);
    FL_TRY(status);
    FL_TRY(fl_job_apply_patterns(job, error));
    return start ? take_file(job, start, error) : FL_OK;
}

void fl_start_free(fl_start *start) {
    free(start->shared);
    fl_weights_file_close(&start->weights);
    *start = (fl_start){0};
}
