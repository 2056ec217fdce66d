/* One entry of a description: a type from a table, with settings that have been checked and completed. */
#ifndef FL_NN_DESCRIPTION_ENTRY_H
#define FL_NN_DESCRIPTION_ENTRY_H

#include "nn/description/settings.h"

enum { FL_MAX_TYPE_SETTINGS = 12 };

typedef struct fl_builder fl_builder;
typedef struct fl_entry fl_entry;

/* A setting that a type takes, and its default as it would be typed; or one of these. */
typedef struct {
    fl_setting_id id;
    const char *initial;
} fl_setting_use;

#define FL_REQUIRED "required"
#define FL_OPTIONAL "" /* the type's help says what happens without it */

typedef struct {
    const char *names; /* its own, then the synonyms, separated by ", " */
    const char *stem;  /* of default names, unless that is its own name */
    const char *help;
    fl_setting_use settings[FL_MAX_TYPE_SETTINGS]; /* `type: value` sets the first. Unused ones are zero */
    bool learns;                                   /* it takes initialisers and penalties too */
    bool joins;                                    /* it reads two layers or more */
    int variant;                                   /* for `add` */
    fl_status (*add)(fl_builder *builder, const fl_entry *entry, fl_error *error);
} fl_entry_type;

/* Its own settings, and then those for tensors; NULL after the last. */
const fl_setting_use *fl_entry_type_setting(const fl_entry_type *type, size_t index);

typedef struct {
    const char *what; /* "layer type" */
    const fl_entry_type *types;
    size_t count;
    bool linked; /* its entries may have a name and inputs */
} fl_entry_table;

/* It borrows from the value that it was read from. */
struct fl_entry {
    const fl_entry_type *type;
    const fl_value *name, *inputs; /* NULL if not given */
    fl_setting_value settings[FL_SETTING_COUNT];
};

/* After a failure, the entry's type and name are set if they could be read. */
fl_status fl_entry_read(const fl_entry_table *table, const fl_value *value, fl_entry *entry, fl_error *error);

static inline bool fl_entry_has(const fl_entry *entry, fl_setting_id id) {
    return entry->settings[id].given;
}

static inline double fl_entry_number(const fl_entry *entry, fl_setting_id id) {
    return entry->settings[id].number;
}

/* Also a flag, the index of a choice, or the first of a pair. */
static inline int64_t fl_entry_whole(const fl_entry *entry, fl_setting_id id) {
    return (int64_t)entry->settings[id].number;
}

#endif
