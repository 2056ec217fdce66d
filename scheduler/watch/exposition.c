#include "net/prometheus.h"
#include "scheduler/watch/scene.h"

/* Past this, a series for each trainer would burden Prometheus more than it helps. */
enum { MAX_LABELLED_TRAINERS = 256 };

static double total(const fl_scene *scene, const char *name) {
    const fl_series *series = fl_chronicle_find(scene->chronicle, FL_GROUP_ROUND, name);
    return series ? series->total : scene->view->is_secret ? NAN : 0;
}

static void add_progress(const fl_scene *scene, fl_text *text) {
    const fl_chronicle *past = scene->chronicle;
    const fl_view *view = scene->view;
    const fl_series *seconds = fl_chronicle_find(past, FL_GROUP_ROUND, "seconds");
    const fl_figure figures[] = {
        {"flurry_rounds_planned", "The recipe's rounds.", (double)scene->job->recipe.rounds},
        {"flurry_rounds_committed", "Rounds that are in the journal.", (double)past->rounds},
        {"flurry_time_left_seconds", "An estimate, from the last rounds.", fl_scene_seconds_left(scene)},
        {"flurry_last_round_seconds", "What the last committed round took.",
         seconds ? seconds->last.value : NAN},
        {"flurry_last_round_timestamp_seconds", "When it ended.", past->rounds > 0 ? past->ended_at : NAN},
        {"flurry_stalled", "1 while the job waits for roles that are not there.", view->awaited[0] != '\0'},
        {"flurry_servers_connected", "Servers that are answering.", (double)view->servers_present},
        {"flurry_epsilon", "The privacy spent so far; the largest over trainers.", view->epsilon},
        {"flurry_updates_total", "Updates that counted.", total(scene, "trainers")},
        {"flurry_drops_total", "Times that a trainer was dropped from a round.", total(scene, "dropped")},
        {"flurry_uploaded_bytes_total", "Bytes from trainers to servers.", total(scene, "bytes_up")},
        {"flurry_downloaded_bytes_total", "Bytes from servers to trainers.", total(scene, "bytes_down")}};
    for (size_t i = 0; i < FL_COUNT(figures); i++)
        if (!isnan(figures[i].value))
            fl_prometheus_single(text, figures[i].name, figures[i].help, figures[i].value);
}

static void add_series(const fl_chronicle *past, fl_text *text) {
    fl_prometheus_family(text, "flurry_round_seconds_total", "Where the committed rounds' time went.");
    for (int i = 0; i < FL_ACTIVITIES; i++) {
        const fl_series *series = fl_chronicle_find(past, FL_GROUP_SECONDS, fl_activity_names[i]);
        fl_prometheus_sample(text, "flurry_round_seconds_total",
                             &(fl_label){"activity", fl_activity_names[i]}, 1, series ? series->total : 0);
    }
    fl_prometheus_family(text, "flurry_metric", "Each of the trainers' metrics, as last committed.");
    for (size_t i = 0; i < past->series_count; i++) {
        const fl_series *series = past->series[i];
        const fl_label labels[] = {{"split", fl_group_names[series->group]}, {"name", series->name}};
        if (series->group <= FL_GROUP_TEST)
            fl_prometheus_sample(text, "flurry_metric", labels, FL_COUNT(labels), series->last.value);
    }
}

static void add_trainers(const fl_scene *scene, fl_text *text) {
    const fl_view *view = scene->view;
    fl_prometheus_family(text, "flurry_trainers", "Trainers, by what they are doing.");
    for (int state = 0; state < FL_SEEN_STATES; state++)
        fl_prometheus_sample(text, "flurry_trainers", &(fl_label){"state", fl_trainer_state_names[state]}, 1,
                             (double)view->trainers_in[state]);
    if (scene->job->recipe.federation.trainers > MAX_LABELLED_TRAINERS)
        return;
    static const char *const families[][2] = {
        {"flurry_trainer_connected", "1 while the trainer is answering."},
        {"flurry_trainer_updates_total", "Its updates that counted."},
        {"flurry_trainer_drops_total", "Rounds that it was dropped from."},
        {"flurry_trainer_samples_per_second", "Its speed when it last trained."},
        {"flurry_trainer_uploaded_bytes_total", "Bytes from it to servers."},
        {"flurry_trainer_downloaded_bytes_total", "Bytes from servers to it."},
        {"flurry_trainer_epsilon", "The privacy that it has spent."}};
    size_t count = view->is_secret ? 1 : FL_COUNT(families) - (isnan(view->epsilon) ? 1 : 0);
    for (size_t family = 0; family < count; family++) {
        fl_prometheus_family(text, families[family][0], families[family][1]);
        for (const fl_trainer_view *one = view->trainers; one < view->trainers + view->trainer_count; one++) {
            const double values[] = {one->state < FL_SEEN_SILENT || one->state == FL_SEEN_DROPPED,
                                     one->account.turns,
                                     one->account.drops,
                                     one->account.speed,
                                     (double)one->account.bytes_up,
                                     (double)one->account.bytes_down,
                                     one->account.epsilon};
            char id[16];
            fl_format(id, sizeof id, "%u", one->account.trainer);
            if (isfinite(values[family]))
                fl_prometheus_sample(text, families[family][0], &(fl_label){"trainer", id}, 1,
                                     values[family]);
        }
    }
}

void fl_scene_add_metrics(const fl_scene *scene, fl_text *text) {
    add_progress(scene, text);
    add_series(scene->chronicle, text);
    add_trainers(scene, text);
}
