/* A catalogue: the list of items that all sites agree on, so that none has to show its log. */
#ifndef FL_DATASETS_CATALOGUE_H
#define FL_DATASETS_CATALOGUE_H

#include "datasets/dataset.h"

/* Reads a file with an id on each line, a table with a column of them, a lone count, or a schema.yaml. The
 * items keep the file's order, and repeats are passed over. The caller frees the shape whatever the result.
 */
fl_status fl_catalogue_read(const char *path, const fl_columns *columns, fl_data_shape *shape,
                            fl_error *error);

/* The items "0", "1" and so on. */
fl_status fl_catalogue_count(int64_t count, fl_data_shape *shape, fl_error *error);

#endif
