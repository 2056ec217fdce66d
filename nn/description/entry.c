#include "nn/description/entry.h"

#include <string.h>

static const fl_setting_use tensor_settings[] = {{FL_SET_INIT, FL_OPTIONAL}, {FL_SET_BIAS_INIT, FL_OPTIONAL},
                                                 {FL_SET_L2, "0"},           {FL_SET_BIAS_L2, "0"},
                                                 {FL_SET_L1, "0"},           {FL_SET_BIAS_L1, "0"}};

const fl_setting_use *fl_entry_type_setting(const fl_entry_type *type, size_t index) {
    size_t own = 0;
    while (own < FL_MAX_TYPE_SETTINGS && type->settings[own].initial)
        own++;
    if (index < own)
        return &type->settings[index];
    return type->learns && index - own < FL_COUNT(tensor_settings) ? &tensor_settings[index - own] : NULL;
}

static const fl_entry_type *match_type(const fl_entry_table *table, const char *word) {
    for (size_t i = 0; i < table->count; i++)
        if (fl_names_hold(table->types[i].names, word))
            return &table->types[i];
    return NULL;
}

static fl_status find_type(const fl_entry_table *table, const char *word, fl_entry *entry, fl_error *error) {
    entry->type = match_type(table, word);
    if (entry->type)
        return FL_OK;
    fl_guess guess = fl_guess_for(word);
    for (size_t i = 0; i < table->count; i++)
        fl_guess_offer(&guess, table->types[i].names);
    return fl_guess_reject(&guess, table->what, error);
}

static bool is_link(const fl_entry_table *table, const char *key) {
    return table->linked && fl_names_hold("name, inputs, input, from", key);
}

static fl_status read_link(const fl_value *item, fl_entry *entry, fl_error *error) {
    const bool is_name = fl_names_hold("name", item->key);
    const fl_value **link = is_name ? &entry->name : &entry->inputs;
    if (*link)
        return FL_REJECT(error, "%s is given twice", is_name ? "name" : "inputs");
    *link = item;
    return FL_OK;
}

static fl_status read_setting(const fl_entry_table *table, const fl_value *item, fl_entry *entry,
                              fl_error *error) {
    fl_guess guess = fl_guess_for(item->key);
    const fl_setting_use *use = NULL;
    for (size_t i = 0; (use = fl_entry_type_setting(entry->type, i)); i++)
        if (fl_names_hold(fl_settings[use->id].names, item->key))
            break;
    if (use && entry->settings[use->id].given)
        return FL_REJECT(error, "%s is given twice", fl_first_name(fl_settings[use->id].names).text);
    if (use)
        return fl_setting_read(use->id, item, &entry->settings[use->id], error);
    if (table->linked && fl_names_hold("inplace, batch_first", item->key))
        return FL_OK;
    if (table->linked && fl_names_hold("input_shape", item->key))
        return FL_REJECT(error, "the input's shape comes from the data; leave %s out", item->key);
    for (size_t i = 0; (use = fl_entry_type_setting(entry->type, i)); i++)
        fl_guess_offer(&guess, fl_settings[use->id].names);
    if (table->linked) {
        fl_guess_offer(&guess, "name");
        fl_guess_offer(&guess, "inputs");
    }
    return fl_guess_reject(&guess, "setting", error);
}

/* Reads all items but `skipped`: the links first, so that a message about a setting can name the layer. */
static fl_status read_items(const fl_entry_table *table, const fl_value *mapping, const fl_value *skipped,
                            fl_entry *entry, fl_error *error) {
    for (int links = 1; links >= 0; links--) {
        for (size_t i = 0; i < mapping->count; i++) {
            const fl_value *item = &mapping->items[i];
            if (item != skipped && item->kind != FL_VALUE_NULL && is_link(table, item->key) == links)
                FL_TRY(links ? read_link(item, entry, error) : read_setting(table, item, entry, error));
        }
    }
    return FL_OK;
}

/* The item whose key is a type. Beside another type, or with a name for its value, `input` says what a layer
 * reads. */
static const fl_value *find_keyed_type(const fl_entry_table *table, const fl_value *mapping) {
    const fl_value *found = NULL;
    for (size_t i = 0; i < mapping->count; i++) {
        const fl_value *item = &mapping->items[i];
        const bool may_link = mapping->count > 1 && is_link(table, item->key);
        if (!may_link && match_type(table, item->key))
            return item;
        const fl_value *first = item->kind == FL_VALUE_LIST && item->count > 0 ? item->items : item;
        if (mapping->count == 1 || (match_type(table, item->key) && first->kind != FL_VALUE_TEXT))
            found = item;
    }
    return found;
}

static fl_status read_mapping(const fl_entry_table *table, const fl_value *mapping, fl_entry *entry,
                              fl_error *error) {
    for (size_t i = 0; i < mapping->count; i++) {
        const fl_value *item = &mapping->items[i];
        if (!fl_names_hold("type", item->key))
            continue;
        if (item->kind != FL_VALUE_TEXT)
            return fl_value_reject("type", "a word", item, error);
        FL_TRY(find_type(table, item->text, entry, error));
        return read_items(table, mapping, item, entry, error);
    }
    const fl_value *keyed = find_keyed_type(table, mapping);
    if (!keyed)
        return FL_REJECT(error, "it has no `type: ...`");
    FL_TRY(find_type(table, keyed->key, entry, error));
    const fl_setting_use *first = entry->type->settings;
    if (keyed->kind == FL_VALUE_MAPPING)
        FL_TRY(read_items(table, keyed, NULL, entry, error));
    else if (keyed->kind != FL_VALUE_NULL && entry->type->joins)
        entry->inputs = keyed;
    else if (keyed->kind != FL_VALUE_NULL && !first->initial)
        return FL_REJECT(error, "it takes no value");
    else if (keyed->kind != FL_VALUE_NULL)
        FL_TRY(fl_setting_read(first->id, keyed, &entry->settings[first->id], error));
    return read_items(table, mapping, keyed, entry, error);
}

static fl_status complete(fl_entry *entry, fl_error *error) {
    const fl_setting_use *use = NULL;
    for (size_t i = 0; (use = fl_entry_type_setting(entry->type, i)); i++) {
        fl_setting_value *value = &entry->settings[use->id];
        if (value->given || !use->initial[0])
            continue;
        if (strcmp(use->initial, FL_REQUIRED) == 0)
            return FL_REJECT(error, "%s is missing", fl_first_name(fl_settings[use->id].names).text);
        FL_TRY(fl_setting_read(use->id, &(fl_value)FL_TEXT(NULL, use->initial), value, error));
        value->given = false;
    }
    return FL_OK;
}

fl_status fl_entry_read(const fl_entry_table *table, const fl_value *value, fl_entry *entry,
                        fl_error *error) {
    *entry = (fl_entry){0};
    if (value->kind == FL_VALUE_TEXT)
        FL_TRY(find_type(table, value->text, entry, error));
    else if (value->kind == FL_VALUE_MAPPING)
        FL_TRY(read_mapping(table, value, entry, error));
    else
        return fl_value_reject("it", "a type, or a mapping with `type`", value, error);
    return complete(entry, error);
}
