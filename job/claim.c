#include "job/claim.h"

#include "job/recipe_keys.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FORMAT = 1, MAX_BYTES = 8 << 20 };

static bool is_record(const char *name) {
    return fl_ends_with(name, ".checkpoint") || fl_ends_with(name, ".state");
}

static fl_status find_results(void *context, const char *name, fl_error *error) {
    fl_path path;
    struct stat about;
    FL_TRY(fl_path_join(&path, context, name, error));
    bool result = strcmp(name, "metrics.jsonl") == 0 || fl_ends_with(name, ".safetensors") || is_record(name);
    return result && stat(path.text, &about) == 0 && about.st_size > 0 ? FL_REJECT(error, "%s", name) : FL_OK;
}

static void describe(char *out, size_t size, const json_t *identity, const char *name) {
    const fl_key *key = fl_key_find(name);
    json_t *value = json_object_get(identity, name);
    fl_text text = {0};
    fl_json_format(&text, value);
    fl_format(out, size, "%s", !text.failed ? text.data : key ? key->initial : "null");
    fl_text_free(&text);
}

/* Lists the keys of `from` that differ between the identities, less those that `skip` has. */
static void list_differences(char *out, size_t size, json_t *from, const json_t *skip, const json_t *stored,
                             const json_t *wanted) {
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(from, name, value) {
        char was[48];
        char now[48];
        describe(was, sizeof was, stored, name);
        describe(now, sizeof now, wanted, name);
        bool cut = strlen(was) + 4 >= sizeof was &&
                   !json_equal(json_object_get(stored, name), json_object_get(wanted, name));
        if (!json_object_get(skip, name) && (cut || strcmp(was, now) != 0))
            fl_append(out, size, "%s%s was %s, now %s", out[0] ? "; " : "", name, was, now);
    }
}

/* `*recorded` says whether job.json already names this job. */
static fl_status check(const fl_job *job, const char *folder, bool *recorded, fl_error *error) {
    fl_path path;
    FL_TRY(fl_path_join(&path, folder, "job.json", error));
    fl_error found;
    bool results =
        fl_is_folder(folder) && fl_folder_each(folder, find_results, (void *)folder, &found) != FL_OK;
    /* Records name their run, so they cannot be overwritten or mistaken; fl_sim leaves them with no job.json.
     */
    if (!fl_exists(path.text))
        return results && !is_record(found.message)
                   ? FL_REJECT(error, "%s holds results that are not this job's (%s); choose another folder",
                               folder, found.message)
                   : FL_OK;
    json_t *record = NULL;
    FL_TRY(fl_json_read(path.text, MAX_BYTES, &record, error));
    fl_status status =
        fl_format_check(path.text, json_integer_value(json_object_get(record, "format")), FORMAT, error);
    const char *text = json_string_value(json_object_get(record, "id"));
    uint8_t id[FL_JOB_ID_BYTES];
    *recorded = text && fl_hex_decode(id, sizeof id, text) && memcmp(id, job->id, sizeof id) == 0;
    if (status == FL_OK && !*recorded && results) {
        char differences[600] = "";
        json_t *stored = json_object_get(record, "identity");
        list_differences(differences, sizeof differences, stored, NULL, stored, job->identity);
        list_differences(differences, sizeof differences, job->identity, stored, stored, job->identity);
        status = FL_REJECT(error,
                           "%s holds a different job (%s). Choose another job_dir, or move the old run aside "
                           "(fl_sim --fresh does that)",
                           folder, differences);
    }
    json_decref(record);
    return status;
}

fl_status fl_claim_check(const fl_job *job, const char *folder, fl_error *error) {
    bool recorded = false;
    return check(job, folder, &recorded, error);
}

static fl_status record(const fl_job *job, const char *folder, fl_error *error) {
    fl_path path;
    FL_TRY(fl_path_join(&path, folder, "job.json", error));
    char id[2 * FL_JOB_ID_BYTES + 1];
    fl_hex_encode(id, job->id, sizeof job->id);
    json_t *value = json_pack("{s:i, s:s, s:O}", "format", FORMAT, "id", id, "identity", job->identity);
    fl_status status = fl_json_write(path.text, value, error);
    json_decref(value);
    return status;
}

fl_status fl_claim(const fl_job *job, const char *folder, int *lock, fl_error *error) {
    FL_TRY(fl_folder_make(folder, error));
    FL_TRY(fl_folder_lock(folder, lock, error));
    bool recorded = false;
    fl_status status = check(job, folder, &recorded, error);
    if (status == FL_OK && !recorded)
        status = record(job, folder, error);
    if (status != FL_OK) {
        close(*lock);
        *lock = -1;
    }
    return status;
}
