/* schema.yaml, which `fl_data split` writes beside the shards: all that fl_jobgen must know of the data. */
#ifndef FL_DATASETS_SCHEMA_H
#define FL_DATASETS_SCHEMA_H

#include "base/json.h"
#include "datasets/partition.h"

#define FL_SCHEMA_FILE "schema.yaml"

typedef struct {
    char format[16];
    fl_data_shape shape; /* the caller frees it after a read that succeeded */
    int64_t nodes;       /* 0 if the data is not split */
    bool generated;      /* fl_data split wrote the shards, and so may replace them */
    bool unfinished;     /* it was stopped while replacing them, so old and new ones may be mixed */
} fl_schema;

/* `path` is the file. Refuses the schema of an unfinished split. */
fl_status fl_schema_read(const char *path, fl_schema *schema, fl_error *error);

/* These accept an unfinished one too. `name` is for the message. */
fl_status fl_schema_read_any(const char *path, fl_schema *schema, fl_error *error);
fl_status fl_schema_parse(const char *text, size_t size, const char *name, fl_schema *schema,
                          fl_error *error);

/* The document to write. `partition` is recorded for people to read, and may be NULL. NULL if out of memory.
 */
json_t *fl_schema_to_json(const fl_schema *schema, const fl_partition_settings *partition);

#endif
