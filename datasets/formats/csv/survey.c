#include "datasets/formats/csv/survey.h"

#include "datasets/formats/csv/cells.h"
#include "datasets/formats/csv/reader.h"
#include "datasets/text/letters.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MOST_LISTED = 100, FEWEST_FOR_IDS = 20 };

typedef struct {
    fl_vocabulary *values; /* until there are too many */
    size_t most_numbers;   /* to keep there */
    bool is_label, overflows, repeats, fractions;
    int64_t numbers, words;             /* cells */
    int64_t number_values, word_values; /* different ones */
    json_t *first_word;                 /* a message about it */
} tally;

typedef struct {
    const fl_table_settings *settings;
    json_t *wishes;
    fl_table *draft; /* every column that is wanted is hashed, which asks nothing of its cells */
    tally *tallies;
    int64_t rows;
} survey;

static fl_status make_hints(const survey *self, fl_vocabulary *hints[2], fl_error *error) {
    int32_t index = 0;
    fl_error ignored; /* a name that no column can have is refused later */
    FL_TRY(fl_vocabulary_new(&hints[0], error));
    FL_TRY(fl_vocabulary_new(&hints[1], error));
    if (self->settings->label)
        fl_vocabulary_add(hints[0], self->settings->label, &index, &ignored);
    const char *name = NULL;
    json_t *wish = NULL;
    json_object_foreach(self->wishes, name, wish) {
        if (!strchr(name, '*') && !fl_cell_is_integer(name))
            fl_vocabulary_add(hints[0], name, &index, &ignored);
    }
    const json_t *missing = self->settings->missing;
    for (size_t i = 0; i < FL_MAX(json_array_size(missing), 1); i++) {
        const char *word = json_string_value(json_is_array(missing) ? json_array_get(missing, i) : missing);
        if (word)
            fl_vocabulary_add(hints[1], word, &index, &ignored);
    }
    return FL_OK;
}

/* That of the first file with a header, or else of the first with rows. */
static fl_status choose_layout(const survey *self, const fl_text *paths, fl_csv_layout *chosen,
                               fl_error *error) {
    fl_vocabulary *hints[2] = {0};
    fl_status status = make_hints(self, hints, error);
    for (size_t at = 0; status == FL_OK && !chosen->header && at < paths->size;
         at += strlen(paths->data + at) + 1) {
        fl_csv_layout layout;
        status = fl_csv_layout_find(paths->data + at, (fl_csv_hints){hints[0], hints[1]}, &layout, error);
        if (layout.header || chosen->columns == 0)
            *chosen = layout;
    }
    fl_vocabulary_release(hints[0]);
    fl_vocabulary_release(hints[1]);
    return status == FL_OK && chosen->columns == 0 ? FL_REJECT(error, "%s has no rows", paths->data) : status;
}

/* Whether the wishes name every column of the file, and so give the order of files with no header. */
static bool wishes_cover(const survey *self, const fl_csv_layout *layout) {
    size_t count = json_object_size(self->wishes);
    bool covers = count >= layout->columns && count <= FL_MAX(layout->columns, layout->width);
    const char *name = NULL;
    json_t *wish = NULL;
    json_object_foreach(self->wishes, name, wish) {
        covers &= !strchr(name, '*') && !fl_cell_is_integer(name) &&
                  (!layout->header || fl_vocabulary_find(layout->header, name) >= 0);
    }
    return covers;
}

static json_t *list_names(const survey *self, const fl_csv_layout *layout) {
    json_t *columns = json_array();
    void *wish = wishes_cover(self, layout) ? json_object_iter(self->wishes) : NULL;
    /* An empty cell at the end of every row is only a trailing separator. */
    size_t count = wish ? json_object_size(self->wishes) : FL_MAX(layout->columns + 1, layout->width) - 1;
    int failed = 0;
    for (size_t i = 0; i < count; i++) {
        json_t *name = wish             ? json_string(json_object_iter_key(wish))
                       : layout->header ? json_string(fl_vocabulary_id(layout->header, i))
                                        : json_sprintf("%zu", i + 1);
        failed |= json_array_append_new(columns, json_pack("{s:o, s:s}", "name", name, "type", "hashed"));
        wish = wish ? json_object_iter_next(self->wishes, wish) : NULL;
    }
    json_t *found = failed ? NULL : json_pack("{s:O}", "columns", columns);
    json_decref(columns);
    return found;
}

static bool wishes_for(const json_t *wish, const char *type) {
    const char *wished = json_string_value(json_object_get(wish, "type"));
    return wished && strcmp(wished, type) == 0;
}

static int draft_column(survey *self, json_t *column, size_t index) {
    const char *name = json_string_value(json_object_get(column, "name"));
    json_t *wish = fl_table_wish(self->wishes, name, index);
    tally *counts = &self->tallies[index];
    counts->is_label = fl_column_is_meant(self->settings->label, name, index);
    counts->most_numbers = counts->is_label || wishes_for(wish, "category") ? FL_MAX_CATEGORIES : MOST_LISTED;
    bool unwanted = wish ? wishes_for(wish, "ignore")
                         : json_is_array(self->settings->columns) || fl_starts_with(name, FL_UNNAMED_COLUMN);
    int failed = unwanted && !counts->is_label ? json_object_set_new(column, "type", json_string("ignore"))
                                               : json_object_set_new(column, "hash", json_integer(1));
    json_t *missing = json_object_get(wish, "missing");
    return failed | (missing ? json_object_set(column, "missing", missing) : 0);
}

static fl_status make_draft(survey *self, json_t *names, fl_error *error) {
    json_t *columns = json_object_get(names, "columns");
    self->tallies = calloc(json_array_size(columns) + 1, sizeof *self->tallies);
    int failed = !names || !self->tallies;
    for (size_t i = 0; !failed && i < json_array_size(columns); i++)
        failed = draft_column(self, json_array_get(columns, i), i);
    if (failed)
        return FL_NO_MEMORY(error);
    const char *key = NULL;
    FL_TRY(fl_table_settle(&(fl_table_settings){.missing = self->settings->missing}, names,
                           FL_TABLE_FOR_SCHEMA, &self->draft, &key, error));
    for (size_t i = 0; i < self->draft->count; i++)
        FL_TRY(fl_vocabulary_new(&self->tallies[i].values, error));
    return FL_OK;
}

static fl_status count_cell(fl_csv_reader *reader, const fl_table_column *column, tally *counts,
                            fl_error *error) {
    fl_csv_cell cell;
    FL_TRY(fl_csv_read(reader, column, &cell, error));
    if (cell.missing)
        return FL_OK;
    bool dash = !cell.numeric && fl_cell_is_no_number(cell.text);
    bool word = !cell.numeric && !dash;
    counts->numbers += cell.numeric;
    counts->fractions |= cell.value != floor(cell.value);
    if (word && counts->words++ == 0) {
        fl_error message;
        fl_csv_refuse(
            reader, column, cell.text,
            "among numbers; correct it, or add it to data.missing (--missing) if it means a missing value, "
            "or make the column a category in data.columns (--columns)",
            &message);
        counts->first_word = fl_json_text(message.message);
    }
    size_t size = fl_vocabulary_size(counts->values);
    if (size > FL_MAX_CATEGORIES || (cell.numeric && counts->number_values > (int64_t)counts->most_numbers))
        return FL_OK;
    char value[FL_MAX_ID_BYTES + 1];
    int32_t index = 0;
    counts->overflows |= !fl_format(value, sizeof value, "%s", fl_csv_spell(reader, &cell));
    for (size_t end = strlen(value); end > 1 && value[end - 1] == ' ';)
        value[--end] = '\0';
    FL_TRY(fl_vocabulary_add(counts->values, value, &index, error));
    bool fresh = (size_t)index == size;
    counts->repeats |= !fresh;
    counts->number_values += fresh && cell.numeric;
    counts->word_values += fresh && word;
    counts->overflows |=
        (size_t)index >= FL_MAX_CATEGORIES || counts->number_values > (int64_t)counts->most_numbers;
    return FL_OK;
}

static fl_status count_rows(survey *self, fl_csv_reader *reader, bool labels_only, fl_error *error) {
    for (;;) {
        FL_TRY(fl_csv_next(reader, error));
        if (reader->row.count == 0)
            return FL_OK;
        self->rows++;
        for (size_t i = 0; i < self->draft->count; i++)
            if (self->draft->columns[i].type != FL_COLUMN_IGNORED &&
                (!labels_only || self->tallies[i].is_label))
                FL_TRY(count_cell(reader, &self->draft->columns[i], &self->tallies[i], error));
    }
}

static fl_status count_files(survey *self, const fl_text *paths, bool labels_only, fl_error *error) {
    fl_status status = FL_OK;
    for (size_t at = 0; status == FL_OK && at < paths->size; at += strlen(paths->data + at) + 1) {
        fl_csv_reader reader;
        status = fl_csv_open(&reader, paths->data + at, self->draft, false, error);
        if (status == FL_OK)
            status = count_rows(self, &reader, labels_only, error);
        fl_csv_close(&reader);
    }
    return status;
}

/* Numbers by size, and then words, with those that differ only in case side by side. */
static int by_value(const void *first, const void *second) {
    const char *texts[] = {*(const char *const *)first, *(const char *const *)second};
    double values[2];
    for (size_t i = 0; i < 2; i++)
        if (!fl_parse_number(texts[i], &values[i]))
            values[i] = INFINITY;
    if (values[0] != values[1])
        return values[0] < values[1] ? -1 : 1;
    int order = fl_letters_compare(texts[0], texts[1]);
    return order != 0 ? order : strcmp(texts[0], texts[1]);
}

/* Male and MALE are one category, under the spelling that sorts last, but a and A are two. Nor does true add
 * anything to yes. */
static bool is_respelled(const char *const *sorted, size_t count, size_t index) {
    int32_t truth = fl_cell_truth(sorted[index]);
    for (size_t i = index + 1; truth >= 0 && i < count; i++)
        if (fl_cell_truth(sorted[i]) == truth)
            return true;
    return index + 1 < count && fl_letters_are_one_word(sorted[index], sorted[index + 1]);
}

static json_t *list_values(const tally *counts, bool only_numbers) {
    size_t count = fl_vocabulary_size(counts->values);
    const char **sorted = calloc(count + 1, sizeof *sorted);
    json_t *list = sorted ? json_array() : NULL;
    for (size_t i = 0; sorted && i < count; i++)
        sorted[i] = fl_vocabulary_id(counts->values, i);
    if (sorted)
        qsort((void *)sorted, count, sizeof *sorted, by_value);
    for (size_t i = 0; list && i < count; i++) {
        int64_t whole = 0;
        if ((only_numbers && fl_cell_is_no_number(sorted[i])) || is_respelled(sorted, count, i))
            continue;
        bool integer = strlen(sorted[i]) < 15 && fl_parse_integer(sorted[i], &whole);
        if (json_array_append_new(list, integer ? json_integer(whole) : json_string(sorted[i])) != 0) {
            json_decref(list);
            list = NULL;
        }
    }
    free((void *)sorted);
    return list;
}

static bool is_named_as_id(const char *name) {
    size_t size = strlen(name);
    return strcasecmp(name, "id") == 0 || strcasecmp(name, "index") == 0 || fl_ends_with(name, "Id") ||
           (size > 3 && strchr("_ -.", name[size - 3]) && strcasecmp(name + size - 2, "id") == 0);
}

/* Such a word is likelier a mistake, or a sign for a missing value, than a category. */
static bool has_stray_words(const tally *counts) {
    return counts->words > 0 && counts->numbers > counts->words &&
           counts->number_values >= 3 * counts->word_values;
}

/* Yes and no at one site, and 1 and 0 at another, would otherwise be four categories. */
static bool mixes_truths(const tally *counts) {
    bool mixes = counts->words > 0 && counts->numbers > 0;
    for (size_t i = 0; mixes && i < fl_vocabulary_size(counts->values); i++) {
        const char *value = fl_vocabulary_id(counts->values, i);
        mixes = fl_cell_truth(value) >= 0 || strcmp(value, "0") == 0 || strcmp(value, "1") == 0;
    }
    return mixes;
}

static const char *infer_type(const tally *counts, const char *name) {
    int64_t cells = counts->numbers + counts->words;
    bool unique = !counts->repeats && cells >= FEWEST_FOR_IDS && !counts->is_label;
    if (cells == 0)
        return "ignore";
    if (counts->words == 0)
        return unique && !counts->fractions && is_named_as_id(name) ? "ignore" : "number";
    if (unique && (!has_stray_words(counts) || is_named_as_id(name)))
        return "ignore";
    return fl_vocabulary_size(counts->values) > MOST_LISTED ? "hashed" : "category";
}

static json_t *describe(const survey *self) {
    json_t *columns = json_array();
    int failed = 0;
    for (size_t i = 0; i < self->draft->count; i++) {
        const tally *counts = &self->tallies[i];
        const char *name = self->draft->columns[i].name;
        json_t *column = json_pack("{s:s, s:s}", "name", name, "type", infer_type(counts, name));
        if (!counts->overflows && fl_vocabulary_size(counts->values) > 0)
            failed |= json_object_set_new(column, "values", list_values(counts, counts->words == 0));
        if (has_stray_words(counts) || mixes_truths(counts))
            failed |= json_object_set(column, "doubt", counts->first_word);
        failed |= json_array_append_new(columns, column);
    }
    json_t *found = failed ? NULL : json_pack("{s:O}", "columns", columns);
    json_decref(columns);
    return found;
}

static fl_status run(survey *self, const fl_log_files *files, json_t **found, fl_error *error) {
    const fl_text *paths = files->train.size > 0 ? &files->train : &files->test;
    FL_TRY(fl_table_wishes(self->settings, &self->wishes, error));
    fl_csv_layout layout = {0};
    fl_status status = choose_layout(self, paths, &layout, error);
    json_t *names = status == FL_OK ? list_names(self, &layout) : NULL;
    if (status == FL_OK)
        status = make_draft(self, names, error);
    json_decref(names);
    fl_vocabulary_release(layout.header);
    FL_TRY(status);
    FL_TRY(count_files(self, paths, false, error));
    if (self->rows == 0)
        return FL_REJECT(error, "%s has a header but no rows", paths->data);
    if (paths != &files->test && self->settings->label)
        FL_TRY(count_files(self, &files->test, true, error));
    *found = describe(self);
    return *found ? FL_OK : FL_NO_MEMORY(error);
}

fl_status fl_csv_survey(const fl_log_files *files, const fl_table_settings *settings, json_t **found,
                        fl_error *error) {
    *found = NULL;
    survey self = {.settings = settings};
    fl_status status = run(&self, files, found, error);
    for (size_t i = 0; self.draft && i < self.draft->count; i++) {
        fl_vocabulary_release(self.tallies[i].values);
        json_decref(self.tallies[i].first_word);
    }
    free(self.tallies);
    fl_table_release(self.draft);
    json_decref(self.wishes);
    return status;
}
