/* Derives the defaults that depend on other keys, and checks the keys against each other. */
#include "job/recipe_keys.h"

#include <inttypes.h>
#include <string.h>

static bool is_null(const fl_recipe *recipe, const char *key) {
    return json_is_null(json_object_get(recipe->values, key));
}

/* Takes the reference to `value`. */
static fl_status derive(fl_recipe *recipe, const char *key, json_t *value, fl_error *error) {
    if (json_object_set_new(recipe->values, key, value) != 0)
        return FL_NO_MEMORY(error);
    fl_key_store(fl_key_find(key), value, recipe);
    return FL_OK;
}

static fl_status derive_if_null(fl_recipe *recipe, const char *key, int64_t value, fl_error *error) {
    return is_null(recipe, key) ? derive(recipe, key, json_integer(value), error) : FL_OK;
}

/* A key that would have no effect is an error, unless --set replaced the choice that the file gave it for. */
static fl_status check_effect(fl_recipe *recipe, const fl_key *key, fl_error *error) {
    const char *choice = json_string_value(json_object_get(recipe->values, key->selector));
    if (fl_choices_hold(key->for_choices, choice) ||
        fl_key_is_default(key, json_object_get(recipe->values, key->name)))
        return FL_OK;
    if (fl_recipe_is_overridden(recipe, key->selector) && !fl_recipe_is_overridden(recipe, key->name))
        return derive(recipe, key->name, fl_key_default(key), error);
    return BLAME(recipe, key->name, error, "%s has no effect when %s is %s; it is for %s", key->name,
                 key->selector, choice, key->for_choices);
}

static fl_status resolve_name(fl_recipe *recipe, fl_error *error) {
    if (recipe->name)
        return FL_OK;
    const char *file = fl_path_name(json_string_value(json_object_get(recipe->origins, "")));
    const char *dot = strrchr(file, '.');
    json_t *stem = json_stringn(file, dot && dot != file ? (size_t)(dot - file) : strlen(file));
    json_t *name = NULL;
    fl_status status = stem ? fl_key_convert(fl_key_find("name"), stem, &name, error) : FL_NO_MEMORY(error);
    json_decref(stem);
    return status == FL_OK ? derive(recipe, "name", name, error) : fl_recipe_blame(recipe, "name", error);
}

static fl_status append_value(const fl_recipe *recipe, const char *name, fl_text *out, fl_error *error) {
    const char *dot = strrchr(name, '.');
    json_t *value = json_object_get(recipe->values, name);
    if (!value && dot) {
        char mapping[128];
        fl_format(mapping, sizeof mapping, "%.*s", (int)(dot - name), name);
        value = json_object_get(json_object_get(recipe->values, mapping), dot + 1);
    }
    const char *text = json_string_value(value);
    if (!value || json_is_object(value) || json_is_array(value) || (text && strpbrk(text, "{}")))
        return BLAME(recipe, "job_dir", error, "job_dir holds {%s}, which is not a key with a plain value",
                     name);
    char number[32];
    if (json_is_real(value)) {
        fl_format_number(number, json_real_value(value));
        text = number;
    }
    if (text)
        fl_text_printf(out, "%s", text);
    else
        fl_json_format(out, value);
    return FL_OK;
}

static fl_status resolve_job_dir(fl_recipe *recipe, fl_error *error) {
    fl_text out = {0};
    fl_status status = FL_OK;
    for (const char *at = recipe->job_dir; *at && status == FL_OK;) {
        const char *close = *at == '{' ? strchr(at, '}') : NULL;
        if (close) {
            char name[128];
            fl_format(name, sizeof name, "%.*s", (int)(close - at - 1), at + 1);
            status = append_value(recipe, name, &out, error);
            at = close + 1;
        } else {
            fl_text_add(&out, at++, 1);
        }
        if (out.size >= PATH_MAX / 2)
            status = BLAME(recipe, "job_dir", error, "job_dir is longer than %d bytes", PATH_MAX / 2);
    }
    if (status == FL_OK)
        status = derive(recipe, "job_dir", out.failed ? NULL : json_string(out.data), error);
    fl_text_free(&out);
    return status;
}

/* Neither the patterns' order nor a repeat changes the job, and one pattern alone is a list of one. */
static fl_status sort_patterns(fl_recipe *recipe, const char *key, fl_error *error) {
    json_t *given = json_object_get(recipe->values, key);
    json_t *sorted = json_is_string(given) ? json_pack("[O]", given) : json_array();
    for (size_t i = 0; i < json_array_size(given); i++) {
        json_t *pattern = json_array_get(given, i);
        size_t at = json_array_size(sorted);
        while (at > 0 &&
               strcmp(json_string_value(json_array_get(sorted, at - 1)), json_string_value(pattern)) >= 0)
            at--;
        if (!json_equal(json_array_get(sorted, at), pattern) && json_array_insert(sorted, at, pattern) != 0) {
            json_decref(sorted);
            return FL_NO_MEMORY(error);
        }
    }
    return derive(recipe, key, sorted, error);
}

static fl_status resolve_model(fl_recipe *recipe, fl_error *error) {
    if (recipe->model.layers) {
        recipe->model.name = FL_DESCRIBED_MODEL;
        if (fl_recipe_is_overridden(recipe, "model.layers") &&
            !fl_recipe_is_overridden(recipe, "model.options"))
            FL_TRY(derive(recipe, "model.options", json_object(), error));
        if (json_object_size(recipe->model.options) > 0)
            return BLAME(recipe, "model.options", error,
                         "model.options has no effect on model.layers; give each layer its own sizes");
    }
    if (!recipe->model.name)
        return BLAME(recipe, "model.name", error,
                     "model.name is missing; name a model, such as mnist_cnn, or list model.layers");
    if (fl_recipe_is_external(recipe) && !recipe->model.weights)
        return BLAME(recipe, "model.name", error,
                     "an external model needs model.weights, a safetensors file that gives its tensors");
    FL_TRY(sort_patterns(recipe, "model.private", error));
    return sort_patterns(recipe, "model.frozen", error);
}

static fl_status resolve_data(fl_recipe *recipe, bool simulated, fl_error *error) {
    if (!recipe->data.path && !fl_recipe_is_external(recipe))
        return BLAME(recipe, "data.path", error, "data.path is missing; say where each trainer's data is");
    bool sharded = !recipe->data.path || strstr(recipe->data.path, "{id}") != NULL;
    if (strcmp(recipe->data.partition, "auto") == 0)
        FL_TRY(derive(recipe, "data.partition", json_string(simulated && !sharded ? "iid" : "none"), error));
    const char *test = json_string_value(recipe->data.test);
    if (strcmp(recipe->data.partition, "none") != 0 && (sharded || (test && strstr(test, "{id}"))))
        return BLAME(
            recipe, "data.partition", error,
            "data.partition is %s, but a path with {id} is already split; use none, or a path without {id}",
            recipe->data.partition);
    return derive_if_null(recipe, "data.seed", recipe->seed, error);
}

static fl_status check_id(const fl_recipe *recipe, const char *key, int64_t id, fl_error *error) {
    if (id < recipe->federation.trainers)
        return FL_OK;
    return BLAME(recipe, key, error, "%s names trainer %" PRId64 ", but ids run from 0 to %" PRId64, key, id,
                 recipe->federation.trainers - 1);
}

static fl_status resolve_federation(fl_recipe *recipe, fl_error *error) {
    bool chosen = !is_null(recipe, "federation.min_per_round");
    bool chosen_now = chosen && fl_recipe_is_overridden(recipe, "federation.min_per_round") &&
                      json_object_get(recipe->origins, "federation.strict_minimum") &&
                      !fl_recipe_is_overridden(recipe, "federation.strict_minimum");
    bool masked = recipe->privacy.secure_aggregation; /* each site holds to the minimum in its own folder */
    if (is_null(recipe, "federation.strict_minimum") || chosen_now || masked)
        FL_TRY(derive(recipe, "federation.strict_minimum", json_boolean(chosen || masked), error));
    FL_TRY(derive_if_null(recipe, "federation.per_round", recipe->federation.trainers, error));
    int64_t cohort = recipe->federation.per_round;
    int64_t too_few = masked ? 2 * cohort / 3 : cohort / 2;
    FL_TRY(derive_if_null(recipe, "federation.min_per_round", too_few + 1, error));
    if (recipe->federation.per_round > recipe->federation.trainers)
        return BLAME(recipe, "federation.per_round", error,
                     "federation.per_round is %" PRId64 ", but there are only %" PRId64 " trainers",
                     recipe->federation.per_round, recipe->federation.trainers);
    if (recipe->federation.min_per_round > recipe->federation.per_round)
        return BLAME(recipe, "federation.min_per_round", error,
                     "federation.min_per_round is %" PRId64 ", but a round has only %" PRId64 " trainers",
                     recipe->federation.min_per_round, recipe->federation.per_round);
    size_t index = 0;
    const char *name = NULL;
    json_t *value = NULL;
    json_array_foreach(recipe->federation.revoked, index, value) {
        FL_TRY(check_id(recipe, "federation.revoked", json_integer_value(value), error));
    }
    json_object_foreach(recipe->federation.keys, name, value) {
        int64_t id = 0;
        fl_parse_integer(name, &id);
        FL_TRY(check_id(recipe, "federation.keys", id, error));
    }
    return FL_OK;
}

static fl_status resolve_local(fl_recipe *recipe, fl_error *error) {
    if (is_null(recipe, "local.steps")) {
        FL_TRY(derive_if_null(recipe, "local.epochs", 1, error));
        recipe->local.steps = -1;
    } else {
        FL_TRY(derive(recipe, "local.epochs", json_null(), error));
        recipe->local.epochs = -1;
    }
    const char *schedule = recipe->local.schedule.name;
    if (is_null(recipe, "local.schedule.factor"))
        recipe->local.schedule.factor = strcmp(schedule, "step") == 0  ? 0.1
                                        : strcmp(schedule, "inv") == 0 ? 1e-4
                                                                       : 0.95;
    if (is_null(recipe, "local.rho"))
        recipe->local.rho = strcmp(recipe->local.optimizer, "rmsprop") == 0 ? 0.99 : 0.9;
    return FL_OK;
}

static fl_status resolve_network(fl_recipe *recipe, fl_error *error) {
    int64_t listed = (int64_t)json_array_size(recipe->network.servers);
    if (listed > 0 && !json_object_get(recipe->origins, "federation.servers") && listed <= FL_MAX_SERVERS)
        FL_TRY(derive(recipe, "federation.servers", json_integer(listed), error));
    if (listed > 0 && listed != recipe->federation.servers)
        return BLAME(recipe, "network.servers", error,
                     "network.servers has %" PRId64 " addresses, but federation.servers is %" PRId64, listed,
                     recipe->federation.servers);
    const fl_address *scheduler = &recipe->network.scheduler;
    const char *key = listed > 0 ? "network.servers" : "network.server_port";
    for (uint32_t id = 0; id < recipe->federation.servers; id++) {
        fl_address server = fl_recipe_server_address(recipe, scheduler, id);
        if (server.port > UINT16_MAX)
            return BLAME(recipe, key, error, "server %u would need port %d; lower %s", id, server.port, key);
        if (server.port != 0 && server.port == scheduler->port && strcmp(server.host, scheduler->host) == 0)
            return BLAME(recipe, key, error, "server %u and the scheduler would share %s; change %s", id,
                         fl_address_format(&server).text, key);
    }
    return FL_OK;
}

fl_status fl_recipe_resolve(fl_recipe *recipe, bool simulated, fl_error *error) {
    for (const fl_key *key = fl_keys; key < fl_keys + fl_key_count; key++) {
        fl_key_store(key, json_object_get(recipe->values, key->name), recipe);
        if (key->selector)
            FL_TRY(check_effect(recipe, key, error));
    }
    FL_TRY(fl_format_check("the recipe", recipe->version, 1, error));
    FL_TRY(resolve_model(recipe, error));
    FL_TRY(fl_recipe_check_pairings(recipe, error));
    FL_TRY(resolve_name(recipe, error));
    FL_TRY(resolve_data(recipe, simulated, error));
    FL_TRY(resolve_federation(recipe, error));
    FL_TRY(resolve_local(recipe, error));
    FL_TRY(fl_recipe_resolve_privacy(recipe, error));
    FL_TRY(fl_recipe_check_masked_cohort(recipe, error));
    FL_TRY(fl_recipe_resolve_strategy(recipe, error));
    FL_TRY(fl_recipe_resolve_stop(recipe, error));
    FL_TRY(resolve_network(recipe, error));
    return resolve_job_dir(recipe, error);
}
