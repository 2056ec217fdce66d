/* The files of a table. Folders name their splits as those of click logs do. */
#ifndef FL_DATASETS_FORMATS_CSV_FILES_H
#define FL_DATASETS_FORMATS_CSV_FILES_H

#include "datasets/formats/sessions/files.h"
#include "datasets/vocabulary.h"

#define FL_CSV_FILES "tables (.csv, .tsv, .data or .txt), gzipped or not"

/* Adds those of a path, and refuses one that has none. With `for_test`, it adds only the test split; or if
 * there is none, the rest in its place. */
fl_status fl_csv_files_add(const char *path, bool for_test, fl_log_files *files, fl_error *error);

bool fl_is_csv_name(const char *name);

/* The site that a file stands for: "north" for north_train.csv.gz and for north/test.csv. */
void fl_csv_site_name(const char *path, char name[FL_MAX_ID_BYTES + 1]);

#endif
