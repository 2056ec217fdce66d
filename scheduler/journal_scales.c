/* The journal's record of pooled scaling. Only jobs that have any have the table. */
#include "scheduler/database.h"

static const char schema[] = "CREATE TABLE IF NOT EXISTS scales (job TEXT, place INTEGER, mean REAL,"
                             " deviation REAL, PRIMARY KEY (job, place))";

typedef struct {
    fl_scale *scales;
    size_t room, rows;
    bool valid;
} reading;

static void take_scale(void *context, sqlite3_stmt *row) {
    reading *read = context;
    fl_scale scale = {sqlite3_column_double(row, 0), sqlite3_column_double(row, 1)};
    read->valid &= fl_scale_is_valid(scale);
    if (read->rows < read->room)
        read->scales[read->rows] = scale;
    read->rows++;
}

fl_status fl_journal_scales(fl_journal *journal, fl_scale *scales, size_t count, bool *found,
                            fl_error *error) {
    reading read = {scales, count, 0, true};
    FL_TRY(fl_database_execute(journal, schema, error));
    FL_TRY(fl_database_ask(
        journal,
        (fl_query){.sql = "SELECT mean, deviation FROM scales, job WHERE scales.job = job.id ORDER BY place",
                   .on_row = take_scale,
                   .context = &read},
        error));
    *found = read.rows > 0;
    if (*found && (read.rows != count || !read.valid))
        return FL_FAIL(error, "%s: the scaling is corrupt, so restore the journal from a copy",
                       journal->path.text);
    return FL_OK;
}

fl_status fl_journal_set_scales(fl_journal *journal, const fl_scale *scales, size_t count, fl_error *error) {
    FL_TRY(fl_database_execute(journal, "BEGIN", error));
    fl_status status = FL_OK;
    for (size_t i = 0; status == FL_OK && i < count; i++)
        status = fl_database_ask(
            journal,
            (fl_query){.sql = "INSERT INTO scales (job, mean, deviation, place) SELECT id, ?, ?, ? FROM job",
                       .reals = (const double[]){scales[i].mean, scales[i].deviation},
                       .real_count = 2,
                       .numbers = {(int64_t)i}},
            error);
    return fl_database_end(journal, status, error);
}
