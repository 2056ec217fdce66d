/* Reads a table's files through, to find what columns they have and what those hold. */
#ifndef FL_DATASETS_FORMATS_CSV_SURVEY_H
#define FL_DATASETS_FORMATS_CSV_SURVEY_H

#include "datasets/formats/csv/files.h"
#include "datasets/table_settings.h"

/* Gives what fl_table_settle takes as found. A column whose type is unclear has the reason under "doubt". Of
 * the test files, only the labels count. */
fl_status fl_csv_survey(const fl_log_files *files, const fl_table_settings *settings, json_t **found,
                        fl_error *error);

#endif
