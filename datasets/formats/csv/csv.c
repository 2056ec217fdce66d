/* Tables: a sample in each row. */
#include "datasets/format.h"
#include "datasets/formats/csv/layout.h"
#include "datasets/formats/csv/records.h"
#include "datasets/formats/csv/survey.h"
#include "datasets/formats/sessions/dialect.h"
#include "datasets/storage.h"

#include <string.h>

enum { WIDE = 5 }; /* columns, which few click logs have */

/* Where no job has described the table, all that the source names does. */
static fl_status describe(const fl_data_source *source, fl_table **table, fl_error *error) {
    const fl_table_settings *settings = source->table ? source->table : &(fl_table_settings){0};
    fl_log_files files = {0};
    json_t *found = NULL;
    const char *key = NULL;
    fl_status status = fl_csv_files_add(source->path, false, &files, error);
    if (status == FL_OK && source->test_path) {
        files.test.size = 0;
        status = fl_csv_files_add(source->test_path, true, &files, error);
    }
    if (status == FL_OK)
        status = fl_csv_survey(&files, settings, &found, error);
    if (status == FL_OK)
        status = fl_table_settle(settings, found, FL_TABLE_FOR_SCHEMA, table, &key, error);
    json_decref(found);
    fl_log_files_free(&files);
    return status;
}

static fl_status load_files(const char *path, const fl_log_files *files, const fl_data_source *source,
                            fl_dataset **train, fl_dataset **test, fl_error *error) {
    if (files->train.size == 0 && !test)
        return FL_REJECT(error, "%s holds only test files; name a folder with training files too", path);
    bool reads_train = train && files->train.size > 0;
    bool reads_test = test && files->test.size > 0;
    fl_table *table = source->expected ? fl_table_retain(source->expected->table) : NULL;
    fl_status status = table || !(reads_train || reads_test) ? FL_OK : describe(source, &table, error);
    if (status == FL_OK && reads_train)
        status = fl_csv_read_split(&files->train, table, source, train, error);
    if (status == FL_OK && reads_test)
        status = fl_csv_read_split(&files->test, table, source, test, error);
    fl_table_release(table);
    return status;
}

static fl_status load(const char *path, const fl_data_source *source, fl_dataset **train, fl_dataset **test,
                      fl_error *error) {
    fl_log_files files = {0};
    fl_status status = fl_csv_files_add(path, false, &files, error);
    if (status == FL_OK)
        status = load_files(path, &files, source, train, test, error);
    fl_log_files_free(&files);
    return status;
}

static bool has_times(const char *file, char separator) {
    fl_glimpse glimpse;
    fl_error ignored;
    bool found = false;
    if (fl_glimpse_read(&glimpse, file, separator, &ignored) == FL_OK) {
        const fl_table_start start = {.path = file, .rows = glimpse.rows, .count = glimpse.count};
        for (size_t i = 0; !found && i < WIDE; i++)
            found = fl_column_time_form(&start, i) >= FL_TIME_EPOCH;
    }
    fl_glimpse_free(&glimpse);
    return found;
}

/* A click log is a table too. It names its session and item; or has a column of times, and few others or no
 * header. */
static bool is_click_log(const char *file, const fl_csv_layout *layout) {
    if (layout->columns < WIDE && has_times(file, layout->separator))
        return true;
    int rival = 0;
    char *names[FL_MAX_COLUMNS];
    fl_row header = {.cells = names, .count = layout->header ? FL_MIN(layout->columns, FL_MAX_COLUMNS) : 0};
    for (size_t i = 0; i < header.count; i++)
        names[i] = (char *)fl_vocabulary_id(layout->header, i);
    if (layout->header)
        return fl_header_recognise(&header, FL_SESSION_COLUMN, &rival) != FL_NO_COLUMN &&
               fl_header_recognise(&header, FL_ITEM_COLUMN, &rival) != FL_NO_COLUMN;
    fl_dialect dialect;
    fl_error ignored;
    return fl_dialect_find(file, &(fl_columns){0}, &dialect, &ignored) == FL_OK && dialect.table &&
           dialect.columns[FL_TIME_COLUMN] != FL_NO_COLUMN;
}

/* Narrow files of whole numbers and words are left to the click logs. */
static bool detect(const char *path) {
    fl_log_files files = {0};
    fl_csv_layout layout = {0};
    fl_error ignored;
    bool listed = fl_csv_files_add(path, false, &files, &ignored) == FL_OK;
    const char *file = files.train.size > 0 ? files.train.data : files.test.data;
    bool found = listed && !fl_dialect_is_marked(file) &&
                 fl_csv_layout_find(file, (fl_csv_hints){0}, &layout, &ignored) == FL_OK &&
                 layout.separator != ' ' && layout.columns > 1 &&
                 (layout.fractions || (layout.columns >= WIDE && (layout.header || layout.even))) &&
                 !is_click_log(file, &layout);
    fl_vocabulary_release(layout.header);
    fl_log_files_free(&files);
    return found;
}

static bool could_be(const char *path) {
    fl_log_files files = {0};
    fl_error ignored;
    bool found = !fl_is_folder(path) || fl_csv_files_add(path, false, &files, &ignored) == FL_OK;
    fl_log_files_free(&files);
    return found;
}

static fl_status write_file(const char *folder, const char *name, const fl_dataset *dataset,
                            fl_error *error) {
    const fl_table *table = dataset->shape.table;
    fl_path path;
    FL_TRY(fl_path_join(&path, folder, name, error));
    fl_text text = {0};
    for (size_t i = 0; !table->nameless && i < table->count; i++)
        fl_csv_add_cell(&text, table->columns[i].name, i == 0);
    fl_text_add(&text, "\n", !table->nameless);
    for (size_t i = 0; i < dataset->size; i++) {
        const char *row = (const char *)dataset->row_texts->data + fl_record_of(dataset, i)->place;
        fl_text_add(&text, row, strlen(row));
    }
    fl_status status =
        text.failed ? FL_NO_MEMORY(error) : fl_file_write(path.text, text.data, text.size, error);
    fl_text_free(&text);
    return status;
}

static const char *const shard_files[] = {"train.csv", "test.csv", NULL};

static fl_status write_shard(const char *folder, const fl_dataset *train, const fl_dataset *test,
                             fl_error *error) {
    FL_TRY(write_file(folder, shard_files[0], train, error));
    return write_file(folder, shard_files[1], test, error);
}

const fl_data_format fl_csv_format = {.name = "csv",
                                      .kind = FL_SAMPLE_TABLE,
                                      .usual_files = FL_CSV_FILES,
                                      .detect = detect,
                                      .could_be = could_be,
                                      .load = load,
                                      .write = write_shard,
                                      .shard_files = shard_files,
                                      .reads_name = fl_is_csv_name};
