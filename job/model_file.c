#include "job/model_file.h"

#include "base/safetensors.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static fl_status write_weights(const fl_weights *weights, const char *path, const json_t *metadata,
                               fl_error *error) {
    const fl_layout *layout = weights->parts->layout;
    size_t room = 0;
    for (size_t i = 0; i < layout->count; i++)
        room += fl_weights_find(weights, i) ? 0 : fl_tensor_bytes(&layout->tensors[i]);
    const void **values = calloc(layout->count + 1, sizeof *values);
    char *converted = malloc(room + 1);
    fl_status status = values && converted ? FL_OK : FL_NO_MEMORY(error);
    for (size_t i = 0, at = 0; status == FL_OK && i < layout->count; i++) {
        values[i] = fl_weights_find(weights, i);
        if (!values[i]) {
            fl_weights_get(weights, i, converted + at);
            values[i] = converted + at;
            at += fl_tensor_bytes(&layout->tensors[i]);
        }
    }
    if (status == FL_OK)
        status = fl_safetensors_write_tensors(path, layout, values, metadata, error);
    free(converted);
    free((void *)values);
    return status;
}

fl_status fl_job_save_model(const fl_job *job, const char *path, int64_t round, const float *shared,
                            const void *personal, const fl_scale *scales, fl_error *error) {
    json_t *scaled = fl_job_scaled_card(job, scales);
    char *card = json_dumps(scaled, JSON_COMPACT | JSON_SORT_KEYS);
    json_decref(scaled);
    json_t *metadata =
        json_pack("{s:s, s:s, s:s, s:s, s:o}", "format", "pt", "flurry.format", "1", "flurry.model", card,
                  "flurry.job", job->recipe.name, "flurry.round", json_sprintf("%" PRId64, round));
    if (fl_recipe_is_external(&job->recipe)) /* there is nothing that Flurry could build */
        json_object_del(metadata, "flurry.model");
    fl_status status =
        metadata ? write_weights(&(fl_weights){&job->parts, shared, personal}, path, metadata, error)
                 : FL_NO_MEMORY(error);
    json_decref(metadata);
    free(card);
    return status;
}

fl_status fl_resident_write(const fl_job *job, const char *path, fl_error *error) {
    const void **values = calloc(job->layout.count + 1, sizeof *values);
    if (!values)
        return FL_NO_MEMORY(error);
    for (size_t i = 0; i < job->layout.count; i++)
        if (!fl_tensor_is_shared(&job->layout.tensors[i]))
            values[i] = job->parts.resident + job->parts.places[i];
    fl_status status = fl_safetensors_write_tensors(path, &job->layout, values, NULL, error);
    free((void *)values);
    return status;
}

static fl_status read_resident(fl_job *job, const fl_safetensors *file, const char *path, fl_error *error) {
    fl_parts *parts = &job->parts;
    FL_TRY(fl_parts_reserve(parts, error));
    for (size_t i = 0; i < job->layout.count; i++) {
        const fl_tensor *wanted = &job->layout.tensors[i];
        if (fl_tensor_is_shared(wanted))
            continue;
        const fl_tensor *stored = fl_safetensors_find(file, wanted->name);
        if (!stored || stored->dtype != wanted->dtype || stored->size != wanted->size)
            return FL_REJECT(error, "%s is another job's: it lacks this one's %s", path, wanted->name);
        FL_TRY(fl_safetensors_read_bytes(file, stored, parts->resident + parts->places[i], error));
    }
    fl_fingerprint found;
    FL_TRY(fl_fingerprint_make(&found, parts->resident, parts->resident_size, error));
    const char *expected = json_string_value(json_object_get(job->facts, FL_RESIDENT_FACT));
    if (!expected || strcmp(found.text, expected) != 0)
        return FL_REJECT(error, "%s is corrupt, or is another job's: its digest does not match", path);
    return FL_OK;
}

fl_status fl_resident_read(fl_job *job, const char *path, fl_error *error) {
    if (job->parts.resident_size == 0)
        return fl_parts_reserve(&job->parts, error);
    fl_safetensors *file = NULL;
    fl_status status = fl_safetensors_open(path, &file, error);
    if (status == FL_OK)
        status = read_resident(job, file, path, error);
    fl_safetensors_close(file);
    if (status == FL_INVALID)
        fl_error_set(error, "%s; copy the whole folder again from fl_jobgen", error->message);
    return status;
}
