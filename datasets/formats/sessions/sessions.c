/* Click logs: tables with a click in each row, and files with a session in each line. */
#include "datasets/format.h"
#include "datasets/formats/sessions/click_log.h"
#include "datasets/formats/sessions/dialect.h"
#include "datasets/formats/sessions/files.h"
#include "datasets/storage.h"

#include <string.h>

#define USUAL_FILES                                                                                          \
    "click logs as text (a table of session, item and time, or a session a line), gzipped or not"

static fl_status load_files(const char *path, const fl_log_files *files, const fl_columns *columns,
                            fl_dataset **train, fl_dataset **test, fl_error *error) {
    if (files->train.size == 0 && files->test.size == 0)
        return FL_REJECT(error, "%s holds no " USUAL_FILES, path);
    if (files->train.size == 0 && !test)
        return FL_REJECT(error, "%s holds only test files; name a folder with training files too", path);
    if (train && files->train.size > 0)
        FL_TRY(fl_click_log_read(&files->train, columns, train, error));
    return test && files->test.size > 0 ? fl_click_log_read(&files->test, columns, test, error) : FL_OK;
}

static fl_status load(const char *path, const fl_data_source *source, fl_dataset **train, fl_dataset **test,
                      fl_error *error) {
    fl_log_files files;
    fl_status status = fl_log_files_find(path, &files, error);
    if (status == FL_OK)
        status = load_files(path, &files, &source->columns, train, test, error);
    fl_log_files_free(&files);
    return status;
}

static bool lists_text(const fl_text *paths) {
    for (size_t at = 0; at < paths->size; at += strlen(paths->data + at) + 1)
        if (fl_is_text_file(paths->data + at))
            return true;
    return false;
}

static bool detect(const char *path) {
    fl_log_files files;
    fl_error ignored;
    bool found = fl_log_files_find(path, &files, &ignored) != FL_OK || lists_text(&files.train) ||
                 lists_text(&files.test);
    fl_log_files_free(&files);
    return found;
}

static void add_id(fl_text *text, const char *id) {
    if (!strpbrk(id, " \"#`") && !fl_starts_with(id, "\xEF\xBB\xBF")) { /* a line loses a byte-order mark */
        fl_text_add(text, id, strlen(id));
        return;
    }
    fl_text_add(text, "\"", 1);
    for (; *id; id++)
        fl_text_add(text, *id == '"' ? "\"\"" : id, *id == '"' ? 2 : 1);
    fl_text_add(text, "\"", 1);
}

static fl_status write_file(const char *folder, const char *name, const fl_dataset *dataset,
                            fl_error *error) {
    fl_path path;
    FL_TRY(fl_path_join(&path, folder, name, error));
    fl_text text = {0};
    fl_text_printf(&text, FL_LINES_MARK "\n");
    for (size_t session = 0; session < dataset->size; session++) {
        size_t line_start = text.size;
        for (size_t i = dataset->starts[session]; i < dataset->starts[session + 1]; i++) {
            /* A line must stay readable, so a session of megabytes goes on in the next, one click back. */
            if (text.size - line_start > FL_MAX_LINE_BYTES / 2) {
                fl_text_add(&text, "\n", 1);
                line_start = text.size;
                i--;
            }
            add_id(&text, fl_sessions_item_id(dataset, i));
            fl_text_add(&text, i + 1 < dataset->starts[session + 1] ? " " : "\n", 1);
        }
    }
    fl_status status =
        text.failed ? FL_NO_MEMORY(error) : fl_file_write(path.text, text.data, text.size, error);
    fl_text_free(&text);
    return status;
}

static const char *const shard_files[] = {"train.txt", "test.txt", NULL};

static fl_status write_shard(const char *folder, const fl_dataset *train, const fl_dataset *test,
                             fl_error *error) {
    FL_TRY(write_file(folder, shard_files[0], train, error));
    return write_file(folder, shard_files[1], test, error);
}

const fl_data_format fl_sessions_format = {.name = "sessions",
                                           .kind = FL_SAMPLE_SESSION,
                                           .usual_files = USUAL_FILES,
                                           .detect = detect,
                                           .load = load,
                                           .write = write_shard,
                                           .shard_files = shard_files,
                                           .reads_name = fl_is_log_name};
