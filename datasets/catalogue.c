#include "datasets/catalogue.h"

#include "datasets/formats/sessions/headings.h"
#include "datasets/schema.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { FEWEST_NUMBERS = 10 };

typedef struct {
    char separator;
    int64_t header_line; /* 0 if there is none */
    size_t column;
    int64_t lone_count; /* the file's only content; or 0 */
    fl_vocabulary *items;
    size_t numbers;                /* of the items */
    int64_t first_line, last_line; /* of the rows below the header */
} catalogue;

static bool ends_in_id(const char *name) {
    size_t length = strlen(name);
    return length >= 2 && strcasecmp(name + length - 2, "id") == 0;
}

/* A lone word such as "book" may be an item, so in a single column only a name that says "id" or "item" is a
 * heading. In a catalogue, unlike a click table, a column called id is the item. */
static int find_heading(const fl_row *row, const char *named) {
    static const char *const plain[] = {"id", "ids", "item", "items", "sku", "product", "products"};
    int rival = 0;
    int found = named[0] && !fl_cell_is_integer(named) ? fl_header_find(row, named) : FL_NO_COLUMN;
    int recognised = fl_header_recognise(row, FL_ITEM_COLUMN, &rival);
    if (found == FL_NO_COLUMN && recognised != FL_NO_COLUMN && ends_in_id(row->cells[recognised]))
        found = recognised;
    for (size_t i = 0; i < FL_COUNT(plain) && found == FL_NO_COLUMN; i++)
        found = fl_header_find(row, plain[i]);
    return found == FL_NO_COLUMN && row->count > 1 ? recognised : found;
}

/* Below the first row a heading needs more beside it, or it would be an item with others above it. */
static bool find_header(catalogue *self, const fl_glimpse *glimpse, const char *named) {
    for (size_t i = 0; i < FL_MIN(glimpse->count, FL_TITLE_ROWS); i++) {
        const fl_row *row = &glimpse->rows[i];
        int column = find_heading(row, named);
        if (column != FL_NO_COLUMN &&
            (i == 0 || row->count > 1 || strchr(glimpse->rows[i - 1].cells[0], ' '))) {
            self->header_line = row->line;
            self->column = (size_t)column;
            return true;
        }
        if (fl_cell_is_integer(row->cells[0]) ||
            (row->count > 1 && row->count == glimpse->rows[glimpse->count - 1].count))
            break;
    }
    return false;
}

static fl_status find_layout(catalogue *self, const char *path, const char *named, fl_glimpse *glimpse,
                             fl_error *error) {
    static const char separators[] = {'\t', ';', '|', ',', FL_NO_SEPARATOR};
    for (size_t i = 0; i < sizeof separators && 2 * fl_glimpse_divided_rows(glimpse) <= glimpse->count; i++) {
        fl_glimpse_free(glimpse);
        FL_TRY(fl_glimpse_read(glimpse, path, separators[i], error));
    }
    self->separator = glimpse->separator;
    const fl_row *rows = glimpse->rows;
    if (glimpse->count == 0 || find_header(self, glimpse, named))
        return FL_OK;
    if (glimpse->count == 1 && rows->count == 1 && fl_cell_is_integer(rows->cells[0]))
        fl_parse_integer(rows->cells[0], &self->lone_count);
    if (glimpse->count == 1 && rows->count > 1)
        return FL_REJECT(error, "%s has all its items on one line; put each on a line of its own", path);
    if (glimpse->count > 1 && rows->count > 1 && !fl_cell_is_integer(rows[0].cells[0]) &&
        fl_cell_is_integer(rows[1].cells[0]))
        return FL_REJECT(error,
                         "%s:%" PRId64
                         ": no column of the header is plainly the item; call it item_id, or name "
                         "it in data.columns.item",
                         path, rows->line);
    return FL_OK;
}

static fl_status add_item(void *context, const fl_row *row, fl_error *error) {
    catalogue *self = context;
    int32_t index = 0;
    if (row->line <= self->header_line)
        return FL_OK;
    if (!fl_row_cell(row, self->column)[0])
        return FL_REJECT(error, "the item is missing in column %zu; fill it in, or remove the row",
                         self->column + 1);
    size_t before = fl_vocabulary_size(self->items);
    FL_TRY(fl_vocabulary_add(self->items, fl_row_cell(row, self->column), &index, error));
    self->numbers += (size_t)index == before && fl_cell_is_integer(fl_row_cell(row, self->column));
    self->first_line = before == 0 ? row->line : self->first_line;
    self->last_line = row->line;
    if (index == FL_MAX_ITEMS)
        return FL_REJECT(error, "there are more items than the limit of %d", FL_MAX_ITEMS);
    return FL_OK;
}

/* In a table of numbered items, a word in the first or last row is more of the header, or a total. */
static fl_status check_edges(const catalogue *self, const char *path, fl_error *error) {
    size_t size = fl_vocabulary_size(self->items);
    if (self->separator == FL_NO_SEPARATOR || self->numbers < FEWEST_NUMBERS || self->numbers + 2 < size)
        return FL_OK;
    bool first = !fl_cell_is_integer(fl_vocabulary_id(self->items, 0));
    const char *id = fl_vocabulary_id(self->items, first ? 0 : size - 1);
    if (fl_cell_is_integer(id))
        return FL_OK;
    return FL_REJECT(error,
                     "%s:%" PRId64
                     ": '%s' looks like a heading or a total among numbered items; remove the row, "
                     "or if it is an item, save the column of ids alone",
                     path, first ? self->first_line : self->last_line, id);
}

static fl_status read_list(const char *path, const fl_columns *columns, fl_data_shape *shape,
                           fl_error *error) {
    catalogue self = {0};
    fl_glimpse *glimpse = calloc(1, sizeof *glimpse);
    if (!glimpse)
        return FL_NO_MEMORY(error);
    fl_status status = find_layout(&self, path, columns->names[FL_ITEM_COLUMN], glimpse, error);
    fl_glimpse_free(glimpse);
    free(glimpse);
    FL_TRY(status);
    if (self.lone_count != 0) {
        status = fl_catalogue_count(self.lone_count, shape, error);
    } else {
        FL_TRY(fl_vocabulary_new(&self.items, error));
        status = fl_rows_each(path, self.separator, add_item, &self, error);
        *shape = fl_sessions_shape(self.items);
        FL_TRY(status);
        FL_TRY(check_edges(&self, path, error));
        status = fl_data_shape_check(shape, error);
    }
    if (status == FL_INVALID)
        fl_error_prefix(error, "%s", path);
    return status;
}

fl_status fl_catalogue_read(const char *path, const fl_columns *columns, fl_data_shape *shape,
                            fl_error *error) {
    *shape = (fl_data_shape){0};
    if (!fl_ends_with(path, ".yaml"))
        return read_list(path, columns, shape, error);
    fl_schema schema;
    FL_TRY(fl_schema_read(path, &schema, error));
    *shape = schema.shape;
    return shape->kind == FL_SAMPLE_SESSION ? FL_OK
                                            : FL_REJECT(error, "%s is a schema without a vocabulary", path);
}

fl_status fl_catalogue_count(int64_t count, fl_data_shape *shape, fl_error *error) {
    *shape = (fl_data_shape){0};
    if (count < 1 || count > FL_MAX_ITEMS)
        return FL_REJECT(error, "a count of items must be from 1 to %d, not %" PRId64, FL_MAX_ITEMS, count);
    fl_vocabulary *items = NULL;
    FL_TRY(fl_vocabulary_new(&items, error));
    fl_status status = FL_OK;
    for (int64_t number = 0; status == FL_OK && number < count; number++) {
        char id[24];
        int32_t index = 0;
        fl_format(id, sizeof id, "%" PRId64, number);
        status = fl_vocabulary_add(items, id, &index, error);
    }
    *shape = fl_sessions_shape(items);
    return status;
}
