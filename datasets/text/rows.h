/* Reads a text file as rows of cells, with CSV's rules for quotes. */
#ifndef FL_DATASETS_TEXT_ROWS_H
#define FL_DATASETS_TEXT_ROWS_H

#include "datasets/text/lines.h"

/* As a separator, a space stands for any run of spaces and tabs, and this one for none: a line is a cell. */
enum { FL_NO_SEPARATOR = '\x1F' };

typedef struct fl_rows fl_rows;

typedef struct {
    char **cells; /* without the spaces around them */
    size_t count; /* up to the last that is not empty; 0 at the end of the file */
    size_t width; /* with the empty cells after it */
    int64_t line; /* where the row starts */
} fl_row;

/* `path` must outlive the reader. */
fl_status fl_rows_open(const char *path, char separator, fl_rows **rows, fl_error *error);
void fl_rows_close(fl_rows *rows);

/* Passes over rows with nothing in them, and lines that start with "# " or with Markdown's "```". The row is
 * valid until the next call. */
fl_status fl_rows_next(fl_rows *rows, fl_row *row, fl_error *error);

/* Calls `visit` with each row until one call fails, and puts "<path>:<line>" before that call's message. */
typedef fl_status (*fl_row_visitor)(void *context, const fl_row *row, fl_error *error);
fl_status fl_rows_each(const char *path, char separator, fl_row_visitor visit, void *context,
                       fl_error *error);

/* "" past the row's end. */
const char *fl_row_cell(const fl_row *row, size_t column);

bool fl_cell_is_integer(const char *cell);

/* Copies of a file's first rows, from which to work out what it holds. */
enum { FL_GLIMPSE_ROWS = 200, FL_TITLE_ROWS = 20 /* a header is among the first so many */ };
typedef struct {
    char separator;
    size_t count;
    fl_row rows[FL_GLIMPSE_ROWS];
} fl_glimpse;

/* Stops at a fault in the file without reporting it: the separator may be the wrong one, and if it is not,
 * reading the whole file meets the fault again. Free the glimpse whatever the result. */
fl_status fl_glimpse_read(fl_glimpse *glimpse, const char *path, char separator, fl_error *error);
void fl_glimpse_free(fl_glimpse *glimpse);

/* How many of the rows the separator cuts in two or more. */
size_t fl_glimpse_divided_rows(const fl_glimpse *glimpse);

#endif
