#include "scheduler/watch/scene.h"

#include <string.h>

double fl_scene_seconds_left(const fl_scene *scene) {
    const fl_view *view = scene->view;
    if (strcmp(scene->status, "running") != 0 || view->awaited[0])
        return NAN;
    double pace = fl_chronicle_pace(scene->chronicle);
    double rounds = (double)FL_MAX(scene->job->recipe.rounds - view->finished_round, 0);
    return rounds * pace - (view->in_round ? FL_MIN(view->round_seconds, pace) : 0);
}
