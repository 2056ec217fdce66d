/* All that is known of a job at one moment, and the forms in which it is given out. */
#ifndef FL_SCHEDULER_WATCH_SCENE_H
#define FL_SCHEDULER_WATCH_SCENE_H

#include "job/job.h"
#include "scheduler/watch/chronicle.h"

typedef struct {
    const fl_job *job;
    const char *status;  /* as in summary.json */
    const char *message; /* why it ended, or "" */
    const fl_sight *sight;
    const fl_view *view;
    const fl_chronicle *chronicle;
} fl_scene;

/* NaN if the job has ended, or is stalled, or has no round to judge by. */
double fl_scene_seconds_left(const fl_scene *scene);

/* page_data.c: the JSON that the page draws. It holds no '<', so it can stand inside a <script>. */
void fl_scene_add_json(const fl_scene *scene, fl_text *text);

/* exposition.c: the scheduler's own families for Prometheus. */
void fl_scene_add_metrics(const fl_scene *scene, fl_text *text);

#endif
