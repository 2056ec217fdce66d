/* Works out from its first rows how a table's file is written: the separator, any titles, and the header. */
#ifndef FL_DATASETS_FORMATS_CSV_LAYOUT_H
#define FL_DATASETS_FORMATS_CSV_LAYOUT_H

#include "datasets/table.h"

/* What is known beforehand. Each may be NULL. */
typedef struct {
    const fl_vocabulary *names; /* of some columns */
    const fl_vocabulary *missing;
} fl_csv_hints;

typedef struct {
    char separator;
    int64_t last_title;    /* the line of the header or the last title; or 0 */
    fl_vocabulary *header; /* a name for each column; NULL if the file has none */
    size_t columns;        /* 0 if the file holds nothing */
    size_t width;          /* without a header: with the cells that are empty at the end of every row */
    bool even;             /* nearly all rows end in the same column, or have gaps, as lists do not */
    bool fractions;        /* some cell is a number that is not whole */
} fl_csv_layout;

/* The header's name for a column that has none, with its number. */
#define FL_UNNAMED_COLUMN "unnamed "

/* The caller releases `header` whatever the result. */
fl_status fl_csv_layout_find(const char *path, fl_csv_hints hints, fl_csv_layout *layout, fl_error *error);

/* Gives each column of the table its place in the file's rows, or -1 if the file lacks it. Only an ignored
 * one may be lacking, or the label if `unlabelled`. Without a header, `columns` becomes the number that are
 * read. */
fl_status fl_csv_layout_match(fl_csv_layout *layout, const char *path, const fl_table *table, bool unlabelled,
                              int32_t *places, fl_error *error);

#endif
