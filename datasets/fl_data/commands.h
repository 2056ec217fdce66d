/* The verbs of fl_data, and what they share. */
#ifndef FL_DATASETS_FL_DATA_COMMANDS_H
#define FL_DATASETS_FL_DATA_COMMANDS_H

#include "base/cli.h"
#include "datasets/dataset.h"

extern const fl_command fl_split_command, fl_inspect_command;

fl_status fl_split_run(int argc, char **argv, fl_error *error);
fl_status fl_inspect_run(int argc, char **argv, fl_error *error);

/* The options of a command whose settings have the strings `format`, `vocabulary` and `classes`. */
#define FL_FORMAT_OPTION(type)                                                                               \
    {                                                                                                        \
        "format", "F", FL_OPTION_TEXT, offsetof(type, format),                                               \
            "auto (the default), idx, leaf, cifar, images, text, sessions, voc or coco", 0, 0                \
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

/* How one kind of sample is reported. */
typedef struct {
    /* The keys that describe the shape, and the same in words. */
    json_t *(*describe)(const fl_data_shape *shape, char *words, size_t size);

    /* One split's counts, with `samples` among them; and their lines for people. */
    json_t *(*tally)(const fl_dataset *dataset, const char *split, fl_text *lines);

    /* Logs what someone who splits this data should know. */
    fl_status (*advise)(const fl_dataset *train, const fl_dataset *test, fl_error *error);
} fl_reporter;

const fl_reporter *fl_reporter_of(fl_sample_kind kind);

#endif
