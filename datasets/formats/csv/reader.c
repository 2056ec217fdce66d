#include "datasets/formats/csv/reader.h"

#include "datasets/formats/csv/cells.h"
#include "datasets/text/numbers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { POINT = 1, COMMA = 2, WORDS = 4 };

fl_status fl_csv_open(fl_csv_reader *reader, const char *path, const fl_table *table, bool unlabelled,
                      fl_error *error) {
    *reader = (fl_csv_reader){.path = path, .table = table, .places = calloc(table->count, sizeof(int32_t))};
    if (!reader->places)
        return FL_NO_MEMORY(error);
    FL_TRY(fl_csv_layout_find(path, (fl_csv_hints){table->names, table->missing}, &reader->layout, error));
    FL_TRY(fl_csv_layout_match(&reader->layout, path, table, unlabelled, reader->places, error));
    reader->marks = calloc(reader->layout.columns + 1, 1);
    return reader->marks ? fl_rows_open(path, reader->layout.separator, &reader->rows, error)
                         : FL_NO_MEMORY(error);
}

void fl_csv_close(fl_csv_reader *reader) {
    fl_vocabulary_release(reader->layout.header);
    fl_rows_close(reader->rows);
    fl_text_free(&reader->room);
    free(reader->places);
    free(reader->marks);
}

/* Files that were joined end to end have the header again, and Markdown draws a rule below it. */
static bool is_no_row(fl_csv_reader *reader) {
    const fl_row *row = &reader->row;
    const fl_vocabulary *header = reader->layout.header;
    bool repeats = header && row->count > 1 && row->count <= reader->layout.columns;
    bool rule = true;
    for (size_t i = 0; i < row->count && (repeats || rule); i++) {
        const char *cell = row->cells[i];
        repeats = repeats && (strcmp(fl_cell_tidy(cell, &reader->room), fl_vocabulary_id(header, i)) == 0 ||
                              (!cell[0] && fl_starts_with(fl_vocabulary_id(header, i), FL_UNNAMED_COLUMN)));
        rule = rule && (!cell[0] || (strstr(cell, "---") && !cell[strspn(cell, "-:+")]));
    }
    return row->line <= reader->layout.last_title || repeats || rule;
}

static bool holds_totals(const fl_row *row) {
    size_t first = 0;
    while (!row->cells[first][0])
        first++;
    bool totals = fl_cell_heads_totals(row->cells[first]);
    for (size_t i = first + 1; totals && i < row->count; i++)
        totals = !row->cells[i][0] || fl_number_read(row->cells[i], 0).valid;
    return totals;
}

/* Anywhere but at the end, or more than once, Total may be a category. */
static fl_status watch_for_totals(fl_csv_reader *reader, fl_error *error) {
    if (reader->row.count == 0 && reader->total_line > 0)
        return FL_REJECT(error,
                         "%s:%" PRId64
                         ": the last row seems to hold totals; remove it, or if it is a sample, move it up",
                         reader->path, reader->total_line);
    bool first = reader->row.count > 0 && !reader->has_totals && holds_totals(&reader->row);
    reader->total_line = first ? reader->row.line : 0;
    reader->has_totals |= first;
    return FL_OK;
}

fl_status fl_csv_next(fl_csv_reader *reader, fl_error *error) {
    const fl_row *row = &reader->row;
    do
        FL_TRY(fl_rows_next(reader->rows, &reader->row, error));
    while (row->count > 0 && is_no_row(reader));
    FL_TRY(watch_for_totals(reader, error));
    size_t columns = reader->layout.columns;
    if (row->count == 0 || (row->width >= columns && row->count <= columns))
        return FL_OK;
    return FL_REJECT(error, "%s:%" PRId64 ": the row has %zu cell%s, but the table has %zu columns; %s",
                     reader->path, row->line, row->width, row->width == 1 ? "" : "s", columns,
                     row->width < columns ? "complete it or remove it. Was the file cut short?"
                                          : "put quotes around a cell that holds the separator");
}

static char mark_shown(fl_number number) {
    return (char)(number.ambiguous || !number.mark ? 0 : number.mark == '.' ? POINT : COMMA);
}

static fl_status note_marks(void *context, const fl_row *row, fl_error *error) {
    (void)error;
    fl_csv_reader *reader = context;
    for (size_t i = 0;
         row->line > reader->layout.last_title && i < FL_MIN(row->count, reader->layout.columns); i++) {
        const char *cell = row->cells[i];
        fl_number number = strpbrk(cell, ".,") ? fl_number_read(cell, 0) : (fl_number){.valid = true};
        reader->marks[i] = (char)(reader->marks[i] |
                                  (number.valid || fl_cell_is_no_number(cell) ? mark_shown(number) : WORDS));
    }
    return FL_OK;
}

/* The column's other cells decide; or else the file's other columns of numbers. Where none has a say, a point
 * is the decimal mark, except between semicolons, which the countries of the decimal comma use. Gives 0 if
 * unsettled. */
static char settle_mark(const fl_csv_reader *reader, size_t place, char written) {
    int marks = reader->marks[place] & (POINT | COMMA);
    bool own = marks != 0;
    for (size_t i = 0; !own && i < reader->layout.columns; i++)
        marks |= reader->marks[i] & WORDS ? 0 : reader->marks[i];
    if (marks == POINT || marks == COMMA)
        return marks == POINT ? '.' : ',';
    return written == '.' && !own && reader->layout.separator != ';' ? '.' : '\0';
}

static fl_status read_number(fl_csv_reader *reader, const fl_table_column *column, size_t place,
                             fl_csv_cell *cell, fl_error *error) {
    fl_number number = fl_number_read(cell->text, 0);
    if (number.ambiguous) {
        if (!reader->scanned)
            FL_TRY(fl_rows_each(reader->path, reader->layout.separator, note_marks, reader, error));
        reader->scanned = true;
        char mark = settle_mark(reader, place, number.mark);
        if (!mark)
            return fl_csv_refuse(
                reader, column, cell->text,
                "which may have a decimal mark or a thousands separator; save the numbers with a "
                "decimal point and no thousands separators, between commas",
                error);
        number = fl_number_read(cell->text, mark);
    }
    cell->numeric = number.valid;
    cell->value = number.value;
    return FL_OK;
}

fl_status fl_csv_read(fl_csv_reader *reader, const fl_table_column *column, fl_csv_cell *cell,
                      fl_error *error) {
    const fl_table *table = reader->table;
    int32_t place = reader->places[column - table->columns];
    *cell = (fl_csv_cell){
        .text = place < 0 ? "" : fl_cell_tidy(fl_row_cell(&reader->row, (size_t)place), &reader->room)};
    if (reader->room.failed)
        return FL_NO_MEMORY(error);
    if (cell->text[0] && column->type != FL_COLUMN_IGNORED)
        FL_TRY(read_number(reader, column, (size_t)place, cell, error));
    if (table->missing || column->missing) {
        const char *value = fl_csv_spell(reader, cell);
        cell->missing =
            fl_category_find(table->missing, value) >= 0 || fl_category_find(column->missing, value) >= 0;
    }
    if (!cell->missing && !cell->numeric)
        cell->missing = fl_cell_is_missing(cell->text) &&
                        !(column->values && fl_vocabulary_find(column->values, cell->text) >= 0);
    return FL_OK;
}

const char *fl_csv_spell(fl_csv_reader *reader, const fl_csv_cell *cell) {
    return cell->numeric ? fl_number_spell(cell->text, cell->value, reader->spelling) : cell->text;
}

fl_status fl_csv_refuse(const fl_csv_reader *reader, const fl_table_column *column, const char *text,
                        const char *problem, fl_error *error) {
    char shown[64];
    fl_format(shown, sizeof shown, "%s", text);
    return FL_REJECT(error, "%s:%" PRId64 ": column '%s' has '%s', %s", reader->path, reader->row.line,
                     column->name, shown, problem);
}
