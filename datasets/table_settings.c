#include "datasets/table_settings.h"

#include <string.h>

enum { USUAL_BUCKETS = 1000 };

typedef struct {
    const fl_table_settings *settings;
    const json_t *found;
    fl_table_use use;
    json_t *wishes;
    json_t *description, *columns; /* being made; at first the columns are as they were found */
    json_t *label, *site;          /* among the columns, or NULL */
    const char **key;
    int failed; /* for want of memory */
} settlement;

#define BLAME(self, name, error, ...) (*(self)->key = (name), FL_REJECT(error, __VA_ARGS__))

static const char *text_of(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static bool is_type(const json_t *entry, const char *type) {
    return strcmp(text_of(entry, "type"), type) == 0;
}

static void put(settlement *self, json_t *object, const char *key, json_t *value) {
    self->failed |= json_object_set_new(object, key, value);
}

static json_t *as_list(json_t *value) {
    return json_is_array(value) ? json_copy(value) : value ? json_pack("[O]", value) : json_array();
}

/* Leaves NULL if no column is meant. */
static json_t *find(const settlement *self, const char *key) {
    for (int exact = 1; exact >= 0; exact--) {
        for (size_t i = 0; i < json_array_size(self->columns); i++) {
            json_t *column = json_array_get(self->columns, i);
            if (exact ? strcmp(key, text_of(column, "name")) == 0
                      : fl_column_is_meant(key, text_of(column, "name"), i))
                return column;
        }
    }
    return NULL;
}

static bool is_nameless(const settlement *self) {
    int64_t number = 0;
    for (size_t i = 0; i < json_array_size(self->columns); i++)
        if (!fl_parse_integer(text_of(json_array_get(self->columns, i), "name"), &number) ||
            number != (int64_t)i + 1)
            return false;
    return true;
}

static fl_status refuse_name(settlement *self, const char *key, const char *name, fl_error *error) {
    size_t count = json_array_size(self->columns);
    if (is_nameless(self))
        return BLAME(
            self, key, error,
            "%s names the column '%s', but the data has no header; give a number from 1 to %zu, or list "
            "all %zu names in data.columns",
            key, name, count, count);
    fl_suggestion suggestion = {.word = name};
    char names[300] = "";
    for (size_t i = 0; i < count; i++) {
        fl_suggestion_offer(&suggestion, text_of(json_array_get(self->columns, i), "name"));
        fl_append(names, sizeof names, "%s%s", i ? ", " : "",
                  text_of(json_array_get(self->columns, i), "name"));
    }
    if (suggestion.best)
        return BLAME(self, key, error, "%s names the column '%s', but there is none; did you mean '%s'?", key,
                     name, suggestion.best);
    return BLAME(self, key, error, "%s names the column '%s', which is not among %s", key, name, names);
}

/* Without anything found, the wishes are the columns. The label and the site need not be among them. */
static fl_status list_wishes(settlement *self, fl_error *error) {
    const char *name = NULL;
    json_t *wish = NULL;
    json_object_foreach(self->wishes, name, wish) {
        if (strchr(name, '*') && !is_type(wish, "ignore"))
            return BLAME(
                self, "data.columns", error,
                "the pattern '%s' in data.columns needs a schema.yaml to say what columns there are; name "
                "them all, or write the schema with fl_data split or fl_data inspect --schema",
                name);
        if (!strchr(name, '*'))
            self->failed |= json_array_append_new(self->columns, json_pack("{s:s}", "name", name));
    }
    const char *others[] = {self->settings->label, self->settings->site};
    for (size_t i = 0; i < FL_COUNT(others); i++) {
        if (!others[i] || find(self, others[i]))
            continue;
        self->failed |=
            json_array_append_new(self->columns, json_pack("{s:o}", "name", fl_json_text(others[i])));
        put(self, self->description, "needs_header", json_true());
    }
    return FL_OK;
}

/* Wishes that cover every column give their order, and their names if they had none. */
static fl_status list_found(settlement *self, fl_error *error) {
    json_t *copy = json_deep_copy(json_object_get(self->found, "columns"));
    self->failed |= json_array_extend(self->columns, copy);
    json_decref(copy);
    const char *name = NULL;
    json_t *wish = NULL;
    size_t known = 0;
    size_t named = 0;
    json_object_foreach(self->wishes, name, wish) {
        named += !strchr(name, '*');
        known += find(self, name) != NULL;
    }
    bool covers = named == json_array_size(self->columns) && named == json_object_size(self->wishes);
    bool renames = covers && known == 0 && is_nameless(self);
    json_t *ordered = json_array();
    fl_status status = FL_OK;
    json_object_foreach(self->wishes, name, wish) {
        json_t *column = renames ? json_array_get(self->columns, json_array_size(ordered)) : find(self, name);
        if (!column && !strchr(name, '*') && !is_type(wish, "ignore") && status == FL_OK)
            status = refuse_name(self, "data.columns", name, error);
        if (renames)
            put(self, column, "name", json_string(name));
        self->failed |= column ? json_array_append(ordered, column) : 0;
    }
    if (covers && known == named && !is_nameless(self))
        self->failed |= json_array_clear(self->columns) | json_array_extend(self->columns, ordered);
    json_decref(ordered);
    return status;
}

static fl_status choose_column(settlement *self, const char *key, const char *given, json_t **column,
                               fl_error *error) {
    const char *field = key + strlen("data.");
    const char *name = given ? given : json_string_value(json_object_get(self->found, field));
    *column = name ? find(self, name) : NULL;
    if (name && !*column)
        return refuse_name(self, key, name, error);
    if (*column)
        put(self, self->description, field, json_string(text_of(*column, "name")));
    return FL_OK;
}

static bool lists(const json_t *list, const json_t *value) {
    char rooms[2][32];
    const char *sought = fl_category_spell(value, rooms[0]);
    for (size_t i = 0; sought && i < json_array_size(list); i++) {
        const char *listed = fl_category_spell(json_array_get(list, i), rooms[1]);
        if (listed && strcmp(listed, sought) == 0)
            return true;
    }
    return false;
}

/* A schema may have been written without the recipe's missing values. */
static void drop_missing_values(settlement *self, json_t *column, const json_t *wish) {
    json_t *values = json_object_get(column, "values");
    for (size_t i = json_array_size(values); i-- > 0;)
        if (lists(json_object_get(self->description, "missing"), json_array_get(values, i)) ||
            lists(json_object_get(wish, "missing"), json_array_get(values, i)))
            json_array_remove(values, i);
    if (json_array_size(values) == 0)
        json_object_del(column, "values");
}

static bool has_few_whole_values(const json_t *column) {
    const json_t *values = json_object_get(column, "values");
    bool whole = values && json_array_size(values) <= FL_FEW_VALUES;
    for (size_t i = 0; whole && i < json_array_size(values); i++)
        whole = json_is_integer(json_array_get(values, i));
    return whole;
}

static bool counts_from_zero(const json_t *values, size_t limit) {
    for (size_t i = 0; i < json_array_size(values); i++)
        if (!json_is_integer(json_array_get(values, i)) ||
            (uint64_t)json_integer_value(json_array_get(values, i)) >= limit)
            return false;
    return true;
}

/* data.classes is the label's values; or names for 0, 1, 2 and so on, or for the two sides of data.positive.
 */
static void apply_classes(settlement *self) {
    json_t *classes = self->settings->classes;
    json_t *values = json_object_get(self->label, "values");
    size_t count = json_is_array(classes) ? json_array_size(classes) : (size_t)json_integer_value(classes);
    bool sides = json_object_get(self->description, "positive");
    bool renames = json_is_string(json_array_get(classes, 0)) && values && counts_from_zero(values, count) &&
                   !lists(classes, json_array_get(values, 0));
    if (json_is_array(classes) && (sides || renames))
        put(self, self->description, "classes", json_incref(classes));
    if (sides || count == 0 || (!json_is_array(classes) && json_array_size(values) == count))
        return;
    bool numbered = renames || !json_is_array(classes);
    values = numbered ? json_array() : json_incref(classes);
    for (size_t i = 0; numbered && i < count; i++)
        self->failed |= json_array_append_new(values, json_integer((json_int_t)i));
    put(self, self->label, "values", values);
}

static const char *choose_label_type(const settlement *self) {
    bool regresses = strcmp(text_of(self->found, "label"), text_of(self->label, "name")) == 0;
    if (self->settings->classes || json_object_get(self->description, "positive"))
        return "category";
    if (is_type(self->label, "number"))
        return has_few_whole_values(self->label) && !regresses ? "category" : "number";
    return self->found ? "category" : NULL;
}

static const char *choose_type(const settlement *self, const json_t *column, const json_t *wish) {
    if (json_object_get(wish, "type"))
        return text_of(wish, "type");
    if (column == self->label)
        return choose_label_type(self);
    if (column == self->site || (!wish && json_is_array(self->settings->columns)))
        return "ignore";
    return self->found ? text_of(column, "type") : "number";
}

/* Leaves out what was found for the column but does not go with the type that it now has. */
static void retype(settlement *self, json_t *column, const char *type) {
    static const char *const settings[] = {"hash", "log", "flag", "mean", "std", "scaling", "doubt"};
    json_t *name = json_string(type);
    bool changes = !is_type(column, type);
    for (size_t i = 0; i < FL_COUNT(settings); i++)
        if (changes || strcmp(settings[i], "doubt") == 0)
            json_object_del(column, settings[i]);
    put(self, column, "type", name);
    bool codes =
        self->use == FL_TABLE_FOR_SCHEMA && is_type(column, "number") && has_few_whole_values(column);
    if (!codes && !is_type(column, "category"))
        json_object_del(column, "values");
}

static fl_status settle_column(settlement *self, json_t *column, size_t index, fl_error *error) {
    const char *name = text_of(column, "name");
    json_t *wish = fl_table_wish(self->wishes, name, index);
    if ((column == self->label || column == self->site) && wish != json_object_get(self->wishes, name) &&
        (is_type(wish, "ignore") || wish == json_object_get(self->wishes, "*")))
        wish = NULL; /* a pattern for the rest */
    drop_missing_values(self, column, wish);
    const char *type = choose_type(self, column, wish);
    if (!type)
        return BLAME(
            self, "data.classes", error,
            "data.classes is missing, and there is no schema.yaml to give the values of the label '%s'; list "
            "them, or give data.positive, or for a regression make the label a number in data.columns",
            name);
    if (json_object_get(column, "doubt") && !json_object_get(wish, "type") && strcmp(type, "ignore") != 0)
        return BLAME(self, "data.missing", error, "%s", text_of(column, "doubt"));
    retype(self, column, type);
    self->failed |= wish ? json_object_update(column, wish) : 0;
    if (column == self->label && is_type(column, "category"))
        apply_classes(self);
    if (is_type(column, "hashed") && !json_object_get(column, "hash"))
        put(self, column, "hash", json_integer(USUAL_BUCKETS));
    bool sides = column == self->label && json_object_get(self->description, "positive");
    if (is_type(column, "category") && !json_object_get(column, "values") && !sides)
        return BLAME(
            self, "data.columns", error,
            "the values of the category '%s' are not known%s; list them in data.columns, as in %s: [a, b]%s",
            name, self->found ? ", as it has too many or none" : " without a schema.yaml", name,
            column == self->label ? "" : ", or hash them with {hash: 1000}");
    bool scaled = json_object_get(column, "mean") || json_object_get(column, "std");
    if (scaled)
        json_object_del(column, "scaling");
    else if (self->use == FL_TABLE_POOLED && is_type(column, "number") && !json_object_get(column, "scaling"))
        put(self, column, "scaling", json_string("pooled"));
    return FL_OK;
}

/* What a schema says of its label holds until the recipe names another. */
static void settle_values(settlement *self) {
    json_t *missing = as_list(self->settings->missing);
    if (json_object_get(self->found, "missing"))
        self->failed |= json_array_extend(missing, json_object_get(self->found, "missing"));
    for (size_t i = json_array_size(missing); i-- > 0;) /* an empty cell is always missing */
        if (json_is_null(json_array_get(missing, i)) || (json_is_string(json_array_get(missing, i)) &&
                                                         json_string_length(json_array_get(missing, i)) == 0))
            json_array_remove(missing, i);
    if (json_array_size(missing) > 0)
        put(self, self->description, "missing", json_incref(missing));
    json_decref(missing);
    bool same = self->label && strcmp(text_of(self->found, "label"), text_of(self->label, "name")) == 0;
    static const char *const inherited[] = {"positive", "classes"};
    for (size_t i = 0; same && !self->settings->positive && i < FL_COUNT(inherited); i++)
        if (json_object_get(self->found, inherited[i]))
            put(self, self->description, inherited[i],
                json_incref(json_object_get(self->found, inherited[i])));
    if (self->settings->positive)
        put(self, self->description, "positive", as_list(self->settings->positive));
}

static fl_status describe(settlement *self, fl_error *error) {
    FL_TRY(fl_table_wishes(self->settings, &self->wishes, error));
    FL_TRY(self->found ? list_found(self, error) : list_wishes(self, error));
    FL_TRY(choose_column(self, "data.label", self->settings->label, &self->label, error));
    FL_TRY(choose_column(self, "data.site", self->settings->site, &self->site, error));
    if (!self->label && self->use != FL_TABLE_FOR_SCHEMA)
        return BLAME(self, "data.label", error,
                     "data.label is missing; name the column to predict, or give its number from 1");
    if (!self->found && json_object_size(self->wishes) == 0)
        return BLAME(
            self, "data.columns", error,
            "data.columns is missing, and there is no schema.yaml beside the data; list the columns, or "
            "write the schema with fl_data split or fl_data inspect --schema");
    settle_values(self);
    for (size_t i = 0; i < json_array_size(self->columns); i++)
        FL_TRY(settle_column(self, json_array_get(self->columns, i), i, error));
    put(self, self->description, "columns", json_incref(self->columns));
    return self->failed ? FL_NO_MEMORY(error) : FL_OK;
}

fl_status fl_table_settle(const fl_table_settings *settings, const json_t *found, fl_table_use use,
                          fl_table **table, const char **key, fl_error *error) {
    *table = NULL;
    *key = "data.columns";
    settlement self = {settings,  found, use, .description = json_object(), .columns = json_array(),
                       .key = key};
    fl_status status = self.description && self.columns ? describe(&self, error) : FL_NO_MEMORY(error);
    if (status == FL_OK)
        status = fl_table_new(self.description, table, error);
    if (status == FL_INVALID && strstr(error->message, "data.positive ") == error->message)
        *key = "data.positive";
    json_decref(self.wishes);
    json_decref(self.description);
    json_decref(self.columns);
    return status;
}
