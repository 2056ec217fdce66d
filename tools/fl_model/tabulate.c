/* fl_model for models that take the rows of a table. */
#include "commands.h"

#include "base/figure.h"
#include "base/file.h"
#include "trainer/learner/table_scores.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static void print_input(const fl_saved_model *model) {
    const fl_table *table = model->shape.table;
    printf("%-14s %" PRId64 " features and %" PRId64 " ids, from %s\n", "Input", table->features,
           table->id_columns, fl_table_summarise(table).text);
}

fl_status fl_check_scaling(const fl_saved_model *model, fl_error *error) {
    if (model->shape.table->pooled == 0)
        return FL_OK;
    return FL_REJECT(error, "%s lacks the mean and std of its columns; use a model that a job saved",
                     model->path);
}

static fl_status print_scores(const fl_figure *figures, size_t count, int64_t rows, bool as_json,
                              fl_error *error) {
    json_t *result = json_object();
    int failed = 0;
    for (size_t i = 1; i <= count; i++) { /* the loss last */
        const fl_figure *figure = &figures[i % count];
        double value = figure->count > 0 ? fl_figure_value(figure->name, figure->sum, figure->count) : NAN;
        failed |= json_object_set_new(result, fl_figure_name(figure->name), fl_json_number(value));
        if (!as_json && figure->count > 0)
            printf(value < 0.01 && value > 0 ? "%s %.3g%s" : "%s %.4f%s", fl_figure_name(figure->name), value,
                   i < count ? ", " : "");
    }
    failed |= json_object_set_new(result, "samples", json_integer(rows));
    if (as_json && !failed)
        return fl_json_print(result, error);
    json_decref(result);
    if (!as_json)
        printf(" (%" PRId64 " rows)\n", rows);
    return failed ? FL_NO_MEMORY(error) : FL_OK;
}

static fl_status evaluate(const fl_saved_model *model, const fl_model_settings *settings,
                          const fl_dataset *splits[2], fl_error *error) {
    FL_TRY(fl_check_scaling(model, error));
    fl_batcher *batcher = NULL;
    fl_roc roc = {0};
    fl_row_counts counts = {0};
    fl_totals totals = {0};
    fl_status status = fl_batcher_new(&model->shape, FL_TABLE_BATCH, &batcher, error);
    for (size_t i = 0; status == FL_OK && i < 2; i++) {
        if (!splits[i])
            continue;
        fl_row_counts_add(&counts, splits[i]);
        status = fl_table_score(model->network, model->graph, batcher, fl_samples_all(splits[i]), NULL, &roc,
                                error);
    }
    fl_row_counts_warn(&counts);
    if (status == FL_OK)
        status = fl_network_take_totals(model->network, &totals, error);
    if (status == FL_OK && totals.samples == 0)
        status = FL_REJECT(error, "%s has no labelled rows for --split %s; choose another split or path",
                           settings->data, settings->split);
    fl_figure figures[FL_MAX_FIGURES];
    if (status == FL_OK) {
        size_t count = fl_table_figures(model->shape.table, NULL, &totals, &roc, figures);
        count = fl_append_top_k(model->graph, &totals, figures, count);
        status = print_scores(figures, count, totals.samples, settings->json, error);
    }
    fl_roc_free(&roc);
    fl_batcher_free(batcher);
    return status;
}

static fl_status print_row(const fl_saved_model *model, const fl_model_settings *settings, const char *path,
                           int64_t line, const float *outputs, fl_error *error) {
    const fl_table *table = model->shape.table;
    double value = outputs[0] * table->label->scale.deviation + table->label->scale.mean;
    json_t *result = fl_table_regresses(table) ? json_pack("{s:o, s:o}", "input", fl_json_text(path), "value",
                                                           fl_json_number(value))
                                               : fl_describe_class(model, path, outputs);
    if (json_object_set_new(result, "line", json_integer(line)) != 0) {
        json_decref(result);
        return FL_NO_MEMORY(error);
    }
    if (settings->json)
        return fl_json_print(result, error);
    if (fl_table_regresses(table))
        printf("%s:%" PRId64 "\t%.7g\n", path, line, value);
    else
        printf("%s:%" PRId64 "\t%s\t%.4f\n", path, line,
               fl_vocabulary_id(table->classes, (size_t)json_integer_value(json_object_get(result, "class"))),
               json_number_value(json_object_get(result, "probability")));
    json_decref(result);
    return FL_OK;
}

static fl_status predict_file(const fl_saved_model *model, const fl_model_settings *settings,
                              const char *path, fl_batcher *batcher, float *outputs, fl_error *error) {
    if (fl_is_folder(path))
        return FL_REJECT(error, "%s is a folder; name the table files in it", path);
    fl_dataset *rows = NULL;
    fl_dataset *none = NULL;
    fl_data_source source = {.format = "csv", .path = path, .expected = &model->shape, .unlabelled = true};
    FL_TRY(fl_dataset_load(&source, &rows, &none, error));
    fl_row_counts counts = {0};
    fl_row_counts_add(&counts, rows);
    fl_row_counts_warn(&counts);
    size_t size = fl_dataset_size(rows);
    fl_status status = size > 0 ? FL_OK : FL_REJECT(error, "%s has no rows", path);
    for (size_t first = 0; status == FL_OK && first < size; first += FL_TABLE_BATCH) {
        uint32_t list[FL_TABLE_BATCH];
        size_t count = FL_MIN(size - first, FL_TABLE_BATCH);
        fl_samples_list(fl_samples_all(rows), first, count, list);
        fl_batch batch = fl_batcher_gather(batcher, rows, list, count);
        status = fl_network_predict(model->network, &batch, outputs, error);
        for (size_t i = 0; status == FL_OK && i < count; i++)
            status = print_row(model, settings, path, fl_dataset_line(rows, first + i),
                               outputs + i * fl_table_outputs(model->graph), error);
    }
    fl_dataset_free(rows);
    fl_dataset_free(none);
    return status;
}

static fl_status predict(fl_saved_model *model, const fl_model_settings *settings, fl_words inputs,
                         fl_error *error) {
    FL_TRY(fl_check_scaling(model, error));
    FL_TRY(fl_saved_model_start(model, settings, FL_TABLE_BATCH, error));
    fl_batcher *batcher = NULL;
    float *outputs = calloc(FL_TABLE_BATCH * fl_table_outputs(model->graph), sizeof *outputs);
    fl_status status =
        outputs ? fl_batcher_new(&model->shape, FL_TABLE_BATCH, &batcher, error) : FL_NO_MEMORY(error);
    for (size_t i = 0; status == FL_OK && i < inputs.count; i++)
        status = predict_file(model, settings, inputs.items[i], batcher, outputs, error);
    fl_batcher_free(batcher);
    free(outputs);
    return status;
}

const fl_presenter fl_tabulator = {
    .print_input = print_input, .batch = FL_TABLE_BATCH, .evaluate = evaluate, .predict = predict};
