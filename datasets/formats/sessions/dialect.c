/* Tells a table from a session a line, and finds the separator and the header. roles.c does the rest. */
#include "datasets/formats/sessions/dialect.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A comma comes late because it may be a decimal mark, and a space last because text holds them. */
static const char separators[] = {'\t', ';', '|', ',', ' '};
enum { SEPARATORS = sizeof separators, SPACES = SEPARATORS - 1, FEWEST_FOR_RUNS = 6 };

static bool names_a_heading(const fl_columns *given, size_t role) {
    const char *name = given->names[role];
    return name[0] && !fl_cell_is_integer(name) && !(role == FL_TIME_COLUMN && strcmp(name, "none") == 0);
}

static bool heads_role(const fl_row *row, const fl_columns *given, fl_column_role role) {
    int rival = 0;
    return (names_a_heading(given, role) && fl_header_find(row, given->names[role]) != FL_NO_COLUMN) ||
           fl_header_recognise(row, role, &rival) != FL_NO_COLUMN;
}

/* The first row to name both the session and the item, or `count` if there is none. */
static size_t find_named_header(const fl_glimpse *glimpse, const fl_columns *given) {
    for (size_t i = 0; i < FL_MIN(glimpse->count, FL_TITLE_ROWS); i++) {
        const fl_row *row = &glimpse->rows[i];
        bool fits_next = i + 1 == glimpse->count || row[1].width == row->width;
        /* Among words between spaces, two such names may only be items that are called so. */
        if (row->count >= 2 && row->count <= FL_MAX_COLUMNS && (glimpse->separator != ' ' || fits_next) &&
            heads_role(row, given, FL_SESSION_COLUMN) && heads_role(row, given, FL_ITEM_COLUMN))
            return i;
    }
    return glimpse->count;
}

/* The commonest width, and how many rows have it. */
static size_t usual_width(const fl_glimpse *glimpse, size_t *rows) {
    size_t width = *rows = 0;
    for (size_t i = 0; i < glimpse->count; i++) {
        size_t alike = 0;
        for (size_t j = i; j < glimpse->count; j++)
            alike += glimpse->rows[j].width == glimpse->rows[i].width;
        if (alike > *rows) {
            *rows = alike;
            width = glimpse->rows[i].width;
        }
    }
    return width;
}

static bool has_figures(const fl_row *row) {
    int64_t time = 0;
    for (size_t i = 0; i < row->count; i++)
        if (fl_time_parse(row->cells[i], &time) != FL_TIME_NONE)
            return true;
    return false;
}

/* Where the names say too little, a header is a full row of words above rows with figures. */
static fl_table_start find_start(const char *path, const fl_glimpse *glimpse, const fl_columns *given,
                                 size_t width) {
    size_t first = 0;
    while (first < FL_MIN(glimpse->count, FL_TITLE_ROWS) && glimpse->rows[first].count < width - 1)
        first++;
    const fl_row *row = &glimpse->rows[first];
    bool header = first < glimpse->count && !has_figures(row) &&
                  ((first + 1 < glimpse->count && has_figures(row + 1)) ||
                   heads_role(row, given, FL_SESSION_COLUMN) || heads_role(row, given, FL_ITEM_COLUMN));
    return header ? (fl_table_start){path, row, row + 1, glimpse->count - first - 1}
                  : (fl_table_start){path, NULL, glimpse->rows, glimpse->count};
}

/* Item ids may look like epoch times too, but then they do so in every column. */
static bool has_time_column(const fl_table_start *table, size_t width) {
    size_t dates = 0;
    size_t epochs = 0;
    for (size_t column = 0; column < width; column++) {
        fl_time_form form = fl_column_time_form(table, column);
        dates += form >= FL_TIME_DATE;
        epochs += form == FL_TIME_EPOCH;
    }
    return width >= 3 && ((dates > 0 && dates < width) || (epochs > 0 && epochs < width));
}

/* Whether one column, and no other, mostly repeats the row above and yet changes, as session ids do. */
static bool has_runs(const fl_table_start *table, size_t width) {
    size_t columns = 0;
    for (size_t column = 0; column < width && table->count >= FEWEST_FOR_RUNS; column++) {
        size_t repeats = 0;
        for (const fl_row *row = table->rows + 1; row < table->rows + table->count; row++)
            repeats += strcmp(fl_row_cell(row, column), fl_row_cell(row - 1, column)) == 0;
        columns += 5 * repeats >= 2 * table->count && repeats + 1 < table->count;
    }
    return columns == 1;
}

static bool names_any(const fl_columns *given) {
    return given->names[FL_SESSION_COLUMN][0] || given->names[FL_ITEM_COLUMN][0] ||
           given->names[FL_TIME_COLUMN][0];
}

/* With `sure`, only a column of times will do. Otherwise so will rows of one width, though with spaces
 * between the cells those need some other sign of a table, since sessions may all be of one length. */
static bool is_table(const char *path, const fl_glimpse *glimpse, const fl_columns *given, bool sure,
                     fl_table_start *table, size_t *width) {
    size_t alike = 0;
    *width = usual_width(glimpse, &alike);
    if (*width < 2 || *width > FL_MAX_COLUMNS || 2 * alike < glimpse->count)
        return false;
    *table = find_start(path, glimpse, given, *width);
    if (sure)
        return has_time_column(table, *width);
    if (names_any(given))
        return true;
    size_t full = 0; /* a spreadsheet pads short sessions with empty cells */
    for (size_t i = 0; i < table->count; i++)
        full += table->rows[i].width == *width && table->rows[i].count == *width;
    return 10 * full >= 9 * table->count &&
           (glimpse->separator != ' ' || (table->header && table->count > 0) || has_runs(table, *width));
}

static bool holds_only_numbers(const fl_glimpse *glimpse) {
    for (const fl_row *row = glimpse->rows; row < glimpse->rows + glimpse->count; row++)
        for (size_t i = 0; i < row->count; i++)
            if (!fl_cell_is_integer(row->cells[i]))
                return false;
    return true;
}

/* The one that divides the most lines. A space loses a tie, as in "a, b" or "red hat<tab>blue hat". */
static char choose_item_separator(const fl_glimpse *glimpses) {
    const fl_glimpse *best = &glimpses[SPACES];
    if (holds_only_numbers(best))
        return ' ';
    for (size_t i = SPACES; i-- > 0;)
        if (fl_glimpse_divided_rows(&glimpses[i]) >= FL_MAX(fl_glimpse_divided_rows(best), 1))
            best = &glimpses[i];
    return best->separator;
}

static fl_status take_table(const fl_table_start *table, char separator, size_t width,
                            const fl_columns *given, fl_dialect *dialect, fl_error *error) {
    if (table->header && table->header->width < width && table->count > 0 && table->rows->count == width)
        return FL_REJECT(error,
                         "%s:%" PRId64
                         ": the header has %zu names, but the rows have %zu cells; name every column "
                         "(in R, write the table with row.names = FALSE)",
                         table->path, table->header->line, table->header->width, width);
    *dialect = (fl_dialect){.separator = separator,
                            .table = true,
                            .header_line = table->header ? table->header->line : 0,
                            .width = width};
    for (size_t i = 0; !table->header && i < FL_MIN(table->count, FL_TITLE_ROWS); i++) {
        if (table->rows[i].count > 1 || has_figures(&table->rows[i]) || width < 3)
            break;
        dialect->header_line = table->rows[i].line;
    }
    return fl_dialect_assign_roles(table, given, dialect, error);
}

static fl_status choose(const char *path, const fl_columns *given, fl_glimpse *glimpses, fl_dialect *dialect,
                        fl_error *error) {
    for (size_t i = 0; i < SEPARATORS; i++) {
        fl_glimpse *glimpse = &glimpses[i];
        FL_TRY(fl_glimpse_read(glimpse, path, separators[i], error));
        size_t at = given->lines ? glimpse->count : find_named_header(glimpse, given);
        if (at < glimpse->count) {
            const fl_row *header = &glimpse->rows[at];
            return take_table(&(fl_table_start){path, header, header + 1, glimpse->count - at - 1},
                              separators[i], FL_MIN(header->width, FL_MAX_COLUMNS), given, dialect, error);
        }
    }
    dialect->separator = choose_item_separator(glimpses);
    for (int sure = 1; sure >= 0 && !given->lines; sure--) {
        for (size_t i = 0; i < SEPARATORS; i++) {
            fl_table_start table;
            size_t width = 0;
            if (is_table(path, &glimpses[i], given, sure, &table, &width))
                return take_table(&table, separators[i], width, given, dialect, error);
        }
    }
    if (names_any(given) && glimpses[SPACES].count > 0)
        return FL_REJECT(error,
                         "%s is not a table, as its rows differ in width, but columns are named for it; "
                         "remove data.columns or --columns",
                         path);
    return FL_OK;
}

static fl_status find_mark(const char *path, bool *marked, fl_error *error) {
    fl_lines *lines = NULL;
    fl_line first = {0};
    FL_TRY(fl_lines_open(path, &lines, error));
    fl_status status = fl_lines_next(lines, &first, error);
    *marked = first.text && fl_starts_with(first.text, FL_LINES_MARK);
    fl_lines_close(lines);
    return status;
}

bool fl_dialect_is_marked(const char *path) {
    bool marked = false;
    fl_error ignored;
    return find_mark(path, &marked, &ignored) == FL_OK && marked;
}

fl_status fl_dialect_find(const char *path, const fl_columns *given, fl_dialect *dialect, fl_error *error) {
    *dialect = (fl_dialect){.separator = ' '};
    bool marked = false;
    FL_TRY(find_mark(path, &marked, error));
    if (marked)
        return FL_OK;
    fl_glimpse *glimpses = calloc(SEPARATORS, sizeof *glimpses);
    if (!glimpses)
        return FL_NO_MEMORY(error);
    fl_status status = choose(path, given, glimpses, dialect, error);
    for (size_t i = 0; i < SEPARATORS; i++)
        fl_glimpse_free(&glimpses[i]);
    free(glimpses);
    return status;
}

void fl_dialect_describe(const fl_dialect *dialect, fl_text *text) {
    if (!dialect->table)
        fl_text_printf(text, "a session a line");
    for (size_t role = 0; dialect->table && role < FL_COLUMN_ROLES; role++) {
        if (dialect->columns[role] == FL_NO_COLUMN)
            fl_text_printf(text, ", clicks in the order of the rows");
        else
            fl_text_printf(text, "%s%s in column %d", role ? ", " : "", fl_column_role_names[role],
                           dialect->columns[role] + 1);
        if (dialect->headings[role][0])
            fl_text_printf(text, " (%s)", dialect->headings[role]);
    }
}

static fl_status refuse_time(const char *cell, fl_error *error) {
    char shown[64];
    fl_format(shown, sizeof shown, "%s", cell);
    fl_make_printable(shown);
    if (!cell[0])
        return FL_REJECT(error, "the time is missing; fill it in, or remove the row");
    return FL_REJECT(error,
                     "'%s' is not a time that reads in just one way; write it as 2014-04-07T10:51:09, or as "
                     "an epoch time with all its digits",
                     shown);
}

fl_status fl_dialect_read_time(const fl_dialect *dialect, const fl_row *row, int64_t *time, fl_error *error) {
    *time = 0;
    if (dialect->columns[FL_TIME_COLUMN] == FL_NO_COLUMN)
        return FL_OK;
    const char *cell = fl_row_cell(row, (size_t)dialect->columns[FL_TIME_COLUMN]);
    fl_time_form form = fl_time_parse(cell, time);
    if (form == FL_TIME_NONE || (form == FL_TIME_COUNT && dialect->epoch_times) ||
        (form == FL_TIME_CLOCK) != (dialect->date_column != FL_NO_COLUMN))
        return refuse_time(cell, error);
    if (form != FL_TIME_CLOCK)
        return FL_OK;
    int64_t day = 0;
    cell = fl_row_cell(row, (size_t)dialect->date_column);
    if (fl_time_parse(cell, &day) != FL_TIME_DATE)
        return refuse_time(cell, error);
    *time += day;
    return FL_OK;
}
