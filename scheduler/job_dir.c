#include "scheduler/job_dir.h"

#include "base/safetensors.h"
#include "base/yaml.h"
#include "job/claim.h"
#include "job/model_file.h"
#include "scheduler/best_file.h"
#include "scheduler/standing.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static fl_status write_metrics(fl_results *results, const fl_text *lines, bool replace, fl_error *error) {
    fl_job_dir *dir = (fl_job_dir *)results;
    FL_TRY((replace ? fl_file_write : fl_file_append)(dir->metrics.text, lines->data, lines->size, error));
    if (dir->on_rounds)
        dir->on_rounds(dir->watcher, replace);
    return FL_OK;
}

static fl_status write_model(fl_results *results, int64_t round, const float *weights, fl_error *error) {
    const fl_job_dir *dir = (fl_job_dir *)results;
    return fl_job_save_model(dir->job, dir->model.text, round, weights, NULL, results->scales, error);
}

static bool is_whole(const char *model) {
    fl_safetensors *file = NULL;
    fl_error ignored; /* then it is written again, from the checkpoint */
    bool whole = fl_safetensors_open(model, &file, &ignored) == FL_OK;
    fl_safetensors_close(file);
    return whole;
}

fl_status fl_job_dir_check(const fl_job *job, fl_error *error) {
    fl_path folder;
    fl_path record;
    fl_path recipe;
    FL_TRY(fl_job_folder(job, &folder, error));
    FL_TRY(fl_path_join(&record, folder.text, "job.json", error));
    FL_TRY(fl_path_join(&recipe, folder.text, "recipe.yaml", error));
    if (fl_exists(recipe.text) && !fl_exists(record.text))
        return FL_REJECT(error, "the job would overwrite %s, which it did not write; choose another job_dir",
                         recipe.text);
    return fl_claim_check(job, folder.text, error);
}

fl_status fl_job_dir_open(fl_job_dir *dir, const fl_job *job, const char *state, uint64_t incarnation,
                          fl_error *error) {
    dir->job = job;
    fl_path journal;
    FL_TRY(fl_job_folder(job, &dir->folder, error));
    FL_TRY(fl_path_join(&dir->metrics, dir->folder.text, "metrics.jsonl", error));
    FL_TRY(fl_path_join(&dir->model, dir->folder.text, "model.safetensors", error));
    FL_TRY(fl_path_format(&dir->state, error, "%s", state));
    FL_TRY(fl_path_join(&journal, state, "journal.sqlite", error));
    struct stat about[2];
    bool same = stat(state, &about[0]) == 0 && stat(dir->folder.text, &about[1]) == 0 &&
                about[0].st_dev == about[1].st_dev && about[0].st_ino == about[1].st_ino;
    if (!same) {
        FL_TRY(fl_claim(job, dir->folder.text, &dir->lock, error));
        dir->locked = true;
    }
    dir->results = (fl_results){.write_metrics = write_metrics,
                                .write_model = write_model,
                                .write_best = fl_best_file_write,
                                .settle_best = fl_best_file_settle,
                                .has_model = is_whole(dir->model.text)};
    bool has_rounds = stat(dir->metrics.text, &about[0]) == 0 && about[0].st_size > 0;
    if (has_rounds && (stat(journal.text, &about[0]) != 0 || about[0].st_size == 0))
        return FL_REJECT(
            error,
            "%s holds this job's results, but its journal %s is missing; name the state folder with --state, "
            "or move the old run aside (fl_sim --fresh does that)",
            dir->folder.text, journal.text);
    FL_TRY(fl_folder_store_init(&dir->store, state, error));
    /* It lists the cohorts. SQLite gives its other files the same mode. */
    if (fl_recipe_protects(&job->recipe, FL_LEVEL_TRAINER) && !fl_exists(journal.text))
        FL_TRY(fl_file_write_spans(journal.text, NULL, 0, 0600, error));
    return fl_journal_open(journal.text, job->id, incarnation, &dir->journal, error);
}

static json_t *brief(const json_t *line) {
    if (!line)
        return json_null();
    return json_pack("{s:O?, s:O*, s:O*, s:O*}", "round", json_object_get(line, "round"), "train",
                     json_object_get(line, "train"), "validation", json_object_get(line, "validation"),
                     "test", json_object_get(line, "test"));
}

static json_t *summarise(const fl_job_dir *dir, const fl_text *lines, const char *devices, const char *status,
                         const char *message) {
    json_t *last = NULL;
    json_t *best = NULL;
    fl_standing standing = {0};
    double seconds = 0;
    for (size_t at = 0, length = 0; at < lines->size; at += length + 1) {
        length = strcspn(lines->data + at, "\n");
        json_decref(last);
        last = json_loadb(lines->data + at, length, 0, NULL);
        seconds += json_number_value(json_object_get(last, "seconds"));
        if (fl_standing_take(&standing, &dir->job->recipe, last)) {
            json_decref(best);
            best = json_incref(last);
        }
    }
    json_t *summary =
        json_pack("{s:s, s:s, s:o*, s:I, s:f, s:o, s:o, s:s, s:o}", "name", dir->job->recipe.name, "status",
                  status, "message", message ? fl_json_text(message) : NULL, "rounds",
                  json_integer_value(json_object_get(last, "round")), "seconds", seconds, "last", brief(last),
                  "best", brief(best), "version", FL_VERSION, "devices", json_loads(devices, 0, NULL));
    if (standing.verdict != FL_GOES_ON)
        json_object_set_new(summary, "stopped_by",
                            json_string(standing.verdict == FL_REACHED_TARGET ? "target" : "patience"));
    if (fl_recipe_protects(&dir->job->recipe, FL_LEVEL_ANY)) {
        double epsilon = fmax(json_number_value(json_object_get(last, "epsilon")), dir->results.epsilon);
        json_object_set_new(summary, "epsilon", fl_json_number(epsilon));
        json_object_set_new(summary, "delta", json_real(dir->job->recipe.privacy.dp.delta));
    }
    json_decref(last);
    json_decref(best);
    return summary;
}

static fl_status write_summary(fl_job_dir *dir, const char *status_word, const char *message,
                               fl_error *error) {
    fl_path path;
    FL_TRY(fl_path_join(&path, dir->folder.text, "summary.json", error));
    fl_text lines = {0};
    fl_text devices = {0};
    fl_status status = fl_journal_lines(dir->journal, &lines, error);
    if (status == FL_OK)
        status = fl_journal_devices(dir->journal, &devices, error);
    if (status == FL_OK) {
        json_t *summary = summarise(dir, &lines, devices.data, status_word, message);
        status = fl_json_write(path.text, summary, error);
        json_decref(summary);
    }
    fl_text_free(&lines);
    fl_text_free(&devices);
    return status;
}

fl_status fl_job_dir_begin(fl_job_dir *dir, fl_error *error) {
    fl_path path;
    FL_TRY(fl_path_join(&path, dir->folder.text, "recipe.yaml", error));
    json_t *document = fl_recipe_document(&dir->job->recipe);
    fl_status status = fl_yaml_write(path.text, document, error);
    json_decref(document);
    FL_TRY(status);
    dir->begun = true;
    return write_summary(dir, "running", NULL, error);
}

fl_status fl_job_dir_close(fl_job_dir *dir, fl_status status, bool stopped, fl_error *error) {
    fl_error second;
    if (dir->begun && status == FL_OK)
        status = write_summary(dir, "finished", NULL, error);
    else if (dir->begun)
        write_summary(dir, stopped ? "stopped" : "failed", error->message, &second);
    fl_journal_close(dir->journal);
    if (dir->locked)
        close(dir->lock);
    *dir = (fl_job_dir){0};
    return status;
}

static void print_figures(const json_t *round, const char *split) {
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(json_object_get(round, split), name, value) {
        printf("%s %s: %.4f\n", split, name, json_number_value(value));
    }
}

fl_status fl_job_dir_print(const fl_job *job, bool as_json, fl_error *error) {
    fl_path folder;
    fl_path path;
    FL_TRY(fl_job_folder(job, &folder, error));
    FL_TRY(fl_path_join(&path, folder.text, "summary.json", error));
    json_t *summary = NULL;
    FL_TRY(fl_json_read(path.text, 1 << 20, &summary, error));
    fl_status status = fl_path_join(&path, folder.text, "model.safetensors", error);
    if (status == FL_OK && as_json) {
        json_object_set_new(summary, "model", fl_json_text(path.text));
        return fl_json_print(summary, error);
    }
    print_figures(json_object_get(summary, "last"), "validation");
    print_figures(json_object_get(summary, "last"), "test");
    if (json_object_get(summary, "epsilon"))
        printf("epsilon: %.4g, at delta %g\n", json_number_value(json_object_get(summary, "epsilon")),
               job->recipe.privacy.dp.delta);
    fl_make_printable(path.text); /* it may hold the job's name */
    json_int_t best = json_integer_value(json_object_get(json_object_get(summary, "best"), "round"));
    if (best > 0 && best != json_integer_value(json_object_get(summary, "rounds")))
        printf("best round: %" JSON_INTEGER_FORMAT ", in best.safetensors\n", best);
    printf("model: %s\n", path.text);
    json_decref(summary);
    return status;
}
