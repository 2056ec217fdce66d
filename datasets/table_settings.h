/* What a user says of a table, in a recipe or on a command line, and how that joins what the data shows. */
#ifndef FL_DATASETS_TABLE_SETTINGS_H
#define FL_DATASETS_TABLE_SETTINGS_H

#include "datasets/table.h"

/* The recipe's keys of these names. Each may be NULL, and all are borrowed. */
struct fl_table_settings {
    const char *label, *site;
    json_t *columns, *missing, *positive, *classes;
};

/* `columns`, in any of its forms, as a mapping of names to entries like a description's, which may lack a
 * type. The caller releases it whatever the result. */
fl_status fl_table_wishes(const fl_table_settings *settings, json_t **wishes, fl_error *error);

/* Whether `key` means this column, which is at `index`: by its name, in any case and spacing, or by its
 * number. */
bool fl_column_is_meant(const char *key, const char *name, size_t index);

/* A column's entry among the wishes, by that rule or else by the longest pattern; or NULL. */
json_t *fl_table_wish(json_t *wishes, const char *name, size_t index);

/* A number with so many whole values or fewer may be a code for categories. */
enum { FL_FEW_VALUES = 20 };

typedef enum { FL_TABLE_FOR_SCHEMA, FL_TABLE_UNSCALED, FL_TABLE_POOLED } fl_table_use;

/* `found` is a schema's description or a survey's; or NULL, and then the settings must say all. Only a
 * schema's table may lack a label. A failure leaves the recipe key that is at fault in `key`. */
fl_status fl_table_settle(const fl_table_settings *settings, const json_t *found, fl_table_use use,
                          fl_table **table, const char **key, fl_error *error);

#endif
