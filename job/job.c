#include "job/job.h"

#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>

fl_status fl_digest(uint8_t *digest, size_t size, const void *bytes, size_t count, fl_error *error) {
    uint8_t whole[SHA256_DIGEST_LENGTH];
    if (!SHA256(bytes, count, whole))
        return FL_FAIL(error, "OpenSSL cannot compute SHA-256");
    memcpy(digest, whole, FL_MIN(size, sizeof whole));
    return FL_OK;
}

fl_status fl_fingerprint_make(fl_fingerprint *print, const void *bytes, size_t size, fl_error *error) {
    uint8_t digest[sizeof print->text / 2];
    FL_TRY(fl_digest(digest, sizeof digest, bytes, size, error));
    fl_hex_encode(print->text, digest, sizeof digest);
    return FL_OK;
}

fl_status fl_job_identify(fl_job *job, fl_error *error) {
    json_decref(job->identity);
    job->identity = fl_recipe_identity(&job->recipe);
    /* Ten digits, as in every JSON file that we write, so that a stored identity hashes alike. */
    char *text = json_object_update(job->identity, job->facts) == 0
                     ? json_dumps(job->identity, JSON_COMPACT | JSON_SORT_KEYS | JSON_REAL_PRECISION(10))
                     : NULL;
    fl_status status =
        text ? fl_digest(job->id, sizeof job->id, text, strlen(text), error) : FL_NO_MEMORY(error);
    free(text);
    return status;
}

void fl_job_free(fl_job *job) {
    fl_recipe_free(&job->recipe);
    json_decref(job->card);
    json_decref(job->facts);
    json_decref(job->identity);
    fl_parts_free(&job->parts);
    fl_layout_free(&job->layout);
    *job = (fl_job){0};
}

fl_status fl_job_folder(const fl_job *job, fl_path *path, fl_error *error) {
    return fl_path_absolute(path, job->recipe.job_dir, error);
}

fl_status fl_job_state_folder(const fl_job *job, fl_peer peer, fl_path *path, fl_error *error) {
    FL_TRY(fl_job_folder(job, path, error));
    FL_TRY(fl_path_join(path, path->text, "state", error));
    return fl_path_join(path, path->text, fl_peer_format(peer).text, error);
}
