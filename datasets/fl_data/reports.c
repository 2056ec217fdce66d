/* What fl_data says of each kind of sample. */
#include "base/file.h"
#include "base/log.h"
#include "datasets/clicks.h"
#include "datasets/fl_data/commands.h"
#include "datasets/scenes.h"
#include "datasets/words.h"

#include <inttypes.h>
#include <stdlib.h>

static json_t *describe_images(const fl_data_shape *shape, char *words, size_t size) {
    fl_format(words, size, "samples of %" PRId64 "x%" PRId64 "x%" PRId64 ", %" PRId64 " classes",
              shape->channels, shape->height, shape->width, shape->classes);
    return json_pack("{s:[I, I, I], s:I, s:o*}", "input", (json_int_t)shape->channels,
                     (json_int_t)shape->height, (json_int_t)shape->width, "classes",
                     (json_int_t)shape->classes, "labels",
                     shape->vocabulary ? fl_scenes_shape_to_json(shape) : NULL);
}

/* One for each class, or NULL. */
static int64_t *count_labels(const fl_dataset *dataset) {
    int64_t *counts = calloc((size_t)fl_dataset_shape(dataset).classes, sizeof *counts);
    for (size_t i = 0; counts && i < fl_dataset_size(dataset); i++)
        counts[fl_dataset_labels(dataset)[i]]++;
    return counts;
}

static json_t *tally_images(const fl_dataset *dataset, const char *split, fl_text *lines) {
    int64_t *counts = count_labels(dataset);
    json_t *labels = counts ? json_array() : NULL;
    const fl_vocabulary *names = fl_dataset_shape(dataset).vocabulary;
    const fl_vocabulary *writers = fl_dataset_site_names(dataset);
    fl_text_printf(lines, "  %-5s %8zu samples", split, fl_dataset_size(dataset));
    if (writers)
        fl_text_printf(lines, " of %zu writer%s", fl_vocabulary_size(writers),
                       fl_vocabulary_size(writers) == 1 ? "" : "s");
    fl_text_printf(lines, "; by label:");
    for (int64_t label = 0; labels && label < fl_dataset_shape(dataset).classes; label++) {
        if (names)
            fl_text_printf(lines, "%s %s", label > 0 ? "," : "", fl_vocabulary_id(names, (size_t)label));
        fl_text_printf(lines, " %" PRId64, counts[label]);
        lines->failed |= json_array_append_new(labels, json_integer(counts[label])) != 0;
    }
    fl_text_printf(lines, "\n");
    free(counts);
    return json_pack("{s:I, s:o, s:o*}", "samples", (json_int_t)fl_dataset_size(dataset), "labels", labels,
                     "writers", writers ? json_integer((json_int_t)fl_vocabulary_size(writers)) : NULL);
}

/* The classes are counted from the largest label, so one stray label shows as classes with no samples. */
static fl_status advise_on_images(const fl_dataset *train, const fl_dataset *test, fl_error *error) {
    (void)test;
    const fl_data_shape shape = fl_dataset_shape(train);
    int64_t classes = shape.classes;
    if (!fl_dataset_pixels(train))
        fl_log("a model will take the pictures as %" PRId64 "x%" PRId64 "x%" PRId64
               ", unless the recipe's data.input says otherwise",
               shape.channels, shape.height, shape.width);
    int64_t *counts = count_labels(train);
    if (!counts)
        return FL_NO_MEMORY(error);
    int64_t unused = 0;
    size_t example = 0;
    for (size_t label = 0; label < (size_t)classes; label++)
        example = counts[label] == 0 && unused++ == 0 ? label : example;
    free(counts);
    if (unused > 0 && shape.vocabulary)
        fl_log("warning: %" PRId64 " of the %" PRId64 " classes have no training samples, such as '%s'",
               unused, classes, fl_vocabulary_id(shape.vocabulary, example));
    else if (unused > 0)
        fl_log("warning: the largest label is %" PRId64 ", but %" PRId64
               " of the classes up to it have no training samples; is a label out of range?",
               classes - 1, unused);
    return FL_OK;
}

static json_t *describe_sessions(const fl_data_shape *shape, char *words, size_t size) {
    fl_format(words, size, "sessions, %" PRId64 " items", shape->classes);
    return json_pack("{s:I}", "items", (json_int_t)shape->classes);
}

fl_path fl_describe_file(const json_t *file) {
    fl_path line;
    fl_format(line.text, sizeof line.text, "%s: %s", json_string_value(json_object_get(file, "path")),
              json_string_value(json_object_get(file, "read_as")));
    fl_make_printable(line.text);
    return line;
}

static json_t *tally_sessions(const fl_dataset *dataset, const char *split, fl_text *lines) {
    const fl_click_counts *counts = fl_dataset_click_counts(dataset);
    json_t *files = fl_dataset_files(dataset);
    fl_text_printf(lines, "  %-5s %s\n", split, fl_click_counts_summarise(counts).text);
    for (size_t i = 0; i < json_array_size(files); i++)
        fl_text_printf(lines, "        %s\n", fl_describe_file(json_array_get(files, i)).text);
    return json_pack("{s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:o}", "samples", (json_int_t)counts->sessions,
                     "clicks", (json_int_t)counts->clicks, "targets",
                     (json_int_t)(counts->clicks - counts->sessions), "one_click_sessions",
                     (json_int_t)counts->one_click_sessions, "long_sessions",
                     (json_int_t)counts->long_sessions, "unknown_clicks", (json_int_t)counts->unknown_clicks,
                     "unknown_targets", (json_int_t)counts->unknown_targets, "files",
                     files ? json_incref(files) : json_array());
}

static fl_status advise_on_sessions(const fl_dataset *train, const fl_dataset *test, fl_error *error) {
    (void)error;
    size_t files = json_array_size(fl_dataset_files(train));
    fl_log("read %s", fl_describe_file(json_array_get(fl_dataset_files(train), 0)).text);
    if (files > 1)
        fl_log("and %zu more training file%s, which fl_data inspect lists", files - 1, files > 2 ? "s" : "");
    fl_log("training data: %s", fl_click_counts_summarise(fl_dataset_click_counts(train)).text);
    if (fl_dataset_files(test))
        fl_log("test data: %s", fl_click_counts_summarise(fl_dataset_click_counts(test)).text);
    fl_log("the vocabulary has %" PRId64 " items, and is in schema.yaml", fl_dataset_shape(train).classes);
    return FL_OK;
}

static json_t *describe_scenes(const fl_data_shape *shape, char *words, size_t size) {
    fl_format(words, size, "pictures, %" PRId64 " class%s", shape->classes, shape->classes == 1 ? "" : "es");
    return json_pack("{s:I, s:o}", "classes", (json_int_t)shape->classes, "labels",
                     fl_scenes_shape_to_json(shape));
}

/* One for each class, or NULL. */
static int64_t *count_objects(const fl_dataset *dataset) {
    int64_t *counts = calloc((size_t)fl_dataset_shape(dataset).classes + 1, sizeof *counts);
    for (size_t i = 0; counts && i < fl_dataset_size(dataset); i++) {
        fl_scene_sample scene = fl_dataset_scene(dataset, i);
        for (int32_t k = 0; k < scene.object_count; k++)
            counts[scene.objects[k].label]++;
    }
    return counts;
}

static json_t *tally_scenes(const fl_dataset *dataset, const char *split, fl_text *lines) {
    fl_data_shape shape = fl_dataset_shape(dataset);
    fl_scene_counts totals = fl_dataset_scene_counts(dataset);
    int64_t *counts = count_objects(dataset);
    json_t *labels = counts ? json_array() : NULL;
    fl_text_printf(lines, "  %-5s %s", split, fl_scene_counts_summarise(&totals).text);
    for (size_t label = 0, shown = 0; labels && label < (size_t)shape.classes; label++) {
        if (counts[label] > 0)
            fl_text_printf(lines, "%s%s %" PRId64, shown++ ? ", " : "\n        ",
                           fl_vocabulary_id(shape.vocabulary, label), counts[label]);
        lines->failed |= json_array_append_new(labels, json_integer(counts[label])) != 0;
    }
    fl_text_printf(lines, "\n");
    free(counts);
    json_t *tally = json_pack("{s:I, s:o}", "samples", (json_int_t)totals.pictures, "labels", labels);
    lines->failed |= json_object_update_new(tally, fl_scene_counts_to_json(&totals)) != 0;
    return tally;
}

static fl_status advise_on_scenes(const fl_dataset *train, const fl_dataset *test, fl_error *error) {
    fl_data_shape shape = fl_dataset_shape(train);
    fl_scene_counts totals = fl_dataset_scene_counts(train);
    fl_log("training data: %s", fl_scene_counts_summarise(&totals).text);
    totals = fl_dataset_scene_counts(test);
    if (totals.pictures > 0)
        fl_log("test data: %s", fl_scene_counts_summarise(&totals).text);
    else
        fl_log(
            "there is no test split; give one with --test, or hold a part out with the recipe's data.test");
    int64_t *counts = count_objects(train);
    if (!counts)
        return FL_NO_MEMORY(error);
    int64_t unused = 0;
    size_t example = 0;
    for (size_t label = 0; label < (size_t)shape.classes; label++)
        example = counts[label] == 0 && unused++ == 0 ? label : example;
    free(counts);
    if (unused > 0)
        fl_log("warning: no training picture has %" PRId64 " of the %" PRId64 " classes, such as '%s'",
               unused, shape.classes, fl_vocabulary_id(shape.vocabulary, example));
    return FL_OK;
}

static json_t *describe_text(const fl_data_shape *shape, char *words, size_t size) {
    fl_format(words, size, "lines, a vocabulary of %" PRId64 " words", shape->classes);
    return json_pack("{s:I}", "items", (json_int_t)shape->classes);
}

static fl_word_counts count_words(const fl_dataset *dataset) {
    fl_word_counts counts = {0};
    fl_word_counts_add(&counts, dataset);
    return counts;
}

static json_t *tally_text(const fl_dataset *dataset, const char *split, fl_text *lines) {
    fl_word_counts counts = count_words(dataset);
    fl_text_printf(lines, "  %-5s %s\n", split, fl_word_counts_summarise(&counts).text);
    return json_pack("{s:I, s:I, s:I, s:I}", "samples", (json_int_t)fl_dataset_size(dataset), "words",
                     (json_int_t)counts.words, "lines", (json_int_t)counts.lines, "unknown_words",
                     (json_int_t)counts.unknown);
}

static fl_status advise_on_text(const fl_dataset *train, const fl_dataset *test, fl_error *error) {
    (void)error;
    fl_word_counts counts[] = {count_words(train), count_words(test)};
    fl_log("training text: %s", fl_word_counts_summarise(&counts[0]).text);
    if (counts[1].words > 0)
        fl_log("test text: %s", fl_word_counts_summarise(&counts[1]).text);
    fl_log("the vocabulary has %" PRId64 " words, and is in schema.yaml", fl_dataset_shape(train).classes);
    return FL_OK;
}

const fl_reporter *fl_reporter_of(fl_sample_kind kind) {
    static const fl_reporter reporters[] = {
        [FL_SAMPLE_IMAGE] = {describe_images, tally_images, advise_on_images},
        [FL_SAMPLE_SESSION] = {describe_sessions, tally_sessions, advise_on_sessions},
        [FL_SAMPLE_SCENE] = {describe_scenes, tally_scenes, advise_on_scenes},
        [FL_SAMPLE_TEXT] = {describe_text, tally_text, advise_on_text},
    };
    return kind == FL_SAMPLE_TABLE ? &fl_table_reporter : &reporters[kind];
}
