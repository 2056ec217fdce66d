/* A job: its recipe, its model's description, and the identity that ties its roles and stored state together.
 */
#ifndef FL_JOB_JOB_H
#define FL_JOB_JOB_H

#include "job/parts.h"
#include "job/recipe.h"

typedef struct {
    fl_recipe recipe;
    json_t *card;     /* how trainers build the model; to everyone else, metadata to copy */
    json_t *facts;    /* what belongs to the identity but is in no recipe key, such as the input's shape */
    fl_layout layout; /* the whole model */
    fl_parts parts;   /* of `layout`, so a job is never moved */
    json_t *identity;
    uint8_t id[FL_JOB_ID_BYTES]; /* a hash of the identity */
    bool only_shapes;            /* it will not run, so a vocabulary needs only a size */
} fl_job;

/* Computes `identity` and `id` from the rest. */
fl_status fl_job_identify(fl_job *job, fl_error *error);

void fl_job_free(fl_job *job);

/* `job_dir`, and `job_dir/state/<role>`, as absolute paths. */
fl_status fl_job_folder(const fl_job *job, fl_path *path, fl_error *error);
fl_status fl_job_state_folder(const fl_job *job, fl_peer peer, fl_path *path, fl_error *error);

/* SHA-256 of the bytes, cut to `size` bytes. */
fl_status fl_digest(uint8_t *digest, size_t size, const void *bytes, size_t count, fl_error *error);

/* A short digest in hex, which stands for the bytes among a job's facts. */
typedef struct {
    char text[17];
} fl_fingerprint;

fl_status fl_fingerprint_make(fl_fingerprint *print, const void *bytes, size_t size, fl_error *error);

#endif
