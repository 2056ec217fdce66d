/* What fl_data takes and says of tables. */
#include "base/log.h"
#include "base/yaml.h"
#include "datasets/clicks.h"
#include "datasets/fl_data/commands.h"
#include "datasets/format.h"
#include "datasets/table_rows.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* "a,b" is a list of words. `pairs` also takes "a=number,b=ignore", and YAML as in a recipe. */
static fl_status parse_list(const char *text, bool pairs, json_t **value, fl_error *error) {
    if (pairs && strchr("[{", text[0]) && text[0]) {
        FL_TRY(fl_yaml_parse(text, strlen(text), "--columns", value, NULL, error));
        return FL_OK;
    }
    pairs = pairs && strchr(text, '=');
    *value = pairs ? json_object() : json_array();
    int failed = 0;
    for (const char *at = text; *(at += strspn(at, ", ")); at += strcspn(at, ",")) {
        char word[2 * FL_MAX_ID_BYTES];
        fl_format(word, sizeof word, "%.*s", (int)FL_MIN(strcspn(at, ","), sizeof word), at);
        fl_make_printable(word);
        char *equals = pairs ? strrchr(word, '=') : NULL;
        if (equals)
            *equals = '\0';
        failed |= pairs ? json_object_set_new(*value, word, json_string(equals ? equals + 1 : "auto"))
                        : json_array_append_new(*value, json_string(word));
    }
    return failed ? FL_NO_MEMORY(error) : FL_OK;
}

fl_status fl_apply_table_options(fl_data_source *source, fl_table_options *options, const char **columns,
                                 fl_error *error) {
    bool given = options->label || options->site || options->missing || options->positive;
    bool named = source->format && strcmp(source->format, "auto") != 0;
    bool for_clicks =
        *columns && (strstr(*columns, "session=") || strstr(*columns, "item=") || strstr(*columns, "time="));
    bool lists_names = *columns && !strchr(*columns, '=');
    if (given && named && strcmp(source->format, "csv") != 0)
        return FL_REJECT(error, "--label, --site, --missing and --positive are for the format csv, not %s",
                         source->format);
    if (!named && !given && for_clicks)
        source->format = "sessions";
    else if (!named && (given || lists_names ||
                        (*columns && fl_data_format_guess(NULL, source->path) == &fl_csv_format)))
        source->format = "csv";
    if (!source->format || strcmp(source->format, "csv") != 0)
        return FL_OK;
    fl_table_settings *settings = &options->settings;
    settings->label = options->label;
    settings->site = options->site;
    source->table = settings;
    if (*columns)
        FL_TRY(parse_list(*columns, true, &settings->columns, error));
    *columns = NULL;
    if (options->missing)
        FL_TRY(parse_list(options->missing, false, &settings->missing, error));
    return options->positive ? parse_list(options->positive, false, &settings->positive, error) : FL_OK;
}

void fl_table_options_free(fl_table_options *options) {
    json_decref(options->settings.columns);
    json_decref(options->settings.missing);
    json_decref(options->settings.positive);
}

static json_t *describe(const fl_data_shape *shape, char *words, size_t size) {
    const fl_table *table = shape->table;
    fl_format(words, size, "rows of %s", fl_table_summarise(table).text);
    json_t *keys = json_deep_copy(table->description);
    if (table->label && !fl_table_regresses(table))
        json_object_set_new(keys, "classes", json_integer(shape->classes));
    return keys;
}

static json_t *count_classes(const fl_dataset *dataset, fl_text *lines) {
    fl_data_shape shape = fl_dataset_shape(dataset);
    int64_t *counts = calloc((size_t)shape.classes, sizeof *counts);
    json_t *labels = counts ? json_array() : NULL;
    for (size_t i = 0; counts && i < fl_dataset_size(dataset); i++)
        counts[fl_dataset_labels(dataset)[i]]++;
    for (size_t label = 0; labels && label < (size_t)shape.classes; label++) {
        fl_text_printf(lines, "%s %s: %" PRId64, label ? "," : "; by label,",
                       fl_vocabulary_id(shape.vocabulary, label), counts[label]);
        lines->failed |= json_array_append_new(labels, json_integer(counts[label])) != 0;
    }
    free(counts);
    return labels;
}

static json_t *tally(const fl_dataset *dataset, const char *split, fl_text *lines) {
    fl_row_counts counts = {0};
    fl_row_counts_add(&counts, dataset);
    fl_row_counts_warn(&counts);
    json_t *files = fl_dataset_files(dataset);
    fl_text_printf(lines, "  %-5s %8zu rows, %" PRId64 " cells missing", split, fl_dataset_size(dataset),
                   counts.missing);
    json_t *labels = fl_dataset_shape(dataset).classes > 1 ? count_classes(dataset, lines) : NULL;
    fl_text_printf(lines, "\n");
    for (size_t i = 0; i < json_array_size(files); i++)
        fl_text_printf(lines, "        %s\n", fl_describe_file(json_array_get(files, i)).text);
    return json_pack("{s:I, s:o*, s:I, s:I, s:I, s:o}", "samples", (json_int_t)fl_dataset_size(dataset),
                     "labels", labels, "missing_cells", (json_int_t)counts.missing, "unknown_cells",
                     (json_int_t)counts.unknown, "unlabelled_rows", (json_int_t)counts.unlabelled, "files",
                     files ? json_incref(files) : json_array());
}

static fl_status advise(const fl_dataset *train, const fl_dataset *test, fl_error *error) {
    (void)error;
    fl_log("read %s", fl_describe_file(json_array_get(fl_dataset_files(train), 0)).text);
    fl_log("schema.yaml has %s", fl_table_summarise(fl_dataset_shape(train).table).text);
    fl_row_counts counts = {0};
    fl_row_counts_add(&counts, train);
    fl_row_counts_add(&counts, test);
    fl_row_counts_warn(&counts);
    return FL_OK;
}

const fl_reporter fl_table_reporter = {describe, tally, advise};
