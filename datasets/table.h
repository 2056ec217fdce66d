/* The columns of a table, and how each becomes a model's input: all that sites must agree on to encode a row
 * alike. As JSON, in a schema and in a model's card:
 *
 *   {"label": "sick", "positive": ["1", "2"], "missing": ["-9"], "site": "hospital", "columns": [
 *     {"name": "age", "type": "number", "mean": 53.5, "std": 9.4}, {"name": "id", "type": "ignore"},
 *     {"name": "sex", "type": "category", "values": ["f", "m"]},
 *     {"name": "town", "type": "hashed", "hash": 100}, ...]}
 *
 * The columns are in the order of a file that has no header. The inputs are in the order of their names. */
#ifndef FL_DATASETS_TABLE_H
#define FL_DATASETS_TABLE_H

#include "base/json.h"
#include "base/moments.h"
#include "datasets/dataset.h"

#include <stdatomic.h>

enum {
    FL_MAX_TABLE_COLUMNS = 8192,
    FL_MAX_CATEGORIES = 10000,
    FL_MAX_FEATURES = 1 << 20,
    FL_MAX_BUCKETS = 100000000
};

typedef enum {
    FL_COLUMN_NUMBER,
    FL_COLUMN_CATEGORY,
    FL_COLUMN_HASHED,
    FL_COLUMN_IGNORED,
    FL_COLUMN_TYPES
} fl_column_type;

extern const char *const fl_column_type_names[FL_COLUMN_TYPES];

typedef struct {
    const char *name;
    fl_column_type type;
    fl_vocabulary *values;  /* categories. A schema may list a number's too, for a recipe to make it one */
    fl_vocabulary *missing; /* beside the table's, or NULL */
    int64_t buckets;
    bool log;  /* x is first made sign(x) log(1 + |x|) */
    bool flag; /* a second input is 1 where the value is missing */
    bool pooled;
    fl_scale scale; /* unless it is pooled */

    size_t slot;    /* among a row's numbers, or among its codes */
    size_t pool;    /* among the pooled columns */
    int64_t input;  /* its first feature, or its place among the ids */
    int64_t offset; /* of its buckets among all the items */
} fl_table_column;

/* It never changes, and counted references share it. */
struct fl_table {
    atomic_size_t references;
    json_t *description;
    fl_vocabulary *names;
    fl_table_column *columns;
    size_t count;
    const fl_table_column *label, *site; /* each may be NULL */
    fl_vocabulary *missing, *positive;   /* likewise */
    fl_vocabulary *classes;              /* their names; for a regression, only the label's */
    bool nameless;                       /* its columns are called 1, 2, 3 and so on */
    bool needs_header;                   /* nobody has said in what order its columns come */
    size_t numbers, codes, pooled;       /* columns; the label may be among the numbers and the pooled */
    int64_t features, id_columns, items;
};

/* Checks a description, which may come from any file. */
fl_status fl_table_new(const json_t *description, fl_table **table, fl_error *error);

/* Both accept NULL. */
fl_table *fl_table_retain(fl_table *table);
void fl_table_release(fl_table *table);

static inline bool fl_table_regresses(const fl_table *table) {
    return table->label && table->label->type == FL_COLUMN_NUMBER;
}

/* `pooled` has the scale of each pooled column. While it is NULL, they are unscaled. */
static inline fl_scale fl_column_scale(const fl_table_column *column, const fl_scale *pooled) {
    return column->pooled && pooled ? pooled[column->pool] : column->scale;
}

/* Finds a category, and failing that one that differs only in case, or as yes does from true. -1 if there is
 * none. */
int32_t fl_category_find(const fl_vocabulary *values, const char *value);

/* A value in a recipe or a schema, spelled as a cell would be. NULL if it is not a plain value. */
const char *fl_category_spell(const json_t *value, char room[32]);

/* The like of "4 columns; 2 numeric (age, size); 1 ignored (id); the label sick has 2 classes". */
typedef struct {
    char text[2048];
} fl_table_summary;
fl_table_summary fl_table_summarise(const fl_table *table);

#endif
