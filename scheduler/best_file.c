#include "scheduler/best_file.h"

#include "job/model_file.h"
#include "scheduler/job_dir.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PREFIX "best-round"

static fl_status locate(const fl_job_dir *dir, int64_t round, fl_path *path, fl_error *error) {
    return fl_path_format(path, error, "%s/" PREFIX "%06" PRId64 ".safetensors", dir->state.text, round);
}

fl_status fl_best_file_write(fl_results *results, int64_t round, const float *weights, fl_error *error) {
    const fl_job_dir *dir = (fl_job_dir *)results;
    fl_path path;
    FL_TRY(locate(dir, round, &path, error));
    return fl_job_save_model(dir->job, path.text, round, weights, NULL, results->scales, error);
}

typedef struct {
    const fl_job_dir *dir;
    fl_best_rounds rounds;
} pruning;

static fl_status prune_one(void *context, const char *name, fl_error *error) {
    const pruning *plan = context;
    const char *whole = name + (name[0] == '.'); /* or what a crash left half written */
    int64_t round = fl_starts_with(whole, PREFIX) ? strtoll(whole + strlen(PREFIX), NULL, 10) : 0;
    bool outdone = round < plan->rounds.best && plan->rounds.spare != 0 && round != plan->rounds.spare;
    fl_path path;
    if (round > 0 && (outdone || round > plan->rounds.newest)) {
        FL_TRY(fl_path_join(&path, plan->dir->state.text, name, error));
        unlink(path.text);
    }
    return FL_OK;
}

static fl_status publish(const char *kept, const char *path, fl_error *error) {
    if (fl_file_link(kept, path))
        return FL_OK;
    fl_text content = {0};
    FL_TRY(fl_file_read(kept, SIZE_MAX / 2, &content, error));
    fl_status status = fl_file_write(path, content.data, content.size, error);
    fl_text_free(&content);
    return status;
}

fl_status fl_best_file_settle(fl_results *results, fl_best_rounds rounds, fl_error *error) {
    pruning plan = {(fl_job_dir *)results, rounds};
    fl_path kept;
    fl_path path;
    FL_TRY(locate(plan.dir, rounds.best, &kept, error));
    FL_TRY(fl_path_join(&path, plan.dir->folder.text, "best.safetensors", error));
    if (fl_exists(kept.text))
        FL_TRY(publish(kept.text, path.text, error));
    else if (rounds.best == 0)
        unlink(path.text);
    return fl_folder_each(plan.dir->state.text, prune_one, &plan, error);
}
