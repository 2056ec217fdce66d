#include "datasets/table.h"

#include "datasets/text/letters.h"
#include "datasets/text/numbers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const char *const fl_column_type_names[FL_COLUMN_TYPES] = {"number", "category", "hashed", "ignore"};

fl_table *fl_table_retain(fl_table *table) {
    if (table)
        atomic_fetch_add(&table->references, 1);
    return table;
}

void fl_table_release(fl_table *table) {
    if (!table || atomic_fetch_sub(&table->references, 1) > 1)
        return;
    for (size_t i = 0; i < table->count; i++) {
        fl_vocabulary_release(table->columns[i].values);
        fl_vocabulary_release(table->columns[i].missing);
    }
    fl_vocabulary_release(table->names);
    fl_vocabulary_release(table->missing);
    fl_vocabulary_release(table->positive);
    fl_vocabulary_release(table->classes);
    json_decref(table->description);
    free(table->columns);
    free(table);
}

/* YAML reads an unquoted yes as true. */
static const char *fold_truth(const char *value) {
    if (strcasecmp(value, "yes") == 0 || strcasecmp(value, "on") == 0)
        return "true";
    return strcasecmp(value, "no") == 0 || strcasecmp(value, "off") == 0 ? "false" : value;
}

int32_t fl_category_find(const fl_vocabulary *values, const char *value) {
    int32_t found = values ? fl_vocabulary_find(values, value) : -1;
    if (found >= 0 || !values)
        return found;
    value = fold_truth(value);
    for (size_t i = 0; i < fl_vocabulary_size(values); i++)
        if (fl_letters_compare(fold_truth(fl_vocabulary_id(values, i)), value) == 0)
            return (int32_t)i;
    return -1;
}

const char *fl_category_spell(const json_t *value, char room[32]) {
    const char *text = json_string_value(value);
    if (text) {
        fl_number number = fl_number_read(text, '.');
        return number.valid ? fl_number_spell(text, number.value, room) : text;
    }
    if (json_is_integer(value))
        fl_format(room, 32, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_real(value))
        fl_format_number(room, json_real_value(value));
    else
        return json_is_true(value) ? "true" : json_is_false(value) ? "false" : NULL;
    return room;
}

/* Leaves NULL if the key is absent. */
static fl_status read_values(const json_t *object, const char *key, fl_vocabulary **values, fl_error *error) {
    const json_t *list = json_object_get(object, key);
    if (!list)
        return FL_OK;
    if (json_array_size(list) == 0 || json_array_size(list) > FL_MAX_CATEGORIES)
        return FL_REJECT(error, "%s must be a list of 1 to %d values", key, FL_MAX_CATEGORIES);
    FL_TRY(fl_vocabulary_new(values, error));
    for (size_t i = 0; i < json_array_size(list); i++) {
        char room[32];
        int32_t index = 0;
        const char *value = fl_category_spell(json_array_get(list, i), room);
        if (!value || !value[0])
            return FL_REJECT(error, "entry %zu of %s must be a word or a number", i + 1, key);
        FL_TRY(fl_vocabulary_add(*values, value, &index, error));
        if ((size_t)index != i && strcmp(key, "missing") != 0)
            return FL_REJECT(error, "%s lists '%s' twice", key, value);
    }
    return FL_OK;
}

static fl_status check_keys(const json_t *object, const char *const *known, fl_error *error) {
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)object, key, value) {
        fl_suggestion suggestion = {.word = key};
        const char *const *name = known;
        for (; *name && strcmp(*name, key) != 0; name++)
            fl_suggestion_offer(&suggestion, *name);
        if (!*name && suggestion.best)
            return FL_REJECT(error, "unknown key '%s'; did you mean %s?", key, suggestion.best);
        if (!*name)
            return FL_REJECT(error, "'%s' is not a key that applies here; remove it", key);
    }
    return FL_OK;
}

static fl_status read_number(const json_t *entry, fl_table_column *column, fl_error *error) {
    int flags[2] = {0};
    const char *scaling = NULL;
    if (json_unpack((json_t *)entry, "{s?b, s?b, s?F, s?F, s?s}", "log", &flags[0], "flag", &flags[1], "mean",
                    &column->scale.mean, "std", &column->scale.deviation, "scaling", &scaling) != 0 ||
        !fl_scale_is_valid(column->scale))
        return FL_REJECT(error,
                         "log and flag must be true or false, mean a number, and std a number above 0");
    column->log = flags[0];
    column->flag = flags[1];
    column->pooled = scaling && strcmp(scaling, "pooled") == 0;
    if (scaling && !column->pooled && strcmp(scaling, "none") != 0)
        return FL_REJECT(error, "scaling must be pooled or none, not '%s'", scaling);
    return FL_OK;
}

static fl_status read_column(const json_t *entry, fl_table_column *column, fl_error *error) {
    static const char *const keys[FL_COLUMN_TYPES][10] = {
        {"name", "type", "missing", "values", "log", "flag", "mean", "std", "scaling"},
        {"name", "type", "missing", "values"},
        {"name", "type", "missing", "hash"},
        {"name", "type", "missing"}};
    const char *type = json_string_value(json_object_get(entry, "type"));
    while (column->type < FL_COLUMN_TYPES && !(type && strcmp(type, fl_column_type_names[column->type]) == 0))
        column->type++;
    if (column->type == FL_COLUMN_TYPES)
        return FL_REJECT(error, "its type must be number, category, hashed or ignore, not '%s'",
                         type ? type : "");
    FL_TRY(check_keys(entry, keys[column->type], error));
    FL_TRY(read_values(entry, "values", &column->values, error));
    FL_TRY(read_values(entry, "missing", &column->missing, error));
    column->scale = (fl_scale){0, 1};
    column->buckets = json_integer_value(json_object_get(entry, "hash"));
    if (column->type == FL_COLUMN_HASHED && (column->buckets < 1 || column->buckets > FL_MAX_BUCKETS))
        return FL_REJECT(error, "hash must be a count of buckets, from 1 to %d", FL_MAX_BUCKETS);
    return column->type == FL_COLUMN_NUMBER ? read_number(entry, column, error) : FL_OK;
}

static fl_status read_columns(fl_table *table, const json_t *list, fl_error *error) {
    size_t count = json_array_size(list);
    if (count == 0 || count > FL_MAX_TABLE_COLUMNS)
        return FL_REJECT(error, "a table needs a list of 1 to %d columns", FL_MAX_TABLE_COLUMNS);
    table->columns = calloc(count, sizeof *table->columns);
    if (!table->columns)
        return FL_NO_MEMORY(error);
    table->count = count;
    table->nameless = true;
    FL_TRY(fl_vocabulary_new(&table->names, error));
    for (size_t i = 0; i < count; i++) {
        fl_table_column *column = &table->columns[i];
        int32_t index = 0;
        int64_t number = 0;
        column->name = json_string_value(json_object_get(json_array_get(list, i), "name"));
        if (!column->name)
            return FL_REJECT(error, "column %zu has no name", i + 1);
        FL_TRY(fl_vocabulary_add(table->names, column->name, &index, error));
        table->nameless &= fl_parse_integer(column->name, &number) && number == (int64_t)i + 1;
        fl_status status = (size_t)index == i ? read_column(json_array_get(list, i), column, error)
                                              : FL_REJECT(error, "it is listed twice");
        if (status != FL_OK) {
            fl_error_prefix(error, "column '%s'", column->name);
            return status;
        }
    }
    return FL_OK;
}

static fl_status find_column(const fl_table *table, const char *key, const fl_table_column **column,
                             fl_error *error) {
    const json_t *name = json_object_get(table->description, key);
    int32_t index = json_is_string(name) ? fl_vocabulary_find(table->names, json_string_value(name)) : -1;
    *column = index >= 0 ? &table->columns[index] : NULL;
    return name && index < 0 ? FL_REJECT(error, "%s must be the name of one of the columns", key) : FL_OK;
}

/* The values on one side of `positive`, as "1, 2 or 3". */
static void join_side(const fl_table *table, bool positive, char name[FL_MAX_ID_BYTES + 1]) {
    const fl_vocabulary *values = table->label->values ? table->label->values : table->positive;
    name[0] = '\0';
    for (size_t i = 0; i < fl_vocabulary_size(values); i++) {
        const char *value = fl_vocabulary_id(values, i);
        if ((fl_category_find(table->positive, value) >= 0) == positive && strlen(name) < 100)
            fl_append(name, FL_MAX_ID_BYTES + 1, "%s%.120s", name[0] ? "|" : "", value);
    }
    fl_make_printable(name);
}

static fl_status name_sides(fl_table *table, fl_error *error) {
    const fl_table_column *label = table->label;
    for (size_t i = 0; label->values && i < fl_vocabulary_size(table->positive); i++) {
        if (fl_category_find(label->values, fl_vocabulary_id(table->positive, i)) >= 0)
            break;
        if (i + 1 == fl_vocabulary_size(table->positive))
            return FL_REJECT(error, "data.positive is '%s', but the label '%s' has only the like of '%s'",
                             fl_vocabulary_id(table->positive, 0), label->name,
                             fl_vocabulary_id(label->values, 0));
    }
    FL_TRY(read_values(table->description, "classes", &table->classes, error));
    if (table->classes)
        return fl_vocabulary_size(table->classes) == 2
                   ? FL_OK
                   : FL_REJECT(error,
                               "with data.positive there are two classes, so data.classes must name two");
    char names[2][FL_MAX_ID_BYTES + 1];
    int32_t index = 0;
    join_side(table, false, names[0]);
    join_side(table, true, names[1]);
    if (!names[0][0] && label->values)
        return FL_REJECT(error, "data.positive lists every value of the label '%s'; leave one out",
                         label->name);
    if (!names[0][0])
        fl_format(names[0], sizeof names[0], "not %s", names[1]);
    FL_TRY(fl_vocabulary_new(&table->classes, error));
    FL_TRY(fl_vocabulary_add(table->classes, names[0], &index, error));
    FL_TRY(fl_vocabulary_add(table->classes, names[1], &index, error));
    return index == 1 ? FL_OK : FL_REJECT(error, "name the two classes in data.classes");
}

static fl_status name_classes(fl_table *table, fl_error *error) {
    const fl_table_column *label = table->label;
    if (label && (label->type > FL_COLUMN_CATEGORY || label->log || label->flag))
        return FL_REJECT(error, "the label '%s' must be a plain number or a category", label->name);
    if (label && label->type == FL_COLUMN_CATEGORY && table->positive)
        return name_sides(table, error);
    if (table->positive)
        return FL_REJECT(error, "data.positive needs a label that is a category");
    if (label && label->type == FL_COLUMN_CATEGORY) {
        if (!label->values || fl_vocabulary_size(label->values) < 2)
            return FL_REJECT(error, "the label '%s' has fewer than two values; list them all in data.classes",
                             label->name);
        FL_TRY(read_values(table->description, "classes", &table->classes, error));
        if (!table->classes)
            table->classes = fl_vocabulary_retain(label->values);
        return fl_vocabulary_size(table->classes) == fl_vocabulary_size(label->values)
                   ? FL_OK
                   : FL_REJECT(error, "classes must have a name for each value of the label");
    }
    int32_t index = 0;
    FL_TRY(fl_vocabulary_new(&table->classes, error));
    return fl_vocabulary_add(table->classes, label ? label->name : "none", &index, error);
}

static int by_name(const void *first, const void *second) {
    return strverscmp((*(fl_table_column *const *)first)->name, (*(fl_table_column *const *)second)->name);
}

static fl_status place_column(fl_table *table, fl_table_column *column, fl_error *error) {
    bool input = column != table->label;
    if (column->type == FL_COLUMN_NUMBER) {
        column->slot = table->numbers++;
        column->input = table->features;
        table->features += input ? 1 + column->flag : 0;
    } else if (column->type == FL_COLUMN_CATEGORY && input) {
        if (!column->values)
            return FL_REJECT(error, "column '%s' is a category, but its values are not listed", column->name);
        column->slot = table->codes++;
        column->input = table->features;
        table->features += (int64_t)fl_vocabulary_size(column->values);
    } else if (column->type == FL_COLUMN_HASHED) {
        column->slot = table->codes++;
        column->input = table->id_columns++;
        column->offset = table->items;
        table->items += column->buckets;
    }
    if (table->features > FL_MAX_FEATURES || table->items > FL_MAX_BUCKETS)
        return FL_REJECT(error, "the columns make more than the limit of %d inputs or %d buckets",
                         FL_MAX_FEATURES, FL_MAX_BUCKETS);
    return FL_OK;
}

static fl_status place_columns(fl_table *table, fl_error *error) {
    fl_table_column **order = calloc(table->count, sizeof(fl_table_column *));
    if (!order)
        return FL_NO_MEMORY(error);
    for (size_t i = 0; i < table->count; i++) {
        order[i] = &table->columns[i];
        order[i]->pool = table->pooled;
        table->pooled += order[i]->pooled;
    }
    qsort((void *)order, table->count, sizeof(fl_table_column *), by_name);
    fl_status status = FL_OK;
    for (size_t i = 0; status == FL_OK && i < table->count; i++)
        status = place_column(table, order[i], error);
    free((void *)order);
    if (status == FL_OK && table->pooled > FL_MAX_POOLED_COLUMNS)
        return FL_REJECT(
            error,
            "%zu columns would be scaled by pooled statistics, and the limit is %d; set data.scaling "
            "to none, or give their mean and std",
            table->pooled, FL_MAX_POOLED_COLUMNS);
    return status;
}

static fl_status read_table(fl_table *table, fl_error *error) {
    static const char *const keys[] = {"columns",  "label",   "site",         "missing",
                                       "positive", "classes", "needs_header", NULL};
    const json_t *description = table->description;
    FL_TRY(check_keys(description, keys, error));
    FL_TRY(read_columns(table, json_object_get(description, "columns"), error));
    FL_TRY(find_column(table, "label", &table->label, error));
    FL_TRY(find_column(table, "site", &table->site, error));
    FL_TRY(read_values(description, "missing", &table->missing, error));
    FL_TRY(read_values(description, "positive", &table->positive, error));
    table->needs_header = json_is_true(json_object_get(description, "needs_header"));
    FL_TRY(name_classes(table, error));
    return place_columns(table, error);
}

fl_status fl_table_new(const json_t *description, fl_table **table, fl_error *error) {
    *table = NULL;
    if (!json_is_object(description))
        return FL_REJECT(error, "a table's description must be a mapping with its columns");
    *table = calloc(1, sizeof **table);
    if (!*table)
        return FL_NO_MEMORY(error);
    atomic_init(&(*table)->references, 1);
    (*table)->description = json_deep_copy(description);
    fl_status status = (*table)->description ? read_table(*table, error) : FL_NO_MEMORY(error);
    if (status != FL_OK) {
        fl_table_release(*table);
        *table = NULL;
    }
    return status;
}

fl_table_summary fl_table_summarise(const fl_table *table) {
    enum { MOST_NAMED = 4 };
    static const char *const words[FL_COLUMN_TYPES] = {"numeric", "categorical", "hashed", "ignored"};
    fl_table_summary summary = {""};
    fl_append(summary.text, sizeof summary.text, "%zu columns", table->count);
    for (fl_column_type type = 0; type < FL_COLUMN_TYPES; type++) {
        char names[256] = "";
        size_t count = 0;
        for (const fl_table_column *column = table->columns; column < table->columns + table->count; column++)
            if (column->type == type && column != table->label && count++ < MOST_NAMED)
                fl_append(names, sizeof names, "%s%s", names[0] ? ", " : "", column->name);
        if (count > 0)
            fl_append(summary.text, sizeof summary.text, "; %zu %s (%s%s)", count, words[type], names,
                      count > MOST_NAMED ? ", ..." : "");
    }
    if (fl_table_regresses(table))
        fl_append(summary.text, sizeof summary.text, "; the label %s is a number", table->label->name);
    else if (table->label)
        fl_append(summary.text, sizeof summary.text, "; the label %s has %zu classes", table->label->name,
                  fl_vocabulary_size(table->classes));
    return summary;
}
