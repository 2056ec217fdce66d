#include "datasets/formats/csv/records.h"

#include "datasets/formats/csv/cells.h"
#include "datasets/formats/csv/files.h"
#include "datasets/formats/csv/reader.h"
#include "datasets/storage.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const fl_table *table;
    const fl_data_source *source;
    fl_csv_reader reader;
    fl_record *record; /* of the current row */
    size_t record_size;
    fl_text records, labels, sites, texts;
    fl_vocabulary *site_names; /* in the order of their first rows */
    fl_row_counts counts;
    json_t *files;
} builder;

void fl_csv_add_cell(fl_text *text, const char *cell, bool first) {
    bool quoted = strpbrk(cell, ",;|\"#`") || (first && !cell[0]);
    fl_text_add(text, first ? "\"" : ",\"", !first + quoted);
    for (; *cell; cell++)
        fl_text_add(text, *cell == '"' ? "\"\"" : cell, *cell == '"' ? 2 : 1);
    fl_text_add(text, "\"", quoted);
}

static fl_status take_number(builder *self, const fl_table_column *column, const fl_csv_cell *cell,
                             double *value, fl_error *error) {
    int32_t truth = cell->numeric || cell->missing ? -1 : fl_cell_truth(cell->text);
    *value = cell->missing || !cell->numeric ? NAN : cell->value;
    if (truth >= 0)
        *value = truth;
    else if (!cell->missing && !cell->numeric && !fl_cell_is_no_number(cell->text))
        return fl_csv_refuse(
            &self->reader, column, cell->text,
            "which is not a number; correct it, or add it to data.missing if it means a missing "
            "value, or list the column's categories in data.columns",
            error);
    if (fabs(*value) > FL_MAX_COLUMN_VALUE)
        return fl_csv_refuse(
            &self->reader, column, cell->text,
            "which is past the limit of 1e30; if it means a missing value, add it to data.missing", error);
    if (column->log)
        *value = copysign(log1p(fabs(*value)), *value);
    return FL_OK;
}

/* FNV-1a of 64 bits, with its high half folded into the low. Saved models depend on it. */
static int32_t hash_cell(const fl_table_column *column, const char *value) {
    uint64_t hash = 0xCBF29CE484222325U;
    for (; *value; value++)
        hash = (hash ^ (unsigned char)*value) * 0x100000001B3U;
    return (int32_t)(column->offset + (int64_t)((hash ^ hash >> 32) % (uint64_t)column->buckets));
}

static int32_t find_category(builder *self, const fl_table_column *column, const fl_csv_cell *cell) {
    int32_t code = fl_category_find(column->values, fl_csv_spell(&self->reader, cell));
    if (code < 0 && !fl_cell_is_no_number(cell->text) && self->counts.unknown++ == 0) {
        fl_error message;
        fl_csv_refuse(&self->reader, column, cell->text, "for one", &message);
        fl_format(self->counts.example, sizeof self->counts.example, "%s", message.message);
    }
    return code;
}

static fl_status take_class(builder *self, const fl_csv_cell *cell, int32_t *label, fl_error *error) {
    const fl_table *table = self->table;
    const fl_vocabulary *values = table->label->values;
    const char *value = fl_csv_spell(&self->reader, cell);
    *label = fl_category_find(values, value);
    if (values && *label < 0)
        return fl_csv_refuse(
            &self->reader, table->label, cell->text,
            "which is not one of the label's values; correct it, or list them all in the recipe", error);
    if (table->positive)
        *label = fl_category_find(table->positive, value) >= 0;
    return FL_OK;
}

/* `label` becomes -1 if this is the label and it is missing. */
static fl_status take_cell(builder *self, const fl_table_column *column, int32_t *label, fl_error *error) {
    const fl_table *table = self->table;
    bool is_label = column == table->label;
    bool verbatim = self->source->verbatim;
    fl_csv_cell cell = {.text = "", .missing = true};
    if ((column->type != FL_COLUMN_IGNORED || verbatim) && !(is_label && self->source->unlabelled))
        FL_TRY(fl_csv_read(&self->reader, column, &cell, error));
    if (verbatim)
        fl_csv_add_cell(&self->texts, fl_csv_spell(&self->reader, &cell), column == table->columns);
    if (column->type == FL_COLUMN_NUMBER) {
        FL_TRY(take_number(self, column, &cell, &self->record->numbers[column->slot], error));
        cell.missing = isnan(self->record->numbers[column->slot]);
    } else if (is_label && !cell.missing) {
        FL_TRY(take_class(self, &cell, label, error));
    } else if (!is_label && column->type != FL_COLUMN_IGNORED) {
        fl_record_codes(self->record, table)[column->slot] =
            cell.missing                       ? FL_UNKNOWN_ITEM
            : column->type == FL_COLUMN_HASHED ? hash_cell(column, fl_csv_spell(&self->reader, &cell))
                                               : find_category(self, column, &cell);
    }
    if (is_label && cell.missing && !self->source->unlabelled)
        *label = -1;
    self->counts.missing += cell.missing && !is_label && column->type != FL_COLUMN_IGNORED;
    return FL_OK;
}

static fl_status take_site(builder *self, const char *file_site, fl_error *error) {
    const fl_table_column *column = self->table->site;
    fl_csv_cell cell = {.text = file_site};
    if (column && self->reader.places[column - self->table->columns] >= 0)
        FL_TRY(fl_csv_read(&self->reader, column, &cell, error));
    int32_t site = 0;
    if (fl_vocabulary_add(self->site_names, cell.missing ? "?" : cell.text, &site, error) != FL_OK)
        return column ? fl_csv_refuse(&self->reader, column, cell.text, "which is too long for a site's name",
                                      error)
                      : FL_FAILED;
    fl_text_add(&self->sites, &site, sizeof site);
    return FL_OK;
}

static fl_status take_row(builder *self, const char *file_site, fl_error *error) {
    size_t text_start = self->texts.size;
    int32_t label = 0;
    for (size_t i = 0; i < self->table->count; i++)
        FL_TRY(take_cell(self, &self->table->columns[i], &label, error));
    self->counts.rows++;
    if (label < 0) {
        self->counts.unlabelled++;
        self->texts.size = text_start;
        return FL_OK;
    }
    if (self->source->verbatim)
        fl_text_add(&self->texts, "\n", 2);
    self->record->place = self->source->verbatim ? (int64_t)text_start : self->reader.row.line;
    fl_text_add(&self->records, self->record, self->record_size);
    fl_text_add(&self->labels, &label, sizeof label);
    FL_TRY(take_site(self, file_site, error));
    if (self->records.failed || self->labels.failed || self->sites.failed || self->texts.failed)
        return FL_NO_MEMORY(error);
    if (self->labels.size > FL_MAX_SAMPLES * sizeof label ||
        self->records.size + self->texts.size > FL_MAX_DATA_BYTES)
        return FL_REJECT(
            error, "%s takes the split past the limit of %d rows or %d GiB; divide it among more trainers",
            self->reader.path, FL_MAX_SAMPLES, (int)(FL_MAX_DATA_BYTES >> 30));
    return FL_OK;
}

static json_t *describe_file(const fl_csv_reader *reader) {
    const fl_csv_layout *layout = &reader->layout;
    char words[96];
    if (layout->separator == '\t' || layout->separator == ' ')
        fl_format(words, sizeof words, "%s between cells", layout->separator == ' ' ? "spaces" : "tabs");
    else
        fl_format(words, sizeof words, "'%c' between cells",
                  layout->separator == FL_NO_SEPARATOR ? ',' : layout->separator);
    if (layout->header)
        fl_append(words, sizeof words, ", the header on line %d", (int)FL_MIN(layout->last_title, INT32_MAX));
    else
        fl_append(words, sizeof words, ", no header");
    return json_pack("{s:o, s:s}", "path", fl_json_text(reader->path), "read_as", words);
}

static fl_status take_file(builder *self, const char *path, fl_error *error) {
    char site[FL_MAX_ID_BYTES + 1];
    fl_csv_site_name(path, site);
    FL_TRY(fl_csv_open(&self->reader, path, self->table, self->source->unlabelled, error));
    if (json_array_append_new(self->files, describe_file(&self->reader)) != 0)
        return FL_NO_MEMORY(error);
    for (;;) {
        FL_TRY(fl_csv_next(&self->reader, error));
        if (self->reader.row.count == 0)
            return FL_OK;
        FL_TRY(take_row(self, site, error));
    }
}

static int by_version(const void *first, const void *second) {
    return strverscmp(*(const char *const *)first, *(const char *const *)second);
}

/* Sites go to trainers in the order of their names, with site2 before site10. */
static fl_status number_sites(const builder *self, fl_dataset *dataset, fl_error *error) {
    size_t count = fl_vocabulary_size(self->site_names);
    const char **names = calloc(count + 1, sizeof *names);
    if (!names)
        return FL_NO_MEMORY(error);
    for (size_t i = 0; i < count; i++)
        names[i] = fl_vocabulary_id(self->site_names, i);
    qsort((void *)names, count, sizeof *names, by_version);
    fl_vocabulary *sorted = NULL;
    fl_status status = fl_vocabulary_new(&sorted, error);
    for (size_t i = 0; status == FL_OK && i < count; i++)
        status = fl_vocabulary_add(sorted, names[i], &(int32_t){0}, error);
    if (status == FL_OK)
        status = fl_dataset_add_sites(dataset, sorted, error);
    const int32_t *sites = (const int32_t *)self->sites.data;
    for (size_t i = 0; status == FL_OK && i < dataset->size; i++)
        dataset->sites[i] = fl_vocabulary_find(sorted, fl_vocabulary_id(self->site_names, (size_t)sites[i]));
    fl_vocabulary_release(sorted);
    free((void *)names);
    return status;
}

static fl_status build(builder *self, const fl_text *paths, const fl_data_shape *shape, fl_dataset **dataset,
                       fl_error *error) {
    if (!self->record || !self->files)
        return FL_NO_MEMORY(error);
    FL_TRY(fl_vocabulary_new(&self->site_names, error));
    for (size_t at = 0; at < paths->size; at += strlen(paths->data + at) + 1) {
        fl_status status = take_file(self, paths->data + at, error);
        fl_csv_close(&self->reader);
        FL_TRY(status);
    }
    FL_TRY(fl_dataset_new(shape, self->labels.size / sizeof(int32_t), dataset, error));
    fl_dataset *made = *dataset;
    if (made->size > 0)
        memcpy(made->labels, self->labels.data, self->labels.size);
    made->records = self->records.data;
    self->records = (fl_text){0};
    made->record_size = self->record_size;
    made->row_counts = self->counts;
    made->files = json_incref(self->files);
    made->row_texts = fl_bytes_copy(self->texts.size > 0 ? self->texts.data : "", self->texts.size + 1);
    if (!made->row_texts)
        return FL_NO_MEMORY(error);
    for (size_t at = 0; at < paths->size; at += strlen(paths->data + at) + 1)
        FL_TRY(fl_dataset_add_origin(made, paths->data + at, error));
    return number_sites(self, made, error);
}

fl_status fl_csv_read_split(const fl_text *paths, fl_table *table, const fl_data_source *source,
                            fl_dataset **dataset, fl_error *error) {
    size_t size = sizeof(fl_record) + (table->numbers + (table->codes + 1) / 2) * sizeof(double);
    builder self = {.table = table,
                    .source = source,
                    .record = calloc(1, size),
                    .record_size = source->verbatim ? sizeof(fl_record) : size,
                    .files = json_array()};
    fl_data_shape shape = fl_table_shape(fl_table_retain(table));
    fl_status status = build(&self, paths, &shape, dataset, error);
    fl_data_shape_free(&shape);
    fl_text_free(&self.records);
    fl_text_free(&self.labels);
    fl_text_free(&self.sites);
    fl_text_free(&self.texts);
    fl_vocabulary_release(self.site_names);
    json_decref(self.files);
    free(self.record);
    return status;
}
