#include "datasets/columns.h"

#include <string.h>

const char *const fl_column_role_names[FL_COLUMN_ROLES] = {"session", "item", "time"};

static fl_status start(fl_columns *columns, const char *layout, fl_error *error) {
    *columns = (fl_columns){.lines = layout && strcmp(layout, "lines") == 0};
    if (layout && !columns->lines && strcmp(layout, "auto") != 0)
        return FL_REJECT(error, "the layout must be auto or lines, not '%s'", layout);
    return FL_OK;
}

static fl_status name_column(fl_columns *columns, const char *role, const char *name, fl_error *error) {
    if (columns->lines)
        return FL_REJECT(error, "with the layout lines there are no columns to name; give one or the other");
    for (size_t i = 0; i < FL_COLUMN_ROLES; i++) {
        if (strcmp(role, fl_column_role_names[i]) != 0)
            continue;
        if (!name[0] || !fl_format(columns->names[i], sizeof columns->names[i], "%s", name))
            return FL_REJECT(error, "the %s column needs a number, or a name of up to %zu bytes", role,
                             sizeof columns->names[i] - 1);
        return FL_OK;
    }
    return FL_REJECT(error, "there is no '%s' column to name; there are session, item and time", role);
}

fl_status fl_columns_parse(fl_columns *columns, const char *layout, const char *text, fl_error *error) {
    FL_TRY(start(columns, layout, error));
    for (const char *at = text; at && *(at += strspn(at, ", "));) {
        char entry[256];
        size_t length = strcspn(at, ",");
        fl_format(entry, sizeof entry, "%.*s", (int)FL_MIN(length, sizeof entry), at);
        char *equals = strchr(entry, '=');
        if (!equals)
            return FL_REJECT(error, "--columns needs the like of session=1,item=3,time=2, not '%s'", text);
        *equals = '\0';
        FL_TRY(name_column(columns, entry, equals + 1, error));
        at += length;
    }
    return FL_OK;
}

fl_status fl_columns_from_json(fl_columns *columns, const char *layout, json_t *mapping, fl_error *error) {
    FL_TRY(start(columns, layout, error));
    if (json_is_array(mapping))
        return FL_REJECT(error, "a click log's columns must be a mapping, such as {session: 1, item: 3}");
    const char *role = NULL;
    json_t *value = NULL;
    json_object_foreach(mapping, role, value) {
        char number[32] = "";
        if (json_is_integer(value))
            fl_format(number, sizeof number, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
        FL_TRY(name_column(columns, role, json_is_string(value) ? json_string_value(value) : number, error));
    }
    return FL_OK;
}
