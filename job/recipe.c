/* Questions asked of a resolved recipe. */
#include "job/recipe_keys.h"

#include <string.h>

json_t *fl_recipe_document(const fl_recipe *recipe) {
    json_t *document = json_object();
    for (const fl_key *key = fl_keys; key < fl_keys + fl_key_count; key++) {
        json_t *section = document;
        const char *word = key->name;
        for (const char *dot = strchr(word, '.'); dot; word = dot + 1, dot = strchr(word, '.')) {
            char name[64];
            fl_format(name, sizeof name, "%.*s", (int)(dot - word), word);
            if (!json_object_get(section, name))
                json_object_set_new(section, name, json_object());
            section = json_object_get(section, name);
        }
        if (json_object_set(section, word, json_object_get(recipe->values, key->name)) != 0) {
            json_decref(document);
            return NULL;
        }
    }
    return document;
}

json_t *fl_recipe_identity(const fl_recipe *recipe) {
    json_t *identity = json_object();
    for (const fl_key *key = fl_keys; key < fl_keys + fl_key_count; key++) {
        json_t *value = json_object_get(recipe->values, key->name);
        bool path = key->type == FL_KEY_TREE && json_is_string(value);
        if (key->operational || path || json_is_null(value) || fl_key_is_default(key, value))
            continue;
        if (json_object_set(identity, key->name, value) != 0) {
            json_decref(identity);
            return NULL;
        }
    }
    return identity;
}

fl_address fl_recipe_server_address(const fl_recipe *recipe, const fl_address *scheduler, uint32_t id) {
    fl_address address = *scheduler;
    const char *listed = json_string_value(json_array_get(recipe->network.servers, id));
    fl_error unused; /* the list was checked when it was read */
    if (listed)
        fl_address_parse(listed, &address, &unused);
    else
        address.port = recipe->network.server_port == 0 ? 0 : (int)(recipe->network.server_port + id);
    return address;
}

fl_address fl_recipe_server_status(const fl_recipe *recipe, uint32_t id) {
    fl_address address = recipe->network.server_status;
    address.port = address.port == 0 || address.port + id > UINT16_MAX ? 0 : address.port + (int)id;
    return address;
}

bool fl_recipe_needs_port(const fl_recipe *recipe, int port) {
    for (uint32_t id = 0; id < recipe->federation.servers; id++)
        if (fl_recipe_server_address(recipe, &recipe->network.scheduler, id).port == port)
            return true;
    return port == recipe->network.scheduler.port;
}

bool fl_recipe_uses_port(const fl_recipe *recipe, int port) {
    int first = recipe->network.server_status.port;
    return fl_recipe_needs_port(recipe, port) || port == recipe->network.dashboard.port ||
           (first != 0 && port >= first && port < first + recipe->federation.servers);
}

bool fl_recipe_is_external(const fl_recipe *recipe) {
    return strcmp(recipe->model.name, "external") == 0;
}

uint64_t fl_recipe_weight(const fl_recipe *recipe, uint64_t samples) {
    uint64_t most =
        fl_recipe_protects(recipe, FL_LEVEL_TRAINER) ? 1 : (uint64_t)recipe->federation.max_weight;
    return most > 0 ? FL_MIN(samples, most) : samples;
}

size_t fl_recipe_update_width(const fl_recipe *recipe) {
    return recipe->privacy.secure_aggregation ? sizeof(uint64_t) : sizeof(float);
}

bool fl_recipe_revokes(const fl_recipe *recipe, uint32_t trainer) {
    for (size_t i = 0; i < json_array_size(recipe->federation.revoked); i++)
        if (json_integer_value(json_array_get(recipe->federation.revoked, i)) == trainer)
            return true;
    return false;
}

fl_status fl_recipe_expand_id(fl_path *path, const char *pattern, uint32_t trainer, fl_error *error) {
    path->text[0] = '\0';
    for (const char *mark = strstr(pattern, "{id}"); mark; mark = strstr(pattern, "{id}")) {
        FL_TRY(fl_path_format(path, error, "%s%.*s%u", path->text, (int)(mark - pattern), pattern, trainer));
        pattern = mark + strlen("{id}");
    }
    FL_TRY(fl_path_format(path, error, "%s%s", path->text, pattern));
    return path->text[0] == '~' ? fl_path_absolute(path, path->text, error) : FL_OK;
}

bool fl_device_is_valid(const char *device) {
    int64_t index = -1;
    return fl_choices_hold("auto, cpu, cuda", device) ||
           (fl_starts_with(device, "cuda:") && fl_parse_integer(device + strlen("cuda:"), &index) &&
            index >= 0);
}
