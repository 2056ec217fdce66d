#include "nn/description/settings.h"

#include <math.h>

fl_status fl_value_reject(const char *what, const char *wanted, const fl_value *value, fl_error *error) {
    char shown[64] = "nothing";
    if (value->kind == FL_VALUE_NUMBER)
        fl_format_number(shown, value->number);
    else if (value->kind == FL_VALUE_FLAG)
        fl_format(shown, sizeof shown, "%s", value->number != 0 ? "true" : "false");
    else if (value->kind == FL_VALUE_TEXT)
        fl_format(shown, sizeof shown, "\"%s\"", value->text);
    else if (value->kind == FL_VALUE_LIST)
        fl_format(shown, sizeof shown, "this list of %zu", value->count);
    else if (value->kind == FL_VALUE_MAPPING)
        fl_format(shown, sizeof shown, "a mapping");
    return FL_REJECT(error, "%s must be %s, not %s", what, wanted, shown);
}

/* A number in quotes is a number. */
static bool read_number(const fl_setting *setting, const fl_value *value, double *number) {
    *number = value->number;
    if (value->kind != FL_VALUE_NUMBER &&
        !(value->kind == FL_VALUE_TEXT && fl_parse_number(value->text, number)))
        return false;
    const bool whole = setting->form != FL_FORM_NUMBER;
    return *number >= setting->min && *number <= setting->max && (!whole || *number == floor(*number));
}

static bool read_choice(const char *choices, const fl_value *value, double *index) {
    for (size_t i = 0; value->kind == FL_VALUE_TEXT && fl_choice_at(choices, i).text[0]; i++) {
        if (fl_names_hold(fl_choice_at(choices, i).text, value->text)) {
            *index = (double)i;
            return true;
        }
    }
    return false;
}

/* One number alone is a list of one. */
static bool read_list(const fl_setting *setting, const fl_value *value, size_t most,
                      fl_setting_value *result) {
    const bool is_list = value->kind == FL_VALUE_LIST;
    result->count = is_list ? value->count : 1;
    bool valid = result->count >= 1 && result->count <= most;
    for (size_t i = 0; valid && i < result->count; i++)
        valid = read_number(setting, is_list ? &value->items[i] : value, &result->list[i]);
    result->number = result->list[0];
    return valid;
}

static bool read_value(const fl_setting *setting, const fl_value *value, fl_setting_value *result) {
    double choice = 0;
    switch (setting->form) {
    case FL_FORM_WHOLE:
    case FL_FORM_NUMBER:
        return read_number(setting, value, &result->number);
    case FL_FORM_FLAG:
        result->number = value->number;
        return value->kind == FL_VALUE_FLAG || read_choice("false | true", value, &result->number) ||
               (value->kind == FL_VALUE_NUMBER && (value->number == 0 || value->number == 1));
    case FL_FORM_CHOICE:
        return read_choice(setting->choices, value, &result->number);
    case FL_FORM_PAIR:
        if (setting->choices && read_choice(setting->choices, value, &choice)) {
            result->number = result->list[0] = result->list[1] = -choice;
            return true;
        }
        if (!read_list(setting, value, 2, result))
            return false;
        result->list[1] = result->list[result->count - 1];
        return true;
    case FL_FORM_LIST:
        return read_list(setting, value, FL_COUNT(result->list), result);
    case FL_FORM_TREE:
        result->tree = value;
        return true;
    }
    return false;
}

void fl_setting_describe(const fl_setting *setting, char *text, size_t size) {
    static const char *const forms[] = {[FL_FORM_WHOLE] = "a whole number",
                                        [FL_FORM_NUMBER] = "a number",
                                        [FL_FORM_FLAG] = "true or false",
                                        [FL_FORM_CHOICE] = "one of",
                                        [FL_FORM_PAIR] = "one or two whole numbers",
                                        [FL_FORM_LIST] = "up to three whole numbers",
                                        [FL_FORM_TREE] = "an initialiser"};
    fl_format(text, size, "%s", forms[setting->form]);
    if (setting->min != setting->max)
        fl_append(text, size, " from %.10g to %.10g", setting->min, setting->max);
    for (size_t i = 0; setting->choices && fl_choice_at(setting->choices, i).text[0]; i++)
        fl_append(text, size, "%s%s",
                  setting->form == FL_FORM_PAIR ? ", or "
                  : i                           ? ", "
                                                : " ",
                  fl_first_name(fl_choice_at(setting->choices, i).text).text);
}

fl_status fl_setting_read(fl_setting_id id, const fl_value *value, fl_setting_value *result,
                          fl_error *error) {
    const fl_setting *setting = &fl_settings[id];
    *result = (fl_setting_value){.given = true};
    if (read_value(setting, value, result))
        return FL_OK;
    char wanted[160];
    fl_setting_describe(setting, wanted, sizeof wanted);
    return fl_value_reject(fl_first_name(setting->names).text, wanted, value, error);
}
