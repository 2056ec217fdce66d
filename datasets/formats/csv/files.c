#include "datasets/formats/csv/files.h"

#include "datasets/text/lines.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

typedef enum { NO_TABLE, PLAIN_TEXT, TABLE } name_kind;

/* Cuts the ending off. */
static name_kind read_ending(char *name) {
    static const char *const endings[] = {".csv",   ".tsv",  ".data", ".tab", ".psv",
                                          ".train", ".test", ".dat",  ".txt"};
    char *dot = strrchr(name, '.');
    if (dot && strcasecmp(dot, ".gz") == 0) {
        *dot = '\0';
        dot = strrchr(name, '.');
    }
    for (size_t i = 0; dot && i < FL_COUNT(endings); i++) {
        if (strcasecmp(dot, endings[i]) == 0) {
            *dot = '\0';
            return i + 1 < FL_COUNT(endings) ? TABLE : PLAIN_TEXT;
        }
    }
    return NO_TABLE;
}

static name_kind kind_of(const char *path) {
    char name[NAME_MAX + 1];
    fl_format(name, sizeof name, "%s", fl_path_name(path));
    return read_ending(name);
}

bool fl_is_csv_name(const char *name) {
    return fl_is_log_name(name) && kind_of(name) != NO_TABLE;
}

static name_kind surest_kind(const fl_text *paths, name_kind least) {
    for (size_t at = 0; at < paths->size; at += strlen(paths->data + at) + 1)
        least = FL_MAX(least, kind_of(paths->data + at));
    return least;
}

static size_t add_paths(fl_text *list, const fl_text *paths, name_kind least) {
    size_t count = 0;
    for (size_t at = 0; at < paths->size; at += strlen(paths->data + at) + 1) {
        if (kind_of(paths->data + at) >= least) {
            fl_text_add(list, paths->data + at, strlen(paths->data + at) + 1);
            count++;
        }
    }
    return count;
}

/* Beside tables, a .txt file is a note. */
fl_status fl_csv_files_add(const char *path, bool for_test, fl_log_files *files, fl_error *error) {
    bool folder = fl_is_folder(path);
    if (!folder && !fl_is_text_file(path))
        return FL_REJECT(error, "%s is not text; if it is a spreadsheet or a Parquet file, save it as CSV",
                         path);
    fl_log_files found;
    fl_status status = fl_log_files_find(path, &found, error);
    name_kind least = folder ? surest_kind(&found.train, surest_kind(&found.test, PLAIN_TEXT)) : NO_TABLE;
    size_t count = add_paths(&files->test, &found.test, least);
    if (!for_test || count == 0)
        count += add_paths(for_test ? &files->test : &files->train, &found.train, least);
    fl_log_files_free(&found);
    FL_TRY(status);
    if (files->train.failed || files->test.failed)
        return FL_NO_MEMORY(error);
    return count > 0 ? FL_OK : FL_REJECT(error, "%s holds no " FL_CSV_FILES, path);
}

static void drop_split_word(char *name) {
    static const char *const words[] = {"training", "train", "testing", "test"};
    for (size_t i = 0; i < FL_COUNT(words); i++) {
        char *at = strcasestr(name, words[i]);
        char *end = at ? at + strlen(words[i]) : NULL;
        if (!at || (at > name && isalpha((unsigned char)at[-1])) || isalpha((unsigned char)*end))
            continue;
        if (at > name)
            at--;
        else
            end += strspn(end, "_-. ");
        memmove(at, end, strlen(end) + 1);
    }
}

void fl_csv_site_name(const char *path, char name[FL_MAX_ID_BYTES + 1]) {
    fl_format(name, FL_MAX_ID_BYTES + 1, "%s", fl_path_name(path));
    read_ending(name);
    drop_split_word(name);
    fl_path parent;
    fl_path_parent(&parent, path);
    if (!name[0])
        fl_format(name, FL_MAX_ID_BYTES + 1, "%s", fl_path_name(parent.text));
    if (!name[0])
        fl_format(name, FL_MAX_ID_BYTES + 1, "/");
    fl_make_printable(name);
    for (char *space = name; (space = strchr(space, ' '));)
        *space = '_';
}
