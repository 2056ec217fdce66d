#include "scheduler/journal.h"

#include "base/file.h"
#include "base/json.h"

#include <inttypes.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>

enum { FORMAT = 1 };

static const char schema[] =
    "CREATE TABLE job (id TEXT, run INTEGER, finished INTEGER, closed INTEGER, devices TEXT);"
    "CREATE TABLE rounds (round INTEGER PRIMARY KEY, line TEXT NOT NULL);"
    "CREATE TABLE checkpoints (round INTEGER PRIMARY KEY, generation INTEGER NOT NULL);"
    "CREATE TABLE participants (round INTEGER, trainer INTEGER, samples INTEGER,"
    " counted INTEGER, PRIMARY KEY (round, trainer)) WITHOUT ROWID;"
    "PRAGMA user_version = 1;";

struct fl_journal {
    sqlite3 *database;
    fl_path path;
};

void fl_round_records_free(fl_round_record *first) {
    while (first) {
        fl_round_record *next = first->next;
        fl_text_free(&first->line);
        free(first);
        first = next;
    }
}

static fl_status explain(const fl_journal *journal, fl_error *error) {
    int code = sqlite3_errcode(journal->database) & 0xFF;
    const char *mend = code == SQLITE_FULL || code == SQLITE_IOERR
                           ? "; if the disk is full, free some space and run the same command again"
                       : code == SQLITE_CORRUPT || code == SQLITE_NOTADB
                           ? "; the journal is corrupt, so restore it from a copy"
                           : "";
    return FL_FAIL(error, "%s: %s%s", journal->path.text, sqlite3_errmsg(journal->database), mend);
}

static fl_status execute(fl_journal *journal, const char *sql, fl_error *error) {
    return sqlite3_exec(journal->database, sql, NULL, NULL, NULL) == SQLITE_OK ? FL_OK
                                                                               : explain(journal, error);
}

/* One statement. `text`, if any, is parameter 1, and the numbers follow. */
typedef struct {
    const char *sql;
    const char *text;
    int64_t numbers[4];
    void (*on_row)(void *context, sqlite3_stmt *row);
    void *context;
} query;

static fl_status ask(fl_journal *journal, query request, fl_error *error) {
    sqlite3_stmt *statement = NULL;
    int result = sqlite3_prepare_v2(journal->database, request.sql, -1, &statement, NULL);
    int first = request.text ? 2 : 1;
    if (result == SQLITE_OK && request.text)
        result = sqlite3_bind_text(statement, 1, request.text, -1, SQLITE_STATIC);
    int count = result == SQLITE_OK ? sqlite3_bind_parameter_count(statement) - first + 1 : 0;
    for (int i = 0; i < FL_MIN(count, (int)FL_COUNT(request.numbers)); i++)
        sqlite3_bind_int64(statement, first + i, request.numbers[i]);
    while ((result == SQLITE_OK || result == SQLITE_ROW) && (result = sqlite3_step(statement)) == SQLITE_ROW)
        if (request.on_row)
            request.on_row(request.context, statement);
    fl_status status = result == SQLITE_DONE ? FL_OK : explain(journal, error);
    sqlite3_finalize(statement);
    return status;
}

static void take_number(void *number, sqlite3_stmt *row) {
    *(int64_t *)number = sqlite3_column_int64(row, 0);
}

static void take_text(void *text, sqlite3_stmt *row) {
    const unsigned char *value = sqlite3_column_text(row, 0);
    fl_text_add(text, value, (size_t)sqlite3_column_bytes(row, 0));
}

static fl_status end_transaction(fl_journal *journal, fl_status status, fl_error *error) {
    if (status == FL_OK)
        status = execute(journal, "COMMIT", error);
    if (status != FL_OK)
        sqlite3_exec(journal->database, "ROLLBACK", NULL, NULL, NULL);
    return status;
}

static fl_status adopt(fl_journal *journal, int64_t format, const uint8_t *job, uint64_t run,
                       fl_error *error) {
    char id[2 * FL_JOB_ID_BYTES + 1];
    fl_hex_encode(id, job, FL_JOB_ID_BYTES);
    if (format == 0)
        FL_TRY(execute(journal, schema, error));
    int64_t ours = 0;
    int64_t rounds = 0;
    FL_TRY(
        ask(journal, (query){"SELECT count(*) FROM job WHERE id = ?", id, {0}, take_number, &ours}, error));
    if (ours > 0)
        return FL_OK;
    FL_TRY(ask(journal, (query){"SELECT count(*) FROM rounds", NULL, {0}, take_number, &rounds}, error));
    if (rounds > 0)
        return FL_REJECT(error, "%s is the journal of a different job; choose another --state",
                         journal->path.text);
    FL_TRY(execute(journal, "DELETE FROM job; REPLACE INTO checkpoints VALUES (0, 0)", error));
    return ask(
        journal,
        (query){.sql = "INSERT INTO job VALUES (?, ?, 0, 0, '[]')", .text = id, .numbers = {(int64_t)run}},
        error);
}

static void take_verdict(void *sound, sqlite3_stmt *row) {
    const unsigned char *verdict = sqlite3_column_text(row, 0);
    *(bool *)sound = verdict && strcmp((const char *)verdict, "ok") == 0;
}

static fl_status prepare(fl_journal *journal, const uint8_t *job, uint64_t run, fl_error *error) {
    if (sqlite3_open(journal->path.text, &journal->database) != SQLITE_OK)
        return explain(journal, error);
    /* With an exclusive lock the write-ahead log needs no shared memory, so it works on network file systems.
     */
    FL_TRY(execute(journal, "PRAGMA locking_mode = EXCLUSIVE", error));
    int64_t format = 0;
    FL_TRY(ask(journal, (query){"PRAGMA user_version", NULL, {0}, take_number, &format}, error));
    if (format != 0)
        FL_TRY(fl_format_check(journal->path.text, format, FORMAT, error));
    bool sound = false;
    FL_TRY(ask(journal, (query){"PRAGMA quick_check(1)", NULL, {0}, take_verdict, &sound}, error));
    if (!sound)
        return FL_FAIL(error, "%s: the journal is corrupt, so restore it from a copy", journal->path.text);
    FL_TRY(execute(journal,
                   "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -256; BEGIN",
                   error));
    return end_transaction(journal, adopt(journal, format, job, run, error), error);
}

fl_status fl_journal_open(const char *path, const uint8_t *job, uint64_t run, fl_journal **journal,
                          fl_error *error) {
    *journal = calloc(1, sizeof **journal);
    if (!*journal)
        return FL_NO_MEMORY(error);
    fl_status status = fl_path_format(&(*journal)->path, error, "%s", path);
    if (status == FL_OK)
        status = prepare(*journal, job, run, error);
    if (status != FL_OK) {
        fl_journal_close(*journal);
        *journal = NULL;
    }
    return status;
}

void fl_journal_close(fl_journal *journal) {
    if (journal)
        sqlite3_close(journal->database);
    free(journal);
}

static void take_history(void *context, sqlite3_stmt *row) {
    fl_history *history = context;
    history->run = (uint64_t)sqlite3_column_int64(row, 0);
    history->finished = sqlite3_column_int64(row, 1);
    history->closed = sqlite3_column_int(row, 2) != 0;
    if (history->checkpoint_count < FL_JOURNAL_CHECKPOINTS)
        history->checkpoints[history->checkpoint_count++] =
            (fl_durable_round){sqlite3_column_int64(row, 3), (uint64_t)sqlite3_column_int64(row, 4)};
}

fl_status fl_journal_history(fl_journal *journal, fl_history *history, fl_error *error) {
    *history = (fl_history){0};
    FL_TRY(ask(
        journal,
        (query){"SELECT run, finished, closed, round, generation FROM job, checkpoints ORDER BY round DESC",
                NULL,
                {0},
                take_history,
                history},
        error));
    return history->checkpoint_count > 0 ? FL_OK
                                         : FL_FAIL(error, "%s lists no checkpoint", journal->path.text);
}

static fl_status add_rounds(fl_journal *journal, const fl_round_record *records, fl_durable_round checkpoint,
                            const char *devices, fl_error *error) {
    for (const fl_round_record *record = records; record; record = record->next) {
        FL_TRY(ask(journal,
                   (query){.sql = "INSERT INTO rounds (line, round) VALUES (?, ?)",
                           .text = record->line.data,
                           .numbers = {record->round}},
                   error));
        for (const fl_participant *one = record->participants;
             one < record->participants + record->participant_count; one++)
            FL_TRY(ask(journal,
                       (query){.sql = "INSERT INTO participants VALUES (?, ?, ?, ?)",
                               .numbers = {record->round, one->trainer, one->samples, one->counted}},
                       error));
    }
    FL_TRY(ask(journal,
               (query){.sql = "INSERT INTO checkpoints VALUES (?, ?)",
                       .numbers = {checkpoint.round, (int64_t)checkpoint.generation}},
               error));
    FL_TRY(ask(journal,
               (query){.sql = "DELETE FROM checkpoints WHERE round NOT IN (SELECT round FROM checkpoints "
                              "ORDER BY round DESC LIMIT ?)",
                       .numbers = {FL_JOURNAL_CHECKPOINTS}},
               error));
    return ask(journal, (query){.sql = "UPDATE job SET devices = ?", .text = devices}, error);
}

fl_status fl_journal_commit(fl_journal *journal, const fl_round_record *records, fl_durable_round checkpoint,
                            const char *devices, fl_error *error) {
    FL_TRY(execute(journal, "BEGIN", error));
    return end_transaction(journal, add_rounds(journal, records, checkpoint, devices, error), error);
}

fl_status fl_journal_rewind(fl_journal *journal, int64_t round, fl_error *error) {
    static const char *const statements[] = {"DELETE FROM rounds WHERE round > ?",
                                             "DELETE FROM participants WHERE round > ?",
                                             "DELETE FROM checkpoints WHERE round > ?",
                                             "UPDATE job SET finished = 0, closed = 0 WHERE finished > ?"};
    FL_TRY(execute(journal, "BEGIN", error));
    fl_status status = FL_OK;
    for (size_t i = 0; i < FL_COUNT(statements) && status == FL_OK; i++)
        status = ask(journal, (query){.sql = statements[i], .numbers = {round}}, error);
    return end_transaction(journal, status, error);
}

fl_status fl_journal_set_finished(fl_journal *journal, int64_t round, bool closed, fl_error *error) {
    return ask(journal, (query){.sql = "UPDATE job SET finished = ?, closed = ?", .numbers = {round, closed}},
               error);
}

static fl_status collect(fl_journal *journal, const char *sql, void (*on_row)(void *, sqlite3_stmt *),
                         fl_text *text, fl_error *error) {
    FL_TRY(ask(journal, (query){sql, NULL, {0}, on_row, text}, error));
    return text->failed ? FL_NO_MEMORY(error) : FL_OK;
}

fl_status fl_journal_lines(fl_journal *journal, fl_text *lines, fl_error *error) {
    return collect(journal, "SELECT line FROM rounds ORDER BY round", take_text, lines, error);
}

fl_status fl_journal_devices(fl_journal *journal, fl_text *devices, fl_error *error) {
    return collect(journal, "SELECT devices FROM job", take_text, devices, error);
}

static void take_trainer(void *list, sqlite3_stmt *row) {
    fl_trainer_history one = {(uint32_t)sqlite3_column_int64(row, 0), (uint32_t)sqlite3_column_int64(row, 1),
                              (uint32_t)sqlite3_column_int64(row, 2), (uint32_t)sqlite3_column_int64(row, 3)};
    fl_text_add(list, &one, sizeof one);
}

fl_status fl_journal_trainers(fl_journal *journal, fl_text *list, fl_error *error) {
    /* With one max() in the query, SQLite takes `samples` from that max's row: the last round that counted.
     */
    return collect(
        journal,
        "SELECT trainer, samples, sum(counted), max(round * counted) FROM participants GROUP BY trainer",
        take_trainer, list, error);
}
