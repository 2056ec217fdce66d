/* The page's data, which is written as it goes: a tree of its 100,000 numbers would take ten times as long.
 */
#include "net/loop.h"
#include "scheduler/watch/scene.h"

#include <stdio.h>
#include <string.h>

enum { COARSE = 5, FINE = 15 }; /* significant digits */

static void add(fl_text *text, const char *literal) {
    fl_text_add(text, literal, strlen(literal));
}

/* Starts a member of an object, or with NULL an item of a list. */
static void next(fl_text *text, const char *key) {
    if (!text->failed && !strchr("{[", text->data[text->size - 1]))
        add(text, ",");
    if (key)
        fl_text_printf(text, "\"%s\":", key);
}

static void open_with(fl_text *text, const char *key, const char *bracket) {
    next(text, key);
    add(text, bracket);
}

static void add_number(fl_text *text, const char *key, int digits, double value) {
    char number[32] = "null";
    if (isfinite(value))
        snprintf(number, sizeof number, "%.*g", digits, value);
    open_with(text, key, number);
}

static void add_count(fl_text *text, const char *key, int64_t count) {
    add_number(text, key, FINE, (double)count);
}

static void add_flag(fl_text *text, const char *key, bool value) {
    open_with(text, key, value ? "true" : "false");
}

static void add_text(fl_text *text, const char *key, const char *value) {
    char printable[sizeof(fl_error)];
    fl_format(printable, sizeof printable, "%s", value);
    fl_make_printable(printable);
    open_with(text, key, "\"");
    for (const char *at = printable; *at;) {
        size_t plain = strcspn(at, "\"\\<");
        fl_text_add(text, at, plain);
        at += plain;
        if (*at)
            add(text, *at == '<' ? "\\u003c" : *at == '"' ? "\\\"" : "\\\\");
        at += *at != '\0';
    }
    add(text, "\"");
}

static void add_job(const fl_scene *scene, fl_text *text) {
    const fl_recipe *recipe = &scene->job->recipe;
    char id[2 * FL_JOB_ID_BYTES + 1];
    fl_hex_encode(id, scene->job->id, FL_JOB_ID_BYTES);
    open_with(text, "job", "{");
    add_text(text, "id", id);
    add_text(text, "name", recipe->name);
    add_text(text, "model", recipe->model.name);
    add_text(text, "version", FL_VERSION);
    add_count(text, "parameters", fl_layout_parameters(&scene->job->layout));
    add_count(text, "rounds", recipe->rounds);
    add_count(text, "trainers", recipe->federation.trainers);
    add_count(text, "per_round", recipe->federation.per_round);
    add_count(text, "servers", recipe->federation.servers);
    add_flag(text, "virtual", scene->view->is_virtual);
    const fl_recipe_dp *dp = &recipe->privacy.dp;
    if (dp->level) {
        open_with(text, "privacy", "{");
        add_text(text, "level", dp->level);
        add_number(text, "epsilon", FINE, scene->view->epsilon);
        add_number(text, "budget", FINE, FL_MAX(dp->epsilon, dp->max_epsilon));
        add_number(text, "delta", FINE, dp->delta);
        add_flag(text, "test_metrics", dp->test_metrics);
        add(text, "}");
    }
    add(text, "}");
}

static void add_present(const fl_scene *scene, fl_text *text) {
    const fl_view *view = scene->view;
    open_with(text, "now", "{");
    bool finished = strcmp(scene->status, "finished") == 0; /* perhaps in an earlier run */
    add_number(text, "time", FINE, finished ? scene->chronicle->ended_at : fl_epoch() + fl_now());
    add_text(text, "status", scene->status);
    add_text(text, "message", scene->message);
    add_text(text, "phase", scene->sight->state);
    add_text(text, "awaited", view->awaited);
    add_count(text, "round", scene->sight->round);
    add_count(text, "finished", view->finished_round);
    add_count(text, "cohort", (int64_t)view->cohort);
    add_count(text, "done", (int64_t)view->done);
    add_count(text, "dropped", (int64_t)view->dropped);
    add_count(text, "servers", (int64_t)view->servers_present);
    add_number(text, "round_seconds", COARSE, view->round_seconds);
    add_number(text, "phase_seconds", COARSE, view->phase_seconds);
    add_number(text, "starts_in", COARSE, view->starts_in);
    add_number(text, "gives_up_in", COARSE, view->gives_up_in);
    add_number(text, "pace", COARSE, fl_chronicle_pace(scene->chronicle));
    add_number(text, "seconds_left", COARSE, fl_scene_seconds_left(scene));
    open_with(text, "states", "{");
    for (int state = 0; state < FL_SEEN_STATES; state++)
        add_count(text, fl_trainer_state_names[state], (int64_t)view->trainers_in[state]);
    add(text, "}}");
}

static void add_trainers(const fl_scene *scene, fl_text *text) {
    const fl_view *view = scene->view;
    open_with(
        text, "trainers",
        "{\"fields\":[\"id\",\"state\",\"since\",\"awaited\",\"samples\",\"updates\",\"drops\",\"seconds\","
        "\"speed\",\"loss\",\"score\",\"up\",\"down\",\"device\",\"reason\",\"reason_round\",\"epsilon\"],"
        "\"rows\":[");
    const double hidden = view->is_secret ? NAN : 0; /* makes a figure null */
    for (const fl_trainer_view *one = view->trainers; one < view->trainers + view->trainer_count; one++) {
        const fl_account *account = &one->account;
        open_with(text, NULL, "[");
        add_count(text, NULL, account->trainer);
        add_text(text, NULL, fl_trainer_state_names[one->state]);
        add_number(text, NULL, COARSE, one->since);
        add_flag(text, NULL, one->awaited);
        add_count(text, NULL, account->samples);
        add_number(text, NULL, FINE, account->turns + hidden);
        add_number(text, NULL, FINE, account->drops + hidden);
        add_number(text, NULL, COARSE, account->seconds);
        add_number(text, NULL, COARSE, account->speed);
        add_number(text, NULL, COARSE, account->loss);
        add_number(text, NULL, COARSE, account->score);
        add_number(text, NULL, FINE, (double)account->bytes_up + hidden);
        add_number(text, NULL, FINE, (double)account->bytes_down + hidden);
        add_text(text, NULL, account->device - 1 < FL_MAX_DEVICES ? view->devices[account->device - 1] : "");
        add_text(text, NULL, account->reason ? account->reason->data : "");
        add_count(text, NULL, account->reason_round);
        add_number(text, NULL, COARSE,
                   view->is_secret || isnan(view->epsilon) ? view->epsilon : account->epsilon);
        add(text, "]");
    }
    add(text, "]}");
}

static void add_mark(fl_text *text, const char *key, fl_mark mark) {
    open_with(text, key, "{");
    add_count(text, "round", mark.round);
    add_number(text, "value", FINE, mark.value);
    add(text, "}");
}

static void add_series(const fl_chronicle *past, const fl_series *series, fl_text *text) {
    open_with(text, NULL, "{");
    add_text(text, "group", fl_group_names[series->group]);
    add_text(text, "name", series->name);
    add_number(text, "total", FINE, series->total);
    add_mark(text, "last", series->last);
    add_mark(text, "least", series->least);
    add_mark(text, "most", series->most);
    static const char *const lists[] = {"means", "lows", "highs"};
    bool has_range = past->shift > 0 && series->group <= FL_GROUP_TEST;
    for (size_t list = 0; list < (has_range ? FL_COUNT(lists) : 1); list++) {
        open_with(text, lists[list], "[");
        for (int64_t i = 0; i <= (past->rounds - 1) >> past->shift; i++) {
            const fl_point *point = &series->points[i];
            const double values[] = {point->mean, point->least, point->most};
            add_number(text, NULL, COARSE + 1, point->count > 0 ? values[list] : NAN);
        }
        add(text, "]");
    }
    add(text, "}");
}

static void add_history(const fl_chronicle *past, const fl_recipe *recipe, fl_text *text) {
    char verdict[300] = "";
    fl_standing_explain(&past->standing, recipe, verdict, sizeof verdict);
    open_with(text, "history", "{");
    add_text(text, "verdict", verdict);
    if (past->standing.best_round > 0) {
        open_with(text, "best", "{");
        add_count(text, "round", past->standing.best_round);
        add_text(text, "group", recipe->stop.split);
        add_text(text, "name", past->standing.figure);
        add(text, "}");
    }
    add_count(text, "rounds", past->rounds);
    add_count(text, "width", (int64_t)1 << past->shift);
    add_text(text, "leading", past->leading);
    add_flag(text, "metrics_left_out", past->metrics_left_out);
    add_flag(text, "drops_left_out", past->drops_left_out);
    open_with(text, "series", "[");
    for (size_t i = 0; i < past->series_count; i++)
        add_series(past, past->series[i], text);
    add(text, "]");
    open_with(text, "drops", "[");
    for (const fl_absence *one = past->drops; one < past->drops + past->drop_count; one++) {
        open_with(text, NULL, "{");
        add_count(text, "id", one->trainer);
        add_count(text, "first", one->first);
        add_count(text, "last", one->last);
        add_flag(text, "test", one->from_test);
        add_text(text, "reason", one->reason);
        add(text, "}");
    }
    add(text, "]}");
}

void fl_scene_add_json(const fl_scene *scene, fl_text *text) {
    add(text, "{");
    add_job(scene, text);
    add_present(scene, text);
    add_trainers(scene, text);
    add_history(scene->chronicle, &scene->job->recipe, text);
    add(text, "}");
}
