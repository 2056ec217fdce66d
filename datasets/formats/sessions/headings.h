/* The names that people give to the columns of a click table. */
#ifndef FL_DATASETS_FORMATS_SESSIONS_HEADINGS_H
#define FL_DATASETS_FORMATS_SESSIONS_HEADINGS_H

#include "datasets/columns.h"
#include "datasets/text/rows.h"

enum { FL_NO_COLUMN = -1 };

/* Whether two names differ in no more than case, spaces and punctuation. */
bool fl_headings_match(const char *first, const char *second);

/* The column of the header that has this name, or FL_NO_COLUMN. An exact match comes first. */
int fl_header_find(const fl_row *header, const char *name);

/* The column whose name best suits the role, or FL_NO_COLUMN. `rival` receives one that suits it as well. */
int fl_header_recognise(const fl_row *header, fl_column_role role, int *rival);

#endif
