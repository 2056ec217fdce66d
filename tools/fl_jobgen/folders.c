#include "tools/fl_jobgen/folders.h"

#include "base/log.h"
#include "base/yaml.h"
#include "job/model_file.h"
#include "job/role.h"
#include "server/storage.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    fl_key_pair keys; /* the secret half only if `fresh` */
    fl_secret_place place;
    bool fresh;
    bool superseded; /* the folder has a secret of ours that a site's own key replaces */
} role_keys;

typedef struct {
    const fl_job *job;
    const float *weights;
    const char *out;
    bool new_keys;
    char id[2 * FL_JOB_ID_BYTES + 1];
    json_t *before; /* the scheduler's role.json from an earlier run, or NULL */
    role_keys *roles;
    json_t *roster, *tensors;
    fl_text recipe;
    fl_path resident; /* the last copy that was written; empty before the first */
} writer;

size_t fl_role_count(const fl_job *job) {
    return (size_t)(1 + job->recipe.federation.servers + job->recipe.federation.trainers);
}

fl_peer fl_role_at(const fl_job *job, size_t index) {
    size_t servers = (size_t)job->recipe.federation.servers;
    return index == 0         ? FL_PEER(FL_SCHEDULER, 0)
           : index <= servers ? FL_PEER(FL_SERVER, index - 1)
                              : FL_PEER(FL_TRAINER, index - 1 - servers);
}

static fl_status locate(const writer *self, const char *role, const char *file, fl_path *path,
                        fl_error *error) {
    FL_TRY(fl_path_join(path, self->out, role, error));
    return file ? fl_path_join(path, path->text, file, error) : FL_OK;
}

static const json_t *entry_before(const writer *self, const char *role) {
    return json_object_get(json_object_get(self->before, "roster"), role);
}

/* Whether the file holds the secret that an earlier run made for the role. */
static bool holds_our_secret(const writer *self, const char *role, const char *path) {
    const json_t *entry = entry_before(self, role);
    fl_key_halves made;
    fl_key_pair held;
    fl_error ignored;
    return fl_key_halves_from_json(&made, entry) && !json_is_true(json_object_get(entry, "own")) &&
           fl_key_pair_read(&held, path, &ignored) == FL_OK && memcmp(&held.public, &made, sizeof made) == 0;
}

static bool is_revoked(const writer *self, fl_peer peer) {
    return peer.kind == FL_TRAINER && fl_recipe_revokes(&self->job->recipe, peer.id);
}

static fl_status choose_keys(const writer *self, fl_peer peer, role_keys *role, fl_error *error) {
    fl_peer_name name = fl_peer_format(peer);
    fl_path secret;
    FL_TRY(locate(self, name.text, FL_SECRET_KEY_FILE, &secret, error));
    const json_t *own = peer.kind == FL_TRAINER ? json_object_get(self->job->recipe.federation.keys,
                                                                  name.text + strlen("trainer"))
                                                : NULL;
    const json_t *entry = entry_before(self, name.text);
    fl_key_halves before;
    bool listed = fl_key_halves_from_json(&before, entry);
    /* Revocation outlasts the flag that asked for it: a site comes back only with another key. */
    bool readmitted = json_is_true(json_object_get(entry, "revoked")) && !is_revoked(self, peer);
    if (own && fl_public_key_read(&role->keys.public, json_string_value(own), error) != FL_OK)
        return fl_recipe_blame(&self->job->recipe, "federation.keys", error);
    if (own || (listed && !self->new_keys && json_is_true(json_object_get(entry, "own")))) {
        if (!own)
            role->keys.public = before;
        bool same = listed && memcmp(before.curve, role->keys.public.curve, FL_KEY_BYTES) == 0;
        if (same && readmitted)
            return FL_REJECT(error,
                             "the key of %s was revoked; keep the id in federation.revoked, or give it a new "
                             "key in federation.keys",
                             name.text);
        role->place = FL_SECRET_AT_SITE;
        role->superseded = !same && holds_our_secret(self, name.text, secret.text);
        return FL_OK;
    }
    bool keep = !self->new_keys && !readmitted;
    if (keep && fl_exists(secret.text))
        return fl_key_pair_read(&role->keys, secret.text, error);
    if (keep && listed) {
        role->keys.public = before;
        role->place = FL_SECRET_MOVED_AWAY;
        return FL_OK;
    }
    role->place = readmitted ? FL_SECRET_REISSUED : FL_SECRET_IN_FOLDER;
    role->fresh = true;
    return fl_key_pair_generate(&role->keys, error);
}

static fl_status check_folder(const writer *self, const char *role, fl_error *error) {
    fl_path recipe;
    fl_path description;
    FL_TRY(locate(self, role, FL_ROLE_RECIPE_FILE, &recipe, error));
    FL_TRY(locate(self, role, FL_ROLE_FILE, &description, error));
    if (fl_exists(recipe.text) && !fl_exists(description.text))
        return FL_REJECT(error, "%s was not written by fl_jobgen; move it, or choose another --out",
                         recipe.text);
    return FL_OK;
}

static fl_status enrol(writer *self, size_t index, json_t *owners, fl_error *error) {
    fl_peer peer = fl_role_at(self->job, index);
    fl_peer_name name = fl_peer_format(peer);
    role_keys *role = &self->roles[index];
    FL_TRY(check_folder(self, name.text, error));
    FL_TRY(choose_keys(self, peer, role, error));
    json_t *entry = fl_key_halves_to_json(&role->keys.public);
    if (json_object_set_new(self->roster, name.text, entry) != 0 ||
        (role->place == FL_SECRET_AT_SITE && json_object_set_new(entry, "own", json_true()) != 0) ||
        (is_revoked(self, peer) && json_object_set_new(entry, "revoked", json_true()) != 0))
        return FL_NO_MEMORY(error);
    const char *key = json_string_value(json_object_get(entry, "curve"));
    if (json_object_get(owners, key))
        return FL_REJECT(error, "%s and %s have the same key; each role needs its own",
                         json_string_value(json_object_get(owners, key)), name.text);
    return json_object_set_new(owners, key, json_string(name.text)) == 0 ? FL_OK : FL_NO_MEMORY(error);
}

static fl_status gather(writer *self, fl_error *error) {
    fl_path path;
    FL_TRY(locate(self, "scheduler", FL_ROLE_FILE, &path, error));
    if (fl_exists(path.text) && fl_json_read(path.text, FL_ROLE_MAX_BYTES, &self->before, error) == FL_OK)
        FL_TRY(fl_format_check(path.text, json_integer_value(json_object_get(self->before, "format")),
                               FL_ROLE_FORMAT, error));
    json_t *document = fl_recipe_document(&self->job->recipe);
    fl_yaml_format(&self->recipe, document);
    json_decref(document);
    if (self->recipe.size > FL_YAML_MAX_BYTES)
        return FL_REJECT(error, "the resolved recipe is larger than the limit of %d bytes",
                         FL_YAML_MAX_BYTES);
    self->roles = calloc(fl_role_count(self->job), sizeof *self->roles);
    self->roster = json_object();
    self->tensors = fl_layout_to_json(&self->job->layout);
    json_t *owners = json_object();
    fl_status status = self->roles && self->tensors && !self->recipe.failed ? FL_OK : FL_NO_MEMORY(error);
    for (size_t i = 0; i < fl_role_count(self->job) && status == FL_OK; i++)
        status = enrol(self, i, owners, error);
    json_decref(owners);
    return status;
}

/* A trainer needs to know the other trainers only to check their signatures. */
static json_t *roster_for(const writer *self, fl_peer peer) {
    if (peer.kind != FL_TRAINER || self->job->recipe.privacy.secure_aggregation)
        return json_incref(self->roster);
    json_t *roster = json_object();
    for (size_t i = 0; i <= (size_t)self->job->recipe.federation.servers + 1; i++) {
        fl_peer other = fl_role_at(self->job, i);
        fl_peer_name name = fl_peer_format(other.kind == FL_TRAINER ? peer : other);
        if (json_object_set(roster, name.text, json_object_get(self->roster, name.text)) != 0) {
            json_decref(roster);
            return NULL;
        }
    }
    return roster;
}

/* Folders on one disk share one copy. */
static fl_status write_resident(writer *self, const char *role, fl_error *error) {
    fl_path path;
    FL_TRY(locate(self, role, FL_ROLE_RESIDENT_FILE, &path, error));
    if (self->job->parts.resident_size == 0) {
        unlink(path.text);
        return FL_OK;
    }
    if (self->resident.text[0] && fl_file_link(self->resident.text, path.text))
        return FL_OK;
    self->resident = path;
    return fl_resident_write(self->job, path.text, error);
}

static fl_status write_role(writer *self, size_t index, fl_error *error) {
    const fl_job *job = self->job;
    const role_keys *role = &self->roles[index];
    fl_peer peer = fl_role_at(job, index);
    fl_peer_name name = fl_peer_format(peer);
    fl_path path;
    FL_TRY(locate(self, name.text, NULL, &path, error));
    FL_TRY(fl_folder_make(path.text, error));
    FL_TRY(locate(self, name.text, FL_SECRET_KEY_FILE, &path, error));
    if (role->fresh)
        FL_TRY(fl_key_pair_write(&role->keys, path.text, error));
    else if (role->superseded)
        unlink(path.text);
    else
        chmod(path.text, 0600);
    FL_TRY(locate(self, name.text, FL_ROLE_FILE, &path, error));
    json_t *description = json_pack("{s:i, s:s, s:s, s:O, s:O, s:O, s:o}", "format", FL_ROLE_FORMAT, "role",
                                    name.text, "job", self->id, "facts", job->facts, "model", job->card,
                                    "tensors", self->tensors, "roster", roster_for(self, peer));
    fl_status status = fl_json_write_exactly(path.text, description, error);
    json_decref(description);
    FL_TRY(status);
    FL_TRY(locate(self, name.text, FL_ROLE_RECIPE_FILE, &path, error));
    FL_TRY(fl_file_write(path.text, self->recipe.data, self->recipe.size, error));
    if (peer.kind != FL_SERVER)
        return write_resident(self, name.text, error);
    fl_range slice = fl_slice(
        &(fl_slicing){job->parts.size, (uint32_t)job->recipe.federation.servers, FL_CHUNK_VALUES}, peer.id);
    FL_TRY(locate(self, name.text, FL_ROLE_WEIGHTS_FILE, &path, error));
    return fl_initial_slice_write(path.text, slice, self->weights + slice.begin, error);
}

/* Removes what an earlier run wrote for a role that the job no longer has. */
static fl_status retire(const writer *self, const char *role, fl_error *error) {
    fl_peer peer;
    fl_path path;
    if (json_object_get(self->roster, role) || !fl_peer_parse(role, &peer))
        return FL_OK;
    const char *files[] = {peer.kind == FL_SERVER ? FL_ROLE_WEIGHTS_FILE : FL_ROLE_RESIDENT_FILE,
                           FL_ROLE_RECIPE_FILE, FL_ROLE_FILE};
    for (size_t i = 0; i < FL_COUNT(files); i++) {
        FL_TRY(locate(self, role, files[i], &path, error));
        unlink(path.text);
    }
    FL_TRY(locate(self, role, FL_SECRET_KEY_FILE, &path, error));
    if (holds_our_secret(self, role, path.text))
        unlink(path.text);
    FL_TRY(locate(self, role, NULL, &path, error));
    rmdir(path.text);
    return FL_OK;
}

static fl_status write_all(writer *self, fl_error *error) {
    if (self->job->recipe.federation.trainers > FL_MAX_ROLE_FOLDERS) {
        fl_error_set(
            error,
            "federation.trainers is past the limit of %d real trainers; fl_sim can run more as virtual ones",
            FL_MAX_ROLE_FOLDERS);
        return fl_recipe_blame(&self->job->recipe, "federation.trainers", error);
    }
    if (self->job->recipe.privacy.secure_aggregation &&
        self->job->recipe.federation.trainers > FL_MAX_MASKED_FOLDERS) {
        fl_error_set(error,
                     "federation.trainers is past the limit of %d real trainers with "
                     "privacy.secure_aggregation, since each site's folder lists them all",
                     FL_MAX_MASKED_FOLDERS);
        return fl_recipe_blame(&self->job->recipe, "federation.trainers", error);
    }
    FL_TRY(gather(self, error));
    const char *job_before = json_string_value(json_object_get(self->before, "job"));
    if (job_before && strcmp(job_before, self->id) != 0)
        fl_log("warning: the folders in %s were for a different job, and are replaced; roles that keep old "
               "ones will be refused",
               self->out);
    const char *role = NULL;
    json_t *entry = NULL;
    json_object_foreach(json_object_get(self->before, "roster"), role, entry) {
        FL_TRY(retire(self, role, error));
    }
    for (size_t i = fl_role_count(self->job); i-- > 0;) /* the scheduler's last, as the record of this run */
        FL_TRY(write_role(self, i, error));
    return FL_OK;
}

fl_status fl_role_folders_write(const fl_job *job, const float *weights, const char *out, bool new_keys,
                                fl_secret_place *places, fl_error *error) {
    writer self = {.job = job, .weights = weights, .out = out, .new_keys = new_keys};
    fl_hex_encode(self.id, job->id, sizeof job->id);
    fl_status status = write_all(&self, error);
    for (size_t i = 0; status == FL_OK && places && i < fl_role_count(job); i++)
        places[i] = self.roles[i].place;
    if (self.roles)
        explicit_bzero(self.roles, fl_role_count(job) * sizeof *self.roles);
    free(self.roles);
    json_decref(self.before);
    json_decref(self.roster);
    json_decref(self.tensors);
    fl_text_free(&self.recipe);
    return status;
}
