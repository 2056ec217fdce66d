#include "base/file.h"
#include "base/yaml.h"
#include "datasets/fl_data/commands.h"
#include "datasets/schema.h"

#include <inttypes.h>

typedef struct {
    bool schema, json;
} inspect_settings;

static const fl_option options[] = {
    {"schema", NULL, FL_OPTION_FLAG, offsetof(inspect_settings, schema), "Print the data's schema.yaml", 0,
     0},
    {"json", NULL, FL_OPTION_FLAG, offsetof(inspect_settings, json), "Print the result as JSON", 0, 0},
};

const fl_command fl_inspect_command = {
    .name = "fl_data inspect",
    .operands = "PATH",
    .summary = "Check and describe a dataset, a shard, or the folder of a whole split.",
    .example = "fl_data inspect mid_data/mnist",
    .min_operands = 1,
    .max_operands = 1,
    .options = options,
    .option_count = FL_COUNT(options),
};

typedef struct {
    fl_schema schema;
    bool has_schema;
    json_t *shards; /* [{"path", "train": tally, "test": tally}] */
    json_int_t train, test;
} survey;

/* {"samples": count, "labels": [count of each class]} */
static json_t *tally(const fl_dataset *dataset) {
    json_t *counts = json_array();
    for (int64_t label = 0; label < fl_dataset_shape(dataset).classes; label++) {
        if (json_array_append_new(counts, json_integer(0)) != 0) {
            json_decref(counts);
            return NULL;
        }
    }
    const int32_t *labels = fl_dataset_labels(dataset);
    for (size_t i = 0; i < fl_dataset_size(dataset); i++) {
        json_t *count = json_array_get(counts, (size_t)labels[i]);
        json_integer_set(count, json_integer_value(count) + 1);
    }
    return json_pack("{s:I, s:o}", "samples", (json_int_t)fl_dataset_size(dataset), "labels", counts);
}

static fl_status add_shard(survey *found, const char *path, fl_error *error) {
    fl_data_source source = {.format = found->has_schema ? found->schema.format : "auto",
                             .path = path,
                             .expected = found->has_schema ? &found->schema.shape : NULL};
    fl_dataset *train = NULL;
    fl_dataset *test = NULL;
    FL_TRY(fl_dataset_load(&source, &train, &test, error));
    found->schema.shape = fl_dataset_shape(train);
    fl_format(found->schema.format, sizeof found->schema.format, "%s", fl_dataset_format(train));
    found->train += (json_int_t)fl_dataset_size(train);
    found->test += (json_int_t)fl_dataset_size(test);
    json_t *shard =
        json_pack("{s:o, s:o, s:o}", "path", fl_json_text(path), "train", tally(train), "test", tally(test));
    fl_dataset_free(train);
    fl_dataset_free(test);
    return json_array_append_new(found->shards, shard) == 0 ? FL_OK : FL_NO_MEMORY(error);
}

static fl_status find_schema(survey *found, const char *folder, fl_error *error) {
    fl_path file;
    FL_TRY(fl_path_join(&file, folder, FL_SCHEMA_FILE, error));
    found->has_schema = fl_exists(file.text);
    return found->has_schema ? fl_schema_read(file.text, &found->schema, error) : FL_OK;
}

static fl_status survey_path(survey *found, const char *path, fl_error *error) {
    fl_path other;
    FL_TRY(find_schema(found, path, error));
    for (int64_t node = 0; node < found->schema.nodes; node++) {
        FL_TRY(fl_path_format(&other, error, "%s%s%" PRId64, path, fl_ends_with(path, "/") ? "" : "/", node));
        FL_TRY(add_shard(found, other.text, error));
    }
    if (found->schema.nodes > 0)
        return FL_OK;
    /* A shard may lack some classes, so its split's schema says how many there are. */
    fl_path_parent(&other, path);
    if (!found->has_schema && fl_is_folder(path))
        FL_TRY(find_schema(found, other.text, error));
    found->schema.nodes = 0;
    return add_shard(found, path, error);
}

static void print_tally(const json_t *shard, const char *split) {
    const json_t *counts = json_object_get(shard, split);
    const json_t *labels = json_object_get(counts, "labels");
    printf("  %-5s %8lld samples; by label:", split, json_integer_value(json_object_get(counts, "samples")));
    for (size_t i = 0; i < json_array_size(labels); i++)
        printf(" %lld", json_integer_value(json_array_get(labels, i)));
    putchar('\n');
}

static fl_status print_schema(fl_schema schema, bool as_json, fl_error *error) {
    schema.generated = false; /* a copy must not let fl_data split replace shards that it did not write */
    json_t *document = fl_schema_to_json(&schema, NULL);
    if (as_json || !document)
        return fl_json_print(document, error);
    fl_text text = {0};
    fl_yaml_format(&text, document);
    json_decref(document);
    fl_status status = text.failed ? FL_NO_MEMORY(error) : FL_OK;
    if (status == FL_OK)
        fputs(text.data, stdout);
    fl_text_free(&text);
    return status;
}

static fl_status inspect(survey *found, const char *path, const inspect_settings *settings, fl_error *error) {
    FL_TRY(survey_path(found, path, error));
    if (settings->schema)
        return print_schema(found->schema, settings->json, error);
    const fl_data_shape *shape = &found->schema.shape;
    if (settings->json)
        return fl_json_print(json_pack("{s:s, s:[I, I, I], s:I, s:I, s:I, s:I, s:O}", "format",
                                       found->schema.format, "input", (json_int_t)shape->channels,
                                       (json_int_t)shape->height, (json_int_t)shape->width, "classes",
                                       (json_int_t)shape->classes, "nodes", (json_int_t)found->schema.nodes,
                                       "train", found->train, "test", found->test, "shards", found->shards),
                             error);
    printf("%s data: %lld training and %lld test samples of %" PRId64 "x%" PRId64 "x%" PRId64 ", %" PRId64
           " classes\n",
           found->schema.format, found->train, found->test, shape->channels, shape->height, shape->width,
           shape->classes);
    for (size_t i = 0; i < json_array_size(found->shards); i++) {
        const json_t *shard = json_array_get(found->shards, i);
        puts(json_string_value(json_object_get(shard, "path")));
        print_tally(shard, "train");
        print_tally(shard, "test");
    }
    return FL_OK;
}

fl_status fl_inspect_run(int argc, char **argv, fl_error *error) {
    inspect_settings settings = {0};
    fl_arguments arguments;
    survey found = {.shards = json_array()};
    fl_status status = fl_command_parse(&fl_inspect_command, argc, argv, &settings, &arguments, error);
    if (status == FL_OK && !arguments.answered)
        status = inspect(&found, arguments.operands.items[0], &settings, error);
    json_decref(found.shards);
    fl_arguments_free(&arguments);
    return status;
}
