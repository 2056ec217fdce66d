/* Finds a table's session, item and time columns: from the user's word, then the header, then the values. */
#include "datasets/formats/sessions/dialect.h"
#include "datasets/vocabulary.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* How many times closer in time the repeats of one column must be than those of the other, for it to be the
 * session. More is asked where that would put the item first, which is unusual. */
enum { EVIDENCE_ROWS = 50000, USUAL_ORDER_MARGIN = 3, UNUSUAL_ORDER_MARGIN = 10 };

typedef struct {
    const fl_table_start *table;
    fl_dialect *dialect;
    bool settled[FL_COLUMN_ROLES];
} inquiry;

fl_time_form fl_column_time_form(const fl_table_start *table, size_t column) {
    size_t votes[FL_TIME_DATE_TIME + 1] = {0};
    int64_t time = 0;
    for (size_t i = 0; i < table->count; i++)
        votes[fl_time_parse(fl_row_cell(&table->rows[i], column), &time)]++;
    for (int form = FL_TIME_DATE_TIME; form > FL_TIME_NONE; form--)
        if (2 * votes[form] > table->count ||
            (form >= FL_TIME_DATE && 2 * votes[form] == table->count && votes[form] > 0))
            return (fl_time_form)form;
    return FL_TIME_NONE;
}

/* The message shows the first row, so that the user can name the columns without opening the file. */
static fl_status ambiguous(const inquiry *self, const char *cause, fl_error *error) {
    const fl_row *row = self->table->header ? self->table->header : self->table->rows;
    char cells[300] = "";
    for (size_t i = 0; i < row->count; i++)
        fl_append(cells, sizeof cells, "%s%zu '%.40s'", i ? ", " : "", i + 1, row->cells[i]);
    fl_make_printable(cells);
    return FL_REJECT(
        error,
        "%s:%" PRId64 ": %s. The columns are %s. Name them, as in data.columns: {session: 1, item: "
        "2, time: 3} or --columns session=1,item=2,time=3 (time=none keeps the rows' order)%s",
        self->table->path, row->line, cause, cells,
        self->table->header ? "" : "; or, if each line is a session, set data.layout or --layout to lines");
}

static bool is_taken(const inquiry *self, int column) {
    for (size_t role = 0; role < FL_COLUMN_ROLES; role++)
        if (self->dialect->columns[role] == column)
            return true;
    return column == self->dialect->date_column;
}

static void settle(inquiry *self, fl_column_role role, int column) {
    self->dialect->columns[role] = column;
    self->settled[role] = true;
}

static fl_status follow_user(inquiry *self, fl_column_role role, const char *name, fl_error *error) {
    int64_t number = 0;
    int column = self->table->header ? fl_header_find(self->table->header, name) : FL_NO_COLUMN;
    if (fl_parse_integer(name, &number))
        column = number >= 1 && number <= (int64_t)self->dialect->width ? (int)number - 1 : FL_NO_COLUMN;
    bool timeless = role == FL_TIME_COLUMN && strcmp(name, "none") == 0;
    if (!timeless && (column == FL_NO_COLUMN || is_taken(self, column))) {
        char cause[256];
        fl_format(cause, sizeof cause, "the %s is said to be in column '%s', which %s",
                  fl_column_role_names[role], name,
                  column == FL_NO_COLUMN ? "is not there" : "is named for something else too");
        return ambiguous(self, cause, error);
    }
    settle(self, role, timeless ? FL_NO_COLUMN : column);
    return FL_OK;
}

static fl_status follow_header(inquiry *self, fl_column_role role, fl_error *error) {
    int rival = 0;
    int column = fl_header_recognise(self->table->header, role, &rival);
    if (rival != FL_NO_COLUMN && !is_taken(self, rival) && !is_taken(self, column)) {
        char cause[128];
        fl_format(cause, sizeof cause, "the %s is ambiguous: it could be column %d or %d",
                  fl_column_role_names[role], column + 1, rival + 1);
        return ambiguous(self, cause, error);
    }
    column = is_taken(self, column) ? rival : column;
    if (column != FL_NO_COLUMN && !is_taken(self, column))
        settle(self, role, column);
    return FL_OK;
}

/* How many free columns hold times of this form, and the last of them. */
static size_t find_times(const inquiry *self, fl_time_form form, int *found) {
    size_t count = 0;
    for (int column = 0; column < (int)self->dialect->width; column++) {
        if (!is_taken(self, column) && fl_column_time_form(self->table, (size_t)column) == form) {
            *found = column;
            count++;
        }
    }
    return count;
}

/* A column says nothing if it is empty throughout; or, with `or_constant`, the same throughout. */
static bool is_idle(const fl_table_start *table, size_t column, bool or_constant) {
    const char *same = or_constant && table->count > 0 ? fl_row_cell(table->rows, column) : "";
    for (size_t i = 0; i < table->count; i++)
        if (strcmp(fl_row_cell(&table->rows[i], column), same) != 0)
            return false;
    return true;
}

/* Counts the free columns that are not idle, and gives the first two. */
static size_t find_free(const inquiry *self, bool skip_constant, int found[2]) {
    size_t count = 0;
    for (int column = 0; column < (int)self->dialect->width; column++) {
        if (is_taken(self, column) || is_idle(self->table, (size_t)column, skip_constant))
            continue;
        if (count < 2)
            found[count] = column;
        count++;
    }
    return count;
}

/* A column called date cannot order a day's clicks, so it gives way to one with times of day. */
static void prefer_finer_time(inquiry *self) {
    int column = self->dialect->columns[FL_TIME_COLUMN];
    if (column == FL_NO_COLUMN || fl_column_time_form(self->table, (size_t)column) != FL_TIME_DATE)
        return;
    if (find_times(self, FL_TIME_DATE_TIME, &column) + find_times(self, FL_TIME_CLOCK, &column) > 0) {
        self->dialect->columns[FL_TIME_COLUMN] = FL_NO_COLUMN;
        self->settled[FL_TIME_COLUMN] = false;
    }
}

/* A name such as date, position or time_ms is not enough where another column plainly holds moments. */
static fl_status check_no_truer_time(const inquiry *self, fl_error *error) {
    int column = self->dialect->columns[FL_TIME_COLUMN];
    fl_time_form form =
        column == FL_NO_COLUMN ? FL_TIME_NONE : fl_column_time_form(self->table, (size_t)column);
    int rival = 0;
    if ((form != FL_TIME_COUNT && form != FL_TIME_DATE) ||
        find_times(self, FL_TIME_EPOCH, &rival) + find_times(self, FL_TIME_DATE_TIME, &rival) == 0)
        return FL_OK;
    char cause[128];
    fl_format(cause, sizeof cause, "the time is ambiguous: it could be column %d or %d", column + 1,
              rival + 1);
    return ambiguous(self, cause, error);
}

static fl_status infer_time(inquiry *self, fl_error *error) {
    static const fl_time_form finest_first[] = {FL_TIME_DATE_TIME, FL_TIME_CLOCK, FL_TIME_EPOCH,
                                                FL_TIME_DATE};
    int found[2] = {0};
    for (size_t i = 0; i < FL_COUNT(finest_first) && !self->settled[FL_TIME_COLUMN]; i++) {
        size_t count = find_times(self, finest_first[i], found);
        if (count > 1)
            return ambiguous(self, "the time is ambiguous: more than one column holds times", error);
        if (count == 1)
            settle(self, FL_TIME_COLUMN, found[0]);
    }
    if (self->settled[FL_TIME_COLUMN])
        return FL_OK;
    if (!self->settled[FL_SESSION_COLUMN] || !self->settled[FL_ITEM_COLUMN] ||
        find_free(self, true, found) > 0)
        return ambiguous(self, "the columns are ambiguous: none is plainly the time", error);
    return FL_OK;
}

/* A time of day needs its date. */
static fl_status join_date(inquiry *self, fl_error *error) {
    int column = self->dialect->columns[FL_TIME_COLUMN];
    if (column == FL_NO_COLUMN || fl_column_time_form(self->table, (size_t)column) != FL_TIME_CLOCK)
        return FL_OK;
    if (find_times(self, FL_TIME_DATE, &column) != 1)
        return ambiguous(self, "the time is ambiguous: it is a time of day, and no one column has its date",
                         error);
    self->dialect->date_column = column;
    return FL_OK;
}

/* What the rows show of one column. */
typedef struct {
    int column;
    fl_vocabulary *values;
    double *latest; /* for each value, the time of its last row so far */
    double gaps;    /* the sum of the times between a value's rows */
    size_t repeats;
} evidence;

static fl_status note_row(evidence *seen, const fl_row *row, double time, fl_error *error) {
    size_t before = fl_vocabulary_size(seen->values);
    int32_t index = 0;
    fl_status status = fl_vocabulary_add(seen->values, fl_row_cell(row, (size_t)seen->column), &index, error);
    if (status != FL_OK)
        return status == FL_INVALID ? FL_OK : status;
    if ((size_t)index < before) {
        seen->gaps += fabs(time - seen->latest[index]);
        seen->repeats++;
    }
    seen->latest[index] = time;
    return FL_OK;
}

/* Malformed rows are passed over here, and reported when the file is read. */
static fl_status gather(const inquiry *self, evidence *seen, size_t count, double *span, fl_error *error) {
    for (size_t i = 0; i < count; i++) {
        FL_TRY(fl_vocabulary_new(&seen[i].values, error));
        seen[i].latest = calloc(EVIDENCE_ROWS, sizeof *seen[i].latest);
        if (!seen[i].latest)
            return FL_NO_MEMORY(error);
    }
    fl_rows *rows = NULL;
    fl_row row;
    double earliest = INFINITY;
    double latest = -INFINITY;
    fl_status status = fl_rows_open(self->table->path, self->dialect->separator, &rows, error);
    for (size_t read = 0; status == FL_OK && read < EVIDENCE_ROWS; read++) {
        int64_t time = 0;
        status = fl_rows_next(rows, &row, error);
        if (status != FL_OK || row.count == 0)
            break;
        if (fl_dialect_read_time(self->dialect, &row, &time, error) != FL_OK)
            continue;
        earliest = fmin(earliest, (double)time);
        latest = fmax(latest, (double)time);
        for (size_t i = 0; status == FL_OK && i < count; i++)
            status = note_row(&seen[i], &row, (double)time, error);
    }
    fl_rows_close(rows);
    *span = latest - earliest;
    return status;
}

/* Two rows drawn at random lie a third of the span apart, which stands in where no value repeats. */
static double mean_gap(const evidence *seen, double span) {
    return seen->repeats > 0 ? seen->gaps / (double)seen->repeats : span / 3;
}

/* A session's clicks are close in time, and an item's are spread out. The RecSys 2015 layout (session, time,
 * item, category) is taken at its word unless the values speak against it. */
static fl_status weigh_columns(inquiry *self, const int pair[2], bool recsys, fl_error *error) {
    evidence seen[] = {{.column = pair[0]}, {.column = pair[1]}, {.column = pair[1] + 1}};
    double span = 0;
    fl_status status = gather(self, seen, recsys ? 3 : 2, &span, error);
    if (status == FL_OK) {
        double first = mean_gap(&seen[0], span);
        double second = mean_gap(&seen[1], span);
        bool reversed = second * UNUSUAL_ORDER_MARGIN < first;
        bool usual = recsys ? (!reversed || seen[1].repeats < FL_GLIMPSE_ROWS) &&
                                  fl_vocabulary_size(seen[1].values) >= fl_vocabulary_size(seen[2].values)
                            : first * USUAL_ORDER_MARGIN < second;
        if (usual || (reversed && !recsys)) {
            settle(self, FL_SESSION_COLUMN, pair[!usual]);
            settle(self, FL_ITEM_COLUMN, pair[usual]);
        }
    }
    for (size_t i = 0; i < FL_COUNT(seen); i++) {
        fl_vocabulary_release(seen[i].values);
        free(seen[i].latest);
    }
    return status;
}

static fl_status infer_ids(inquiry *self, fl_error *error) {
    const fl_dialect *dialect = self->dialect;
    size_t wanted = (size_t)!self->settled[FL_SESSION_COLUMN] + (size_t)!self->settled[FL_ITEM_COLUMN];
    int found[2] = {0};
    bool enough = find_free(self, false, found) == wanted || find_free(self, true, found) == wanted;
    bool recsys = !self->table->header && dialect->width == 4 && dialect->columns[FL_TIME_COLUMN] == 1;
    if (wanted == 1 && enough)
        settle(self, self->settled[FL_SESSION_COLUMN] ? FL_ITEM_COLUMN : FL_SESSION_COLUMN, found[0]);
    if (wanted == 2 && recsys)
        FL_TRY(weigh_columns(self, (int[]){0, 2}, true, error));
    if (wanted == 2 && enough && !self->settled[FL_SESSION_COLUMN])
        FL_TRY(weigh_columns(self, found, false, error));
    if (self->settled[FL_SESSION_COLUMN] && self->settled[FL_ITEM_COLUMN])
        return FL_OK;
    return ambiguous(self, "the columns are ambiguous: nothing shows which is the session and which the item",
                     error);
}

fl_status fl_dialect_assign_roles(const fl_table_start *table, const fl_columns *given, fl_dialect *dialect,
                                  fl_error *error) {
    inquiry self = {.table = table, .dialect = dialect};
    dialect->date_column = FL_NO_COLUMN;
    for (fl_column_role role = 0; role < FL_COLUMN_ROLES; role++)
        dialect->columns[role] = FL_NO_COLUMN;
    for (fl_column_role role = 0; role < FL_COLUMN_ROLES; role++)
        if (given->names[role][0])
            FL_TRY(follow_user(&self, role, given->names[role], error));
    for (fl_column_role role = 0; role < FL_COLUMN_ROLES; role++)
        if (table->header && !self.settled[role])
            FL_TRY(follow_header(&self, role, error));
    if (!given->names[FL_TIME_COLUMN][0])
        prefer_finer_time(&self);
    FL_TRY(infer_time(&self, error));
    FL_TRY(join_date(&self, error));
    FL_TRY(infer_ids(&self, error));
    if (!given->names[FL_TIME_COLUMN][0])
        FL_TRY(check_no_truer_time(&self, error));
    int time = dialect->columns[FL_TIME_COLUMN];
    dialect->epoch_times = time != FL_NO_COLUMN && fl_column_time_form(table, (size_t)time) == FL_TIME_EPOCH;
    for (fl_column_role role = 0; table->header && role < FL_COLUMN_ROLES; role++) {
        fl_format(dialect->headings[role], sizeof dialect->headings[role], "%s",
                  fl_row_cell(table->header, (size_t)dialect->columns[role]));
        fl_make_printable(dialect->headings[role]);
    }
    return FL_OK;
}
