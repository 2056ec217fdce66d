#include "job/role.h"

#include "base/log.h"
#include "job/claim.h"
#include "job/model_file.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static fl_status read_roster(fl_role *role, json_t *roster, const char *name, fl_error *error) {
    role->roster.entries = calloc(json_object_size(roster) + 1, sizeof *role->roster.entries);
    if (!role->roster.entries)
        return FL_NO_MEMORY(error);
    const char *peer = NULL;
    json_t *value = NULL;
    json_object_foreach(roster, peer, value) {
        fl_roster_entry *entry = &role->roster.entries[role->roster.count++];
        fl_key_halves key;
        if (!fl_peer_parse(peer, &entry->peer) || !fl_key_halves_from_json(&key, value))
            return FL_REJECT(error, "%s: the roster's entry for %s is malformed", name, peer);
        memcpy(entry->key, key.curve, FL_KEY_BYTES);
        memcpy(entry->signing, key.signing, FL_KEY_BYTES);
    }
    return FL_OK;
}

fl_status fl_role_describe(fl_role *role, const json_t *description, const char *name, fl_error *error) {
    FL_TRY(fl_format_check(name, json_integer_value(json_object_get(description, "format")), FL_ROLE_FORMAT,
                           error));
    const char *self = json_string_value(json_object_get(description, "role"));
    json_t *roster = json_object_get(description, "roster");
    role->job.card = json_incref(json_object_get(description, "model"));
    role->job.facts = json_incref(json_object_get(description, "facts"));
    if (!self || !fl_peer_parse(self, &role->self) || !json_is_object(role->job.card) ||
        !json_is_object(role->job.facts) || !json_is_object(roster))
        return FL_REJECT(error, "%s is damaged; run fl_jobgen again", name);
    fl_status status = fl_layout_from_json(&role->job.layout, json_object_get(description, "tensors"), error);
    if (status == FL_OK)
        status = fl_parts_divide(&role->job.parts, &role->job.layout, error);
    if (status != FL_OK) {
        fl_error_prefix(error, "%s", name);
        return status;
    }
    return read_roster(role, roster, name, error);
}

static fl_status read_folder(fl_role *role, const char *folder, fl_error *error) {
    fl_path path;
    FL_TRY(fl_path_format(&role->folder, error, "%s", folder));
    FL_TRY(fl_path_join(&path, folder, FL_ROLE_FILE, error));
    json_t *description = NULL;
    FL_TRY(fl_json_read(path.text, FL_ROLE_MAX_BYTES, &description, error));
    fl_status status = fl_role_describe(role, description, path.text, error);
    json_decref(description);
    FL_TRY(status);
    FL_TRY(fl_path_join(&path, folder, FL_ROLE_RECIPE_FILE, error));
    if (!fl_exists(path.text))
        return FL_REJECT(error, "%s is missing; copy the whole folder that fl_jobgen wrote", path.text);
    FL_TRY(fl_recipe_open(&role->job.recipe, path.text, error));
    FL_TRY(fl_recipe_resolve(&role->job.recipe, false, error));
    FL_TRY(fl_parts_follow_strategy(&role->job.parts, &role->job.recipe, error));
    for (size_t i = 0; i < role->roster.count; i++) {
        fl_roster_entry *entry = &role->roster.entries[i];
        entry->revoked =
            entry->peer.kind == FL_TRAINER && fl_recipe_revokes(&role->job.recipe, entry->peer.id);
    }
    return fl_job_identify(&role->job, error);
}

static bool is_role_folder(const char *folder) {
    fl_path path;
    fl_error ignored;
    return fl_path_join(&path, folder, FL_ROLE_FILE, &ignored) == FL_OK && fl_exists(path.text);
}

static fl_status check_id(const fl_role *role, fl_peer wanted, fl_error *error) {
    const fl_recipe *recipe = &role->job.recipe;
    int64_t count = wanted.kind == FL_TRAINER  ? recipe->federation.trainers
                    : wanted.kind == FL_SERVER ? recipe->federation.servers
                                               : 1;
    if (wanted.id < count)
        return FL_OK;
    return FL_REJECT(error, "id %u is outside the job, whose %s have ids 0 to %" PRId64, wanted.id,
                     wanted.kind == FL_TRAINER ? "trainers" : "servers", count - 1);
}

/* Another role's folder can say whether the id is outside the job, or its folder is only missing. */
static fl_status explain_missing(fl_role *role, const char *config, fl_peer wanted, fl_error *error) {
    for (fl_role_kind kind = FL_SCHEDULER; kind <= FL_TRAINER; kind++) {
        fl_path other;
        FL_TRY(fl_path_join(&other, config, fl_peer_format(FL_PEER(kind, 0)).text, error));
        if (is_role_folder(other.text)) {
            if (read_folder(role, other.text, error) == FL_OK)
                FL_TRY(check_id(role, wanted, error));
            break;
        }
    }
    return FL_REJECT(error, "%s has no folder for %s; run fl_jobgen, or name the folder with --config",
                     config, fl_peer_format(wanted).text);
}

static fl_status check_roster(const fl_role *role, fl_error *error) {
    for (int64_t id = -1; id < role->job.recipe.federation.servers; id++) {
        fl_peer peer = id < 0 ? FL_PEER(FL_SCHEDULER, 0) : FL_PEER(FL_SERVER, id);
        if (!fl_roster_find(&role->roster, peer))
            return FL_REJECT(error, "%s lists no key for %s; run fl_jobgen again", role->folder.text,
                             fl_peer_format(peer).text);
    }
    return FL_OK;
}

fl_status fl_role_load(fl_role *role, const fl_role_options *options, fl_role_kind kind, const char *id,
                       fl_error *error) {
    *role = (fl_role){.state_lock = -1};
    int64_t number = 0;
    if (id && (!fl_parse_integer(id, &number) || number < 0 || number > UINT32_MAX))
        return FL_REJECT(error, "the id must be a whole number from 0 up, not '%s'", id);
    fl_peer wanted = FL_PEER(kind, number);
    const char *config = options->config ? options->config : "fl_job_config";
    fl_path path;
    FL_TRY(is_role_folder(config) ? fl_path_format(&path, error, "%s", config)
                                  : fl_path_join(&path, config, fl_peer_format(wanted).text, error));
    if (!is_role_folder(path.text))
        return explain_missing(role, config, wanted, error);
    FL_TRY(read_folder(role, path.text, error));
    if (!id && role->self.kind == kind)
        wanted = role->self;
    FL_TRY(check_id(role, wanted, error));
    if (!fl_peer_equal(role->self, wanted))
        return FL_REJECT(error, "%s is the folder of %s, not of %s", path.text,
                         fl_peer_format(role->self).text, fl_peer_format(wanted).text);
    FL_TRY(check_roster(role, error));
    FL_TRY(fl_path_join(&path, role->folder.text, FL_ROLE_RESIDENT_FILE, error));
    if (kind != FL_SERVER)
        FL_TRY(fl_resident_read(&role->job, path.text, error));
    FL_TRY(fl_path_join(&path, role->folder.text, FL_SECRET_KEY_FILE, error));
    if (!fl_exists(path.text))
        return FL_REJECT(error, "%s is missing; a site that made its own key copies its %s there", path.text,
                         FL_SECRET_KEY_FILE);
    return fl_key_pair_read(&role->keys, path.text, error);
}

fl_status fl_role_claim_state(fl_role *role, const fl_role_options *options, fl_error *error) {
    FL_TRY(options->state ? fl_path_absolute(&role->state, options->state, error)
                          : fl_job_state_folder(&role->job, role->self, &role->state, error));
    fl_status status = fl_claim(&role->job, role->state.text, &role->state_lock, error);
    if (status != FL_OK && fl_ends_with(error->message, "in use by another process"))
        fl_error_prefix(error, "%s is already running, or another role has its state folder",
                        fl_peer_format(role->self).text);
    return status;
}

void fl_role_announce(const fl_role *role) {
    fl_log("job %s; state in %s", role->job.recipe.name, role->state.text);
    const fl_roster_entry *entry = fl_roster_find(&role->roster, role->self);
    if (!entry || memcmp(entry->key, role->keys.public.curve, FL_KEY_BYTES) != 0)
        fl_log("warning: %s in %s is not the key that this job lists for us", FL_SECRET_KEY_FILE,
               role->folder.text);
}

fl_credentials fl_role_credentials(const fl_role *role) {
    const fl_recipe *recipe = &role->job.recipe;
    return (fl_credentials){
        .self = role->self,
        .job = role->job.id,
        .secret_key = role->keys.secret.curve,
        .public_key = role->keys.public.curve,
        .roster = &role->roster,
        .local_sockets = recipe->network.local_sockets,
        .patience = FL_MIN(recipe->federation.peer_timeout, recipe->federation.give_up_after / 2)};
}

static fl_status parse_flag(const char *option, const char *text, fl_address *address, fl_error *error) {
    fl_status status = fl_address_parse(text, address, error);
    if (status != FL_OK)
        fl_error_prefix(error, "%s", option);
    return status;
}

fl_status fl_role_listen_address(const fl_address *dialled, const char *flag, fl_address *address,
                                 fl_error *error) {
    if (flag)
        return parse_flag("--ep", flag, address, error);
    *address = *dialled;
    if (!fl_address_is_loopback(dialled))
        fl_format(address->host, sizeof address->host, "%s", strchr(dialled->host, ':') ? "::" : "0.0.0.0");
    return FL_OK;
}

fl_status fl_role_service_address(const char *option, const char *flag, fl_address *address,
                                  fl_error *error) {
    if (!flag)
        return FL_OK;
    *address = (fl_address){0};
    return strcmp(flag, "off") == 0 ? FL_OK : parse_flag(option, flag, address, error);
}

fl_status fl_role_scheduler_address(const fl_role *role, const char *flag, fl_address *address,
                                    fl_error *error) {
    *address = role->job.recipe.network.scheduler;
    if (flag)
        FL_TRY(parse_flag("--scheduler", flag, address, error));
    if (address->port == 0)
        return FL_REJECT(error,
                         "the scheduler's port is 0; give the one that it logged with --scheduler HOST:PORT");
    return FL_OK;
}

void fl_role_free(fl_role *role) {
    fl_job_free(&role->job);
    free(role->roster.entries);
    if (role->state_lock >= 0)
        close(role->state_lock);
    explicit_bzero(&role->keys, sizeof role->keys);
}
