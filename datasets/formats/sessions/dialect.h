/* Works out how a click log is written, from its first rows and from what the user has said. */
#ifndef FL_DATASETS_FORMATS_SESSIONS_DIALECT_H
#define FL_DATASETS_FORMATS_SESSIONS_DIALECT_H

#include "datasets/formats/sessions/headings.h"
#include "datasets/text/times.h"

/* As a file's first line, it settles that each line is a session, with spaces between the items. */
#define FL_LINES_MARK "# one session a line"

enum { FL_MAX_COLUMNS = 1024 };

typedef struct {
    char separator;
    bool table;          /* a click in each row; otherwise a session in each line, and the rest is unset */
    int64_t header_line; /* without a header, that of the last title above the rows; or 0 */
    size_t width;
    int columns[FL_COLUMN_ROLES];        /* from 0. Only the time may be FL_NO_COLUMN */
    int date_column;                     /* where the time column has only the time of day; or FL_NO_COLUMN */
    bool epoch_times;                    /* so a small number among them has lost digits */
    char headings[FL_COLUMN_ROLES][128]; /* "" without a header */
} fl_dialect;

/* Refuses a file that could be read in more than one way, and says how to settle it. */
fl_status fl_dialect_find(const char *path, const fl_columns *given, fl_dialect *dialect, fl_error *error);

/* Appends the like of "session in column 1, item in column 3, time in column 2". */
void fl_dialect_describe(const fl_dialect *dialect, fl_text *text);

/* The time of a row of the table, or 0 if the table has no times. */
fl_status fl_dialect_read_time(const fl_dialect *dialect, const fl_row *row, int64_t *time, fl_error *error);

/* The start of a table. */
typedef struct {
    const char *path;
    const fl_row *header; /* or NULL */
    const fl_row *rows;   /* those below it */
    size_t count;
} fl_table_start;

/* The form of time that more than half of the rows have in this column. */
fl_time_form fl_column_time_form(const fl_table_start *table, size_t column);

/* Completes a dialect whose separator, header line and width are known. */
fl_status fl_dialect_assign_roles(const fl_table_start *table, const fl_columns *given, fl_dialect *dialect,
                                  fl_error *error);

/* Whether the file starts with FL_LINES_MARK, and so is no table, whatever its ids look like. */
bool fl_dialect_is_marked(const char *path);

#endif
