#include "datasets/formats/sessions/click_log.h"

#include "base/file.h"
#include "datasets/formats/sessions/dialect.h"
#include "datasets/storage.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef struct {
    int64_t time;
    int32_t session, item;
} click;

typedef struct {
    fl_dialect dialect; /* of the file being read */
    fl_vocabulary *item_ids, *session_ids;
    fl_text clicks;  /* click: the rows of tables */
    fl_text items;   /* int32_t: the clicks of finished sessions */
    fl_text lengths; /* size_t: of those sessions */
    size_t read;     /* clicks, of both kinds of file */
    int64_t one_click_sessions;
    int32_t last_session;
} click_log;

static fl_status count_click(click_log *log, fl_error *error) {
    if (++log->read > FL_MAX_CLICKS)
        return FL_REJECT(error, "there are more clicks than the limit of %d; divide them among trainers",
                         FL_MAX_CLICKS);
    return FL_OK;
}

/* Closes the session that the last `length` items make. */
static fl_status end_session(click_log *log, size_t length, fl_error *error) {
    if (log->items.failed)
        return FL_NO_MEMORY(error);
    if (length < 2) {
        log->items.size -= length * sizeof(int32_t);
        log->one_click_sessions += (int64_t)length;
        return FL_OK;
    }
    if (log->lengths.size / sizeof length == FL_MAX_SAMPLES)
        return FL_REJECT(error, "there are more sessions than the limit of %d; divide them among trainers",
                         FL_MAX_SAMPLES);
    fl_text_add(&log->lengths, &length, sizeof length);
    return log->lengths.failed ? FL_NO_MEMORY(error) : FL_OK;
}

/* A spreadsheet saves a long number as 2.14537E+08, and so makes one id of many. */
static fl_status check_unrounded(const char *id, fl_error *error) {
    if (!isdigit((unsigned char)id[0]) || (id[1] != '.' && id[1] != ','))
        return FL_OK;
    size_t decimals = strspn(id + 2, "0123456789");
    int64_t exponent = 0;
    if (!fl_starts_with(id + 2 + decimals, "E+") || !fl_parse_integer(id + 3 + decimals, &exponent) ||
        exponent <= (int64_t)decimals)
        return FL_OK;
    return FL_REJECT(error, "an id has been rounded to %s; export the log again with its ids as text", id);
}

/* A session may be printed as a list: [3, 1, 4]. */
static void remove_brackets(const fl_row *row) {
    char *last = row->cells[row->count - 1];
    if (row->cells[0][0] == '[' && fl_ends_with(last, "]")) {
        last[strlen(last) - 1] = '\0';
        row->cells[0]++;
    }
}

static fl_status add_line(void *context, const fl_row *row, fl_error *error) {
    click_log *log = context;
    if (log->dialect.separator == ',')
        remove_brackets(row);
    size_t length = 0;
    for (size_t i = 0; i < row->count; i++) {
        int32_t item = 0;
        if (!row->cells[i][0])
            continue;
        FL_TRY(count_click(log, error));
        FL_TRY(check_unrounded(row->cells[i], error));
        FL_TRY(fl_vocabulary_add(log->item_ids, row->cells[i], &item, error));
        fl_text_add(&log->items, &item, sizeof item);
        length++;
    }
    return end_session(log, length, error);
}

/* Taken for an id, a mark for a missing value would join unrelated clicks. */
static fl_status read_id(const fl_dialect *dialect, const fl_row *row, fl_column_role role, const char **id,
                         fl_error *error) {
    static const char *const marks[] = {"",    "na",   "n/a",     "nan",   "null",    "none",   "<na>",
                                        "\\n", "#n/a", "#value!", "#ref!", "#div/0!", "#name?", "#num!"};
    *id = fl_row_cell(row, (size_t)dialect->columns[role]);
    for (size_t i = 0; i < FL_COUNT(marks); i++)
        if (!isdigit((unsigned char)**id) && strcasecmp(*id, marks[i]) == 0)
            return FL_REJECT(error, "the %s is missing in column %d; fill it in, or remove the row",
                             fl_column_role_names[role], dialect->columns[role] + 1);
    return check_unrounded(*id, error);
}

/* A short row will do if a cell follows the last that is needed, which shows that one to be whole. */
static fl_status check_width(const fl_dialect *dialect, const fl_row *row, fl_error *error) {
    int last = dialect->date_column;
    for (size_t role = 0; role < FL_COLUMN_ROLES; role++)
        last = FL_MAX(last, dialect->columns[role]);
    if (row->count > dialect->width || row->width < FL_MIN((size_t)last + 2, dialect->width))
        return FL_REJECT(error,
                         "the row has %zu cell%s, but the table has %zu columns; correct it, or remove it",
                         row->width, row->width == 1 ? "" : "s", dialect->width);
    return FL_OK;
}

/* Files that were joined end to end repeat the header. */
static bool is_header(const fl_dialect *dialect, const fl_row *row) {
    for (size_t role = FL_SESSION_COLUMN; role <= FL_ITEM_COLUMN; role++)
        if (!dialect->headings[role][0] ||
            strcmp(fl_row_cell(row, (size_t)dialect->columns[role]), dialect->headings[role]) != 0)
            return row->line == dialect->header_line;
    return true;
}

static fl_status add_row(void *context, const fl_row *row, fl_error *error) {
    click_log *log = context;
    const fl_dialect *dialect = &log->dialect;
    click next = {.session = log->last_session};
    /* What stands above the header is a title, unless its time shows it to be a click. */
    if (is_header(dialect, row) ||
        (row->line < dialect->header_line &&
         (dialect->columns[FL_TIME_COLUMN] == FL_NO_COLUMN || row->count != dialect->width ||
          fl_dialect_read_time(dialect, row, &next.time, error) != FL_OK)))
        return FL_OK;
    const char *session = NULL;
    const char *item = NULL;
    FL_TRY(check_width(dialect, row, error));
    FL_TRY(read_id(dialect, row, FL_SESSION_COLUMN, &session, error));
    FL_TRY(read_id(dialect, row, FL_ITEM_COLUMN, &item, error));
    FL_TRY(fl_dialect_read_time(dialect, row, &next.time, error));
    FL_TRY(count_click(log, error));
    if (log->clicks.size == 0 ||
        strcmp(fl_vocabulary_id(log->session_ids, (size_t)next.session), session) != 0)
        FL_TRY(fl_vocabulary_add(log->session_ids, session, &next.session, error));
    FL_TRY(fl_vocabulary_add(log->item_ids, item, &next.item, error));
    log->last_session = next.session;
    fl_text_add(&log->clicks, &next, sizeof next);
    return log->clicks.failed ? FL_NO_MEMORY(error) : FL_OK;
}

typedef struct {
    int64_t start;
    int32_t id;
    uint32_t end, length; /* of its stretch of the order */
} session_span;

/* Clicks at the same time stay in the order of their rows. */
static int by_time(const void *first, const void *second, void *clicks) {
    uint32_t a = *(const uint32_t *)first;
    uint32_t b = *(const uint32_t *)second;
    int64_t times[] = {((const click *)clicks)[a].time, ((const click *)clicks)[b].time};
    return times[0] != times[1] ? (times[0] < times[1] ? -1 : 1) : (a > b) - (a < b);
}

static int by_start(const void *first, const void *second, void *session_ids) {
    const session_span *a = first;
    const session_span *b = second;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return fl_id_compare(fl_vocabulary_id(session_ids, (size_t)a->id),
                         fl_vocabulary_id(session_ids, (size_t)b->id));
}

/* A counting sort brings each session's rows together, so only short runs are sorted by comparison. */
static fl_status order_rows(click_log *log, session_span *spans, uint32_t *order, fl_error *error) {
    click *clicks = (void *)log->clicks.data;
    size_t count = log->clicks.size / sizeof *clicks;
    size_t sessions = fl_vocabulary_size(log->session_ids);
    for (size_t i = 0; i < count; i++)
        spans[clicks[i].session].length++;
    for (size_t i = 1; i < sessions; i++)
        spans[i].end = spans[i - 1].end + spans[i - 1].length;
    for (size_t i = 0; i < count; i++)
        order[spans[clicks[i].session].end++] = (uint32_t)i;
    for (size_t i = 0; i < sessions; i++) {
        uint32_t *own = order + spans[i].end - spans[i].length;
        qsort_r(own, spans[i].length, sizeof *own, by_time, clicks);
        spans[i].start = clicks[own[0]].time;
        spans[i].id = (int32_t)i;
        for (size_t j = 0; j < spans[i].length; j++) /* from here on `order` holds the items themselves */
            own[j] = (uint32_t)clicks[own[j]].item;
    }
    fl_text_free(&log->clicks);
    qsort_r(spans, sessions, sizeof *spans, by_start, log->session_ids);
    for (const session_span *span = spans; span < spans + sessions; span++) {
        fl_text_add(&log->items, order + span->end - span->length, span->length * sizeof *order);
        FL_TRY(end_session(log, span->length, error));
    }
    return FL_OK;
}

static fl_status finish_tables(click_log *log, fl_error *error) {
    if (log->clicks.size == 0)
        return FL_OK;
    session_span *spans = calloc(fl_vocabulary_size(log->session_ids), sizeof *spans);
    uint32_t *order = calloc(log->clicks.size / sizeof(click), sizeof *order);
    fl_status status = spans && order ? order_rows(log, spans, order, error) : FL_NO_MEMORY(error);
    free(spans);
    free(order);
    return status;
}

/* Numbered folders are sites, and each numbers its own sessions. */
static fl_status enter_folder(click_log *log, const char *path, fl_path *folder, fl_error *error) {
    fl_path parent;
    fl_path_parent(&parent, path);
    bool another_site =
        strcmp(parent.text, folder->text) != 0 && fl_cell_is_integer(fl_path_name(parent.text));
    *folder = parent;
    if (!another_site)
        return FL_OK;
    FL_TRY(finish_tables(log, error));
    fl_vocabulary_release(log->session_ids);
    log->session_ids = NULL;
    return fl_vocabulary_new(&log->session_ids, error);
}

static fl_status read_files(click_log *log, const fl_text *paths, const fl_columns *columns, json_t *files,
                            fl_error *error) {
    fl_path folder = {""};
    for (size_t at = 0; at < paths->size; at += strlen(paths->data + at) + 1) {
        const char *path = paths->data + at;
        FL_TRY(enter_folder(log, path, &folder, error));
        FL_TRY(fl_dialect_find(path, columns, &log->dialect, error));
        FL_TRY(
            fl_rows_each(path, log->dialect.separator, log->dialect.table ? add_row : add_line, log, error));
        fl_text reading = {0};
        fl_dialect_describe(&log->dialect, &reading);
        json_t *file = json_pack("{s:o, s:o}", "path", fl_json_text(path), "read_as",
                                 reading.failed ? NULL : fl_json_text(reading.data));
        fl_text_free(&reading);
        if (json_array_append_new(files, file) != 0)
            return FL_NO_MEMORY(error);
    }
    return finish_tables(log, error);
}

static fl_status make_dataset(const click_log *log, const fl_text *paths, json_t *files, fl_dataset **dataset,
                              fl_error *error) {
    const size_t *lengths = (const void *)log->lengths.data;
    size_t size = log->lengths.size / sizeof *lengths;
    FL_TRY(fl_sessions_new(&(fl_data_shape){.kind = FL_SAMPLE_SESSION}, log->item_ids, size,
                           log->items.size / sizeof(int32_t), dataset, error));
    fl_dataset *made = *dataset;
    for (size_t i = 0; i < size; i++)
        made->starts[i + 1] = made->starts[i] + lengths[i];
    if (size > 0)
        memcpy(made->items, log->items.data, log->items.size);
    made->counts.one_click_sessions = log->one_click_sessions;
    made->files = json_incref(files);
    for (size_t at = 0; at < paths->size; at += strlen(paths->data + at) + 1)
        FL_TRY(fl_dataset_add_origin(made, paths->data + at, error));
    return FL_OK;
}

fl_status fl_click_log_read(const fl_text *paths, const fl_columns *columns, fl_dataset **dataset,
                            fl_error *error) {
    click_log log = {0};
    json_t *files = json_array();
    fl_status status = fl_vocabulary_new(&log.item_ids, error);
    if (status == FL_OK)
        status = fl_vocabulary_new(&log.session_ids, error);
    if (status == FL_OK)
        status = read_files(&log, paths, columns, files, error);
    fl_vocabulary_release(log.session_ids);
    if (status == FL_OK)
        status = make_dataset(&log, paths, files, dataset, error);
    json_decref(files);
    fl_vocabulary_release(log.item_ids);
    fl_text_free(&log.clicks);
    fl_text_free(&log.items);
    fl_text_free(&log.lengths);
    return status;
}
