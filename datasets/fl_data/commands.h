/* The verbs of fl_data, and what they share. */
#ifndef FL_DATASETS_FL_DATA_COMMANDS_H
#define FL_DATASETS_FL_DATA_COMMANDS_H

#include "base/cli.h"
#include "base/file.h"
#include "datasets/table_settings.h"

extern const fl_command fl_split_command, fl_inspect_command;

fl_status fl_split_run(int argc, char **argv, fl_error *error);
fl_status fl_inspect_run(int argc, char **argv, fl_error *error);

/* The options of a command whose settings have the strings `format`, `vocabulary` and `classes`. */
#define FL_FORMAT_OPTION(type)                                                                               \
    {                                                                                                        \
        "format", "F", FL_OPTION_TEXT, offsetof(type, format),                                               \
            "auto (the default), idx, leaf, cifar, images, text, csv, sessions, voc or coco", 0, 0           \
    }
#define FL_VOCABULARY_OPTION(type)                                                                           \
    {                                                                                                        \
        "vocabulary", "FILE", FL_OPTION_TEXT, offsetof(type, vocabulary),                                    \
            "A list of items or words, or a count (default: the training data's)", 0, 0                      \
    }
#define FL_CLASSES_OPTION(type)                                                                              \
    {                                                                                                        \
        "classes", "FILE", FL_OPTION_TEXT, offsetof(type, classes),                                          \
            "For pictures: a class name on each line (default: the data's own)", 0, 0                        \
    }

/* Completes the source from the options for click logs and text, each of which may be NULL. It then borrows
 * `catalogue`, which the caller frees whatever the result. */
fl_status fl_apply_click_options(fl_data_source *source, const char *layout, const char *columns,
                                 const char *vocabulary, fl_data_shape *catalogue, fl_error *error);

/* The same for a list of classes, which may be NULL. */
fl_status fl_apply_class_list(fl_data_source *source, const char *list, fl_data_shape *classes,
                              fl_error *error);

typedef struct {
    const char *label, *site, *missing, *positive; /* as typed */
    fl_table_settings settings;
} fl_table_options;

/* The options of a command whose settings have those as `table`, and the string `columns`. */
/* clang-format off */
#define FL_TABLE_OPTIONS(type) \
    {"label", "COLUMN", FL_OPTION_TEXT, offsetof(type, table.label), \
     "A table's column to predict, by name or number from 1", 0, 0}, \
    {"site", "COLUMN", FL_OPTION_TEXT, offsetof(type, table.site), \
     "The column that names each row's site (default: a file is a site)", 0, 0}, \
    {"missing", "A,B", FL_OPTION_TEXT, offsetof(type, table.missing), \
     "Cells that mean a missing value, beside empty ones, ? and NA", 0, 0}, \
    {"positive", "A,B", FL_OPTION_TEXT, offsetof(type, table.positive), \
     "The label's values that make one of two classes", 0, 0}, \
    {"columns", "C", FL_OPTION_TEXT, offsetof(type, columns), \
     "A table's, as age,sex or zip=category; a click log's, as session=1,item=3", 0, 0}
/* clang-format on */

/* If the data is a table, the source borrows `options`, and `columns` is used up and becomes NULL. The caller
 * frees the options whatever the result. */
fl_status fl_apply_table_options(fl_data_source *source, fl_table_options *options, const char **columns,
                                 fl_error *error);
void fl_table_options_free(fl_table_options *options);

/* How one kind of sample is reported. */
typedef struct {
    /* The keys that describe the shape, and the same in words. */
    json_t *(*describe)(const fl_data_shape *shape, char *words, size_t size);

    /* One split's counts, with `samples` among them; and their lines for people. */
    json_t *(*tally)(const fl_dataset *dataset, const char *split, fl_text *lines);

    /* Logs what someone who splits this data should know. */
    fl_status (*advise)(const fl_dataset *train, const fl_dataset *test, fl_error *error);
} fl_reporter;

extern const fl_reporter fl_table_reporter;

/* An entry of fl_dataset_files, for people. */
fl_path fl_describe_file(const json_t *file);

const fl_reporter *fl_reporter_of(fl_sample_kind kind);

#endif
