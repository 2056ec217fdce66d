/* schema.yaml, which `fl_data split` writes beside the shards: all that fl_jobgen must know of the data. */
#ifndef FL_DATASETS_SCHEMA_H
#define FL_DATASETS_SCHEMA_H

#include "datasets/dataset.h"

typedef struct {
    char format[16];
    fl_data_shape shape;
    int64_t nodes; /* 0 if the data is not split */
} fl_schema;

fl_status fl_schema_read(const char *path, fl_schema *schema, fl_error *error);

#endif
