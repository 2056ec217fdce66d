/* Reads the files of one split into a dataset. */
#ifndef FL_DATASETS_FORMATS_CSV_RECORDS_H
#define FL_DATASETS_FORMATS_CSV_RECORDS_H

#include "datasets/table_rows.h"

/* `paths` are back to back with their terminators. The caller frees the dataset whatever the result. */
fl_status fl_csv_read_split(const fl_text *paths, fl_table *table, const fl_data_source *source,
                            fl_dataset **dataset, fl_error *error);

/* Appends a cell as a clean file has it, in quotes if need be. */
void fl_csv_add_cell(fl_text *text, const char *cell, bool first);

#endif
