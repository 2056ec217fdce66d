#include "job/recipe_keys.h"

#include "base/yaml.h"

#include <math.h>
#include <string.h>

const fl_key *fl_key_find(const char *name) {
    for (size_t i = 0; i < fl_key_count; i++)
        if (strcmp(fl_keys[i].name, name) == 0)
            return &fl_keys[i];
    return NULL;
}

json_t *fl_key_default(const fl_key *key) {
    if (key->initial[0] == '[' || key->initial[0] == '{')
        return json_loads(key->initial, 0, NULL);
    double number = 0;
    if (key->type == FL_KEY_NUMBER && fl_parse_number(key->initial, &number))
        return json_real(number);
    return fl_yaml_plain_scalar(key->initial);
}

bool fl_key_is_default(const fl_key *key, const json_t *value) {
    json_t *initial = fl_key_default(key);
    bool numbers = json_is_number(initial) && json_is_number(value);
    bool same = numbers ? json_number_value(initial) == json_number_value(value) : json_equal(initial, value);
    json_decref(initial);
    return same;
}

bool fl_choices_hold(const char *choices, const char *word) {
    for (const char *at = choices; *at; at += strspn(at, ", ")) {
        size_t length = strcspn(at, ",");
        if (strlen(word) == length && strncmp(at, word, length) == 0)
            return true;
        at += length;
    }
    return false;
}

static fl_status reject_as(const char *wanted, const json_t *given, fl_error *error) {
    fl_text text = {0};
    fl_json_format(&text, given);
    char shown[64];
    bool whole = fl_format(shown, sizeof shown, "%s", text.failed ? "that" : text.data);
    fl_text_free(&text);
    return FL_REJECT(error, "must be %s, not %s%s", wanted, shown, whole ? "" : "...");
}

static fl_status convert_number(const fl_key *key, json_t *given, json_t **value, fl_error *error) {
    bool whole = key->type == FL_KEY_INTEGER;
    double number = json_number_value(given);
    bool numeric = json_is_number(given) ||
                   (json_is_string(given) && fl_parse_number(json_string_value(given), &number));
    if (!numeric || number < key->min || number > key->max || (whole && number != floor(number))) {
        char wanted[96];
        fl_format(wanted, sizeof wanted, "a %snumber from %.10g to %.10g", whole ? "whole " : "", key->min,
                  key->max);
        return reject_as(wanted, given, error);
    }
    *value = !whole                   ? json_real(number)
             : json_is_integer(given) ? json_incref(given)
                                      : json_integer((json_int_t)number);
    return FL_OK;
}

static fl_status convert_text(const fl_key *key, json_t *given, json_t **value, fl_error *error) {
    if (key->choices && !(json_is_string(given) && fl_choices_hold(key->choices, json_string_value(given)))) {
        char wanted[160];
        fl_format(wanted, sizeof wanted, "one of %s", key->choices);
        return reject_as(wanted, given, error);
    }
    if (json_is_integer(given))
        *value = json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(given));
    else if (json_string_length(given) > 0)
        *value = json_incref(given);
    else
        return reject_as(json_is_string(given) ? "some text" : "text (put it in quotes)", given, error);
    return FL_OK;
}

static fl_status convert(const fl_key *key, json_t *given, json_t **value, fl_error *error) {
    fl_address address;
    switch (key->type) {
    case FL_KEY_INTEGER:
    case FL_KEY_NUMBER:
        return convert_number(key, given, value, error);
    case FL_KEY_TEXT:
        return convert_text(key, given, value, error);
    case FL_KEY_FLAG:
        if (!json_is_boolean(given))
            return reject_as("true or false", given, error);
        break;
    case FL_KEY_ADDRESS:
        if (!json_is_string(given) || fl_address_parse(json_string_value(given), &address, error) != FL_OK)
            return reject_as("HOST:PORT", given, error);
        break;
    case FL_KEY_SERVICE:
        if (json_is_false(given) || (json_is_string(given) && strcmp(json_string_value(given), "off") == 0)) {
            *value = json_string("off");
            return FL_OK;
        }
        if (!json_is_string(given) || fl_address_parse(json_string_value(given), &address, error) != FL_OK)
            return reject_as("HOST:PORT or off", given, error);
        break;
    case FL_KEY_MAPPING:
        if (!json_is_object(given) && !(key->or_list && json_is_array(given)))
            return reject_as(key->or_list ? "a mapping or a list" : "a mapping", given, error);
        break;
    case FL_KEY_TREE:
        break;
    }
    *value = json_incref(given);
    return FL_OK;
}

fl_status fl_key_convert(const fl_key *key, json_t *given, json_t **value, fl_error *error) {
    *value = NULL;
    fl_status status = json_is_null(given) ? FL_OK : convert(key, given, value, error);
    if (json_is_null(given))
        *value = fl_key_default(key);
    else if (status == FL_OK && *value && key->check)
        status = key->check(*value, error);
    if (status == FL_OK)
        return *value ? FL_OK : FL_NO_MEMORY(error);
    json_decref(*value);
    *value = NULL;
    return FL_REJECT(error, "%s %s", key->name, error->message);
}

void fl_key_store(const fl_key *key, json_t *value, fl_recipe *recipe) {
    void *field = (char *)recipe + key->offset;
    fl_error unused; /* the value was checked when it was converted */
    switch (key->type) {
    case FL_KEY_INTEGER:
        *(int64_t *)field = json_integer_value(value);
        break;
    case FL_KEY_NUMBER:
        *(double *)field = json_number_value(value);
        break;
    case FL_KEY_FLAG:
        *(bool *)field = json_is_true(value);
        break;
    case FL_KEY_TEXT:
        *(const char **)field = json_string_value(value);
        break;
    case FL_KEY_ADDRESS:
    case FL_KEY_SERVICE:
        if (fl_address_parse(json_string_value(value), field, &unused) != FL_OK)
            *(fl_address *)field = (fl_address){0};
        break;
    case FL_KEY_MAPPING:
    case FL_KEY_TREE:
        *(json_t **)field = json_is_null(value) ? NULL : value;
        break;
    }
}

void fl_keys_document(fl_text *text) {
    fl_text_printf(text, "| Key | Default | Meaning |\n|---|---|---|\n");
    for (const fl_key *key = fl_keys; key < fl_keys + fl_key_count; key++) {
        fl_text_printf(text, "| `%s`%s | `%s` | %s", key->name, key->operational ? " *" : "", key->initial,
                       key->help);
        if (key->choices)
            fl_text_printf(text, ". One of: %s", key->choices);
        if (key->selector)
            fl_text_printf(text, ". For: %s", key->for_choices);
        fl_text_printf(text, " |\n");
    }
}
