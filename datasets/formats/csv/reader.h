/* Reads one file of a table, row by row. */
#ifndef FL_DATASETS_FORMATS_CSV_READER_H
#define FL_DATASETS_FORMATS_CSV_READER_H

#include "datasets/formats/csv/layout.h"
#include "datasets/text/rows.h"

typedef struct {
    const char *path;
    const fl_table *table;
    fl_csv_layout layout;
    int32_t *places; /* of each of the table's columns, as fl_csv_layout_match gives them */
    fl_rows *rows;
    fl_row row;   /* the current one; its count is 0 at the end */
    char *marks;  /* for each place, the decimal marks that its cells show: POINT and COMMA in reader.c */
    bool scanned; /* the whole file, for those */
    int64_t total_line; /* of the current row, if it is the first that starts as a row of totals does */
    bool has_totals;
    fl_text room;
    char spelling[32];
} fl_csv_reader;

/* The path and the table are borrowed. Close the reader whatever the result. */
fl_status fl_csv_open(fl_csv_reader *reader, const char *path, const fl_table *table, bool unlabelled,
                      fl_error *error);
void fl_csv_close(fl_csv_reader *reader);

/* Passes over titles and repeated headers, and refuses a row of the wrong width, or a last row of totals. */
fl_status fl_csv_next(fl_csv_reader *reader, fl_error *error);

/* Valid until the next cell is read. */
typedef struct {
    const char *text; /* UTF-8 */
    bool missing, numeric;
    double value;
} fl_csv_cell;

/* The current row's cell in a column of the table. A number is refused if nothing shows whether the point or
 * comma in it is the decimal mark. */
fl_status fl_csv_read(fl_csv_reader *reader, const fl_table_column *column, fl_csv_cell *cell,
                      fl_error *error);

/* The cell as a category. */
const char *fl_csv_spell(fl_csv_reader *reader, const fl_csv_cell *cell);

/* Sets the like of "a.csv:7: column 'age' has 'old', <problem>", and gives FL_INVALID. */
fl_status fl_csv_refuse(const fl_csv_reader *reader, const fl_table_column *column, const char *text,
                        const char *problem, fl_error *error);

#endif
