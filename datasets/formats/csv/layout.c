#include "datasets/formats/csv/layout.h"

#include "datasets/formats/csv/cells.h"
#include "datasets/formats/sessions/headings.h"
#include "datasets/text/numbers.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A comma comes late because it may be a decimal mark, and a space last because text holds them. */
static const char separators[] = {'\t', ';', ',', '|', ' '};

typedef struct {
    const char *path;
    fl_csv_hints hints;
    fl_glimpse glimpse, rival;
    size_t width; /* the commonest */
    fl_text room;
} search;

static bool is_number(const char *cell) {
    return fl_number_read(cell, 0).valid;
}

static bool is_word(const search *self, const char *cell) {
    return !is_number(cell) && !fl_cell_is_missing(cell) && !fl_cell_is_no_number(cell) &&
           fl_category_find(self->hints.missing, cell) < 0;
}

static size_t count_filled(const fl_row *row) {
    size_t count = 0;
    for (size_t i = 0; i < row->count; i++)
        count += row->cells[i][0] != '\0';
    return count;
}

/* The right separator cuts many rows to one width, and leaves many numbers. */
static size_t rate_separator(const fl_glimpse *glimpse, size_t *width) {
    size_t most = *width = 0;
    for (size_t i = 0; i < glimpse->count; i++) {
        size_t alike = 0;
        for (size_t j = i; j < glimpse->count && glimpse->rows[i].width > 1; j++)
            alike += glimpse->rows[j].width == glimpse->rows[i].width;
        if (alike > 0 && alike >= most) {
            most = alike;
            *width = glimpse->rows[i].width;
        }
    }
    size_t score = most;
    for (const fl_row *row = glimpse->rows; row < glimpse->rows + glimpse->count; row++)
        for (size_t i = 0; row->width == *width && i < row->count; i++)
            score += is_number(row->cells[i]);
    return 4 * most >= glimpse->count ? score : 0;
}

static int32_t find_name(const fl_vocabulary *names, const char *name) {
    int32_t found = names ? fl_vocabulary_find(names, name) : -1;
    for (size_t i = 0; names && found < 0 && i < fl_vocabulary_size(names); i++)
        if (fl_headings_match(fl_vocabulary_id(names, i), name))
            found = (int32_t)i;
    return found;
}

static bool holds_known_names(search *self, const fl_row *row) {
    enum { MOST_TRIED = 64 };
    size_t known = self->hints.names ? fl_vocabulary_size(self->hints.names) : 0;
    size_t words = 0;
    size_t matches = 0;
    for (size_t i = 0;
         known > 0 && i < row->count && words < MOST_TRIED + (known < MOST_TRIED ? row->count : 0); i++) {
        if (!row->cells[i][0] || is_number(row->cells[i]))
            continue;
        words++;
        matches += find_name(self->hints.names, fl_cell_tidy(row->cells[i], &self->room)) >= 0;
    }
    return 2 * matches > FL_MIN(known, words);
}

static fl_status choose_separator(search *self, fl_error *error) {
    size_t best = 0;
    for (size_t i = 0; i < sizeof separators; i++) {
        size_t width = 0;
        fl_glimpse_free(&self->rival);
        FL_TRY(fl_glimpse_read(&self->rival, self->path, separators[i], error));
        size_t score = rate_separator(&self->rival, &width);
        if (10 * score <= 11 * best)
            continue;
        best = score;
        self->width = width;
        fl_glimpse_free(&self->glimpse);
        self->glimpse = self->rival;
        self->rival.count = 0;
    }
    /* One column of numbers with decimal commas looks like two. */
    const fl_row *first = self->glimpse.rows;
    if (best > 0 && !(self->width == 2 && first->width == 1 && self->glimpse.separator == ',' &&
                      holds_known_names(self, first)))
        return FL_OK;
    self->width = 1;
    fl_glimpse_free(&self->glimpse);
    return fl_glimpse_read(&self->glimpse, self->path, FL_NO_SEPARATOR, error);
}

static bool is_title(const search *self, const fl_row *row) {
    size_t first = 0;
    while (!row->cells[first][0])
        first++;
    size_t filled = count_filled(row);
    if (row->width != self->width && filled == 1)
        return true;
    return row->count < self->width && 2 * filled <= self->width && is_word(self, row->cells[first]) &&
           (row->width != self->width || filled <= 2);
}

static bool holds_numbers_below(const search *self, const fl_row *row, size_t column) {
    int64_t balance = 0;
    while (++row < self->glimpse.rows + self->glimpse.count)
        balance += is_number(fl_row_cell(row, column)) - is_word(self, fl_row_cell(row, column));
    return balance > 0;
}

static bool recurs_below(const search *self, const fl_row *row) {
    for (const fl_row *below = row + 1; below < self->glimpse.rows + self->glimpse.count; below++)
        for (size_t i = 0; i < row->count; i++)
            if (row->cells[i][0] && strcmp(row->cells[i], fl_row_cell(below, i)) == 0)
                return true;
    return false;
}

/* As pandas heads columns that have no names. */
static bool counts_from_zero(const fl_row *row) {
    int64_t number = 0;
    for (size_t i = 0; i < row->count; i++)
        if (!fl_parse_integer(row->cells[i], &number) || number != (int64_t)i)
            return false;
    return row->count >= 4;
}

typedef enum { DATA, HEADER, UNCLEAR } verdict;

/* A header has words above numbers. `word` receives the first such. */
static verdict judge(const search *self, const fl_row *row, const char **word) {
    size_t words = 0;
    size_t figures = 0;
    for (size_t i = 0; i < row->count; i++) {
        figures += is_number(row->cells[i]);
        if (is_word(self, row->cells[i]) && holds_numbers_below(self, row, i) && words++ == 0)
            *word = row->cells[i];
    }
    if (words > 0)
        return words >= figures ? HEADER : UNCLEAR;
    bool alone = row + 1 == self->glimpse.rows + self->glimpse.count;
    return figures > 0 || recurs_below(self, row) || (alone && self->hints.names) ? DATA : HEADER;
}

static fl_status add_name(search *self, const char *cell, fl_csv_layout *layout, fl_error *error) {
    char name[FL_MAX_ID_BYTES + 1];
    size_t place = fl_vocabulary_size(layout->header);
    fl_format(name, sizeof name, "%s", fl_cell_tidy(cell, &self->room));
    for (size_t end = strlen(name); end > 0 && name[end - 1] == ' ';)
        name[--end] = '\0';
    if (!name[0] || fl_starts_with(name, "Unnamed: "))
        fl_format(name, sizeof name, FL_UNNAMED_COLUMN "%zu", place + 1);
    int32_t index = 0;
    FL_TRY(fl_vocabulary_add(layout->header, name, &index, error));
    if ((size_t)index != place)
        return FL_REJECT(error, "%s:%" PRId64 ": the header calls columns %d and %zu both '%s'; rename one",
                         self->path, layout->last_title, index + 1, place + 1, name);
    return FL_OK;
}

/* R leaves the column of row names out of the header. */
static fl_status take_header(search *self, const fl_row *row, size_t used, fl_csv_layout *layout,
                             fl_error *error) {
    layout->last_title = row->line;
    FL_TRY(fl_vocabulary_new(&layout->header, error));
    if (row->width + 1 == self->width && used == self->width && row->count == row->width)
        FL_TRY(add_name(self, "", layout, error));
    for (size_t i = 0; i < FL_MAX(row->count, FL_MIN(used, row->width)); i++)
        FL_TRY(add_name(self, fl_row_cell(row, i), layout, error));
    layout->columns = fl_vocabulary_size(layout->header);
    return FL_OK;
}

static const fl_row *pass_titles(search *self, bool *named) {
    const fl_row *first = self->glimpse.rows;
    const fl_row *end = first + FL_MIN(self->glimpse.count, FL_TITLE_ROWS);
    for (const fl_row *row = first; row < end; row++) {
        *named = !is_title(self, row) && holds_known_names(self, row);
        if (*named)
            return row;
    }
    const char *word = NULL;
    const fl_row *row = first;
    while (row + 1 < end &&
           (is_title(self, row) || (row->count < row[1].count && judge(self, row + 1, &word) == HEADER)))
        row++;
    return row;
}

static fl_status find_layout(search *self, fl_csv_layout *layout, fl_error *error) {
    FL_TRY(choose_separator(self, error));
    layout->separator = self->glimpse.separator;
    if (self->glimpse.count == 0)
        return FL_OK;
    bool named = false;
    const fl_row *first = pass_titles(self, &named);
    if (FL_MAX(self->width, first->width) > FL_MAX_TABLE_COLUMNS)
        return FL_REJECT(error, "%s has more than the limit of %d columns", self->path, FL_MAX_TABLE_COLUMNS);
    size_t used = 0;
    size_t full = 0;
    for (const fl_row *row = first; row < self->glimpse.rows + self->glimpse.count; row++) {
        used = row->width == self->width ? FL_MAX(used, row->count) : used;
        full += row->width == self->width && (row->count + 1 >= row->width || count_filled(row) < row->count);
        for (size_t i = 0; !layout->fractions && i < row->count; i++) {
            double value = fl_number_read(row->cells[i], 0).value;
            layout->fractions = value != floor(value);
        }
    }
    layout->even = 10 * full >= 9 * (size_t)(self->glimpse.rows + self->glimpse.count - first);
    const char *word = NULL;
    verdict found = named ? HEADER : judge(self, first, &word);
    if (found == UNCLEAR)
        return FL_REJECT(
            error,
            "%s:%" PRId64 ": this may be a header or a row, as it has both numbers and '%.60s' above "
            "numbers; if it is a header, name the label in it with data.label (--label); if that word "
            "means a missing value, add it to data.missing (--missing)",
            self->path, first->line, fl_cell_tidy(word, &self->room));
    if (found == HEADER)
        return take_header(self, first, used, layout, error);
    layout->last_title = first->line - !counts_from_zero(first);
    layout->columns = used;
    layout->width = self->width;
    return FL_OK;
}

fl_status fl_csv_layout_find(const char *path, fl_csv_hints hints, fl_csv_layout *layout, fl_error *error) {
    *layout = (fl_csv_layout){0};
    search *self = calloc(1, sizeof *self);
    if (!self)
        return FL_NO_MEMORY(error);
    self->path = path;
    self->hints = hints;
    fl_status status = find_layout(self, layout, error);
    fl_glimpse_free(&self->glimpse);
    fl_glimpse_free(&self->rival);
    fl_text_free(&self->room);
    free(self);
    return status;
}

static fl_status match_by_order(fl_csv_layout *layout, const char *path, const fl_table *table,
                                bool unlabelled, int32_t *places, fl_error *error) {
    if (table->needs_header)
        return FL_REJECT(
            error,
            "%s has no header, and the job does not say in what order the columns come; add a header, "
            "or list every column in data.columns, the label too",
            path);
    size_t most = FL_MAX(layout->columns, layout->width);
    bool lacks_label = unlabelled && table->label && most == table->count - 1;
    size_t needed = table->count - lacks_label;
    if (needed < layout->columns || needed > most)
        return FL_REJECT(
            error,
            "%s has %zu column%s, but %zu are needed; without a header that names them, it must have "
            "every column in order",
            path, layout->columns, layout->columns == 1 ? "" : "s", needed);
    layout->columns = needed;
    for (int32_t i = 0, place = 0; i < (int32_t)table->count; i++)
        places[i] = lacks_label && &table->columns[i] == table->label ? -1 : place++;
    return FL_OK;
}

static fl_status refuse_header(const fl_csv_layout *layout, const char *path, const fl_table *table,
                               const char *name, fl_error *error) {
    fl_suggestion suggestion = {.word = name};
    for (size_t i = 0; i < layout->columns; i++)
        if (find_name(table->names, fl_vocabulary_id(layout->header, i)) < 0)
            fl_suggestion_offer(&suggestion, fl_vocabulary_id(layout->header, i));
    if (suggestion.best)
        return FL_REJECT(error,
                         "%s:%" PRId64 ": the header has no column '%s'; if '%s' is the one, rename it", path,
                         layout->last_title, name, suggestion.best);
    return FL_REJECT(error,
                     "%s:%" PRId64
                     ": the header has no column '%s'; add it, with empty cells if its values are "
                     "unknown, or ignore it in data.columns",
                     path, layout->last_title, name);
}

fl_status fl_csv_layout_match(fl_csv_layout *layout, const char *path, const fl_table *table, bool unlabelled,
                              int32_t *places, fl_error *error) {
    for (size_t i = 0; i < table->count; i++)
        places[i] = -1;
    if (layout->columns == 0)
        return FL_OK;
    if (!layout->header || table->nameless)
        return match_by_order(layout, path, table, unlabelled, places, error);
    for (size_t i = 0; i < table->count; i++) {
        const fl_table_column *column = &table->columns[i];
        places[i] = find_name(layout->header, column->name);
        int32_t owner =
            places[i] < 0
                ? -1
                : fl_vocabulary_find(table->names, fl_vocabulary_id(layout->header, (size_t)places[i]));
        if (owner >= 0 && (size_t)owner != i)
            places[i] = -1;
        if (places[i] < 0 && column->type != FL_COLUMN_IGNORED && !(unlabelled && column == table->label))
            return refuse_header(layout, path, table, column->name, error);
    }
    return FL_OK;
}
