/* The forms that data.columns may take. */
#include "datasets/formats/sessions/headings.h"
#include "datasets/table_settings.h"

#include <fnmatch.h>
#include <string.h>

static const char *plain_type(const char *word) {
    if (strcmp(word, "numeric") == 0)
        return "number";
    return strcmp(word, "categorical") == 0 ? "category" : word;
}

static const char *implied_type(const json_t *entry) {
    static const char *const signs[][2] = {{"hash", "hashed"},   {"values", "category"}, {"mean", "number"},
                                           {"std", "number"},    {"log", "number"},      {"flag", "number"},
                                           {"scaling", "number"}};
    const char *type = json_string_value(json_object_get(entry, "type"));
    for (size_t i = 0; !type && i < FL_COUNT(signs); i++)
        if (json_object_get(entry, signs[i][0]))
            type = signs[i][1];
    return type ? plain_type(type) : "auto";
}

static fl_status add_wish(json_t *wishes, const char *name, json_t *given, fl_error *error) {
    if (json_object_get(wishes, name))
        return FL_REJECT(error, "data.columns lists '%s' twice", name);
    if (given && !json_is_null(given) && !json_is_string(given) && !json_is_array(given) &&
        !json_is_object(given))
        return FL_REJECT(error,
                         "data.columns must give '%s' a type (number, category, hashed or ignore), a list of "
                         "values, or settings such as {hash: 1000}",
                         name);
    json_t *entry = json_is_object(given)   ? json_deep_copy(given)
                    : json_is_array(given)  ? json_pack("{s:O}", "values", given)
                    : json_is_string(given) ? json_pack("{s:O}", "type", given)
                                            : json_object();
    int failed = json_object_set_new(entry, "type", json_string(implied_type(entry)));
    json_t *missing = json_object_get(entry, "missing");
    if (missing && !json_is_array(missing))
        failed |= json_object_set_new(entry, "missing", json_pack("[O]", missing));
    if (strcmp(implied_type(entry), "auto") == 0)
        json_object_del(entry, "type");
    json_object_del(entry, "name");
    failed |= json_object_set_new(wishes, name, entry);
    return failed ? FL_NO_MEMORY(error) : FL_OK;
}

/* A name; {name: settings}; or settings with the name among them. */
static fl_status add_listed(json_t *wishes, json_t *item, size_t index, fl_error *error) {
    char number[32];
    const char *name = json_string_value(json_object_get(item, "name"));
    if (json_object_size(item) == 1) {
        void *only = json_object_iter(item);
        return add_wish(wishes, json_object_iter_key(only), json_object_iter_value(only), error);
    }
    if (name)
        return add_wish(wishes, name, item, error);
    if (json_is_string(item) || json_is_integer(item))
        return add_wish(wishes,
                        json_is_string(item) ? json_string_value(item) : fl_category_spell(item, number),
                        NULL, error);
    return FL_REJECT(error, "entry %zu of data.columns must be a column's name; put it in quotes", index + 1);
}

fl_status fl_table_wishes(const fl_table_settings *settings, json_t **wishes, fl_error *error) {
    *wishes = json_object();
    if (!*wishes)
        return FL_NO_MEMORY(error);
    if (FL_MAX(json_object_size(settings->columns), json_array_size(settings->columns)) >
        FL_MAX_TABLE_COLUMNS)
        return FL_REJECT(error, "data.columns has more than the limit of %d columns", FL_MAX_TABLE_COLUMNS);
    const char *name = NULL;
    json_t *value = NULL;
    size_t index = 0;
    json_object_foreach(settings->columns, name, value) {
        FL_TRY(add_wish(*wishes, name, value, error));
    }
    json_array_foreach(settings->columns, index, value) {
        FL_TRY(add_listed(*wishes, value, index, error));
    }
    return FL_OK;
}

bool fl_column_is_meant(const char *key, const char *name, size_t index) {
    int64_t number = 0;
    if (!key || strchr(key, '*'))
        return key && strcmp(key, name) == 0;
    if (fl_parse_integer(key, &number) && !fl_parse_integer(name, &(int64_t){0}))
        return number == (int64_t)index + 1;
    return strcmp(key, name) == 0 || fl_headings_match(key, name);
}

json_t *fl_table_wish(json_t *wishes, const char *name, size_t index) {
    json_t *best = json_object_get(wishes, name);
    if (best)
        return best;
    size_t longest = 0;
    const char *key = NULL;
    json_t *entry = NULL;
    json_object_foreach(wishes, key, entry) {
        if (fl_column_is_meant(key, name, index))
            return entry;
        if (strchr(key, '*') && strlen(key) > longest && fnmatch(key, name, FNM_CASEFOLD) == 0) {
            longest = strlen(key);
            best = entry;
        }
    }
    return best;
}
