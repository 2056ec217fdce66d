#include "trainer/learner/survey.h"

#include "scoring/matching.h"

#include <math.h>

enum { PICTURES_AHEAD = 3 };

fl_status fl_find_objects(fl_network *network, const fl_batch *batch, int32_t height, int32_t width,
                          fl_findings *findings, fl_error *error) {
    FL_TRY(fl_network_detect(network, batch, findings->items, &findings->count, error));
    const float across = (float)width / (float)batch->scenes->width;
    const float down = (float)height / (float)batch->scenes->height;
    for (int32_t i = 0; i < findings->count; i++) {
        fl_box *box = &findings->items[i].box;
        *box = (fl_box){box->left * across, box->top * down, fminf(box->right * across, (float)width),
                        fminf(box->bottom * down, (float)height)};
    }
    return FL_OK;
}

static fl_status judge_next(const fl_survey *survey, const fl_dataset *dataset, uint32_t index,
                            fl_ranking *ranking, fl_error *error) {
    const fl_scene_sample sample = fl_dataset_scene(dataset, index);
    fl_batch batch;
    fl_findings findings;
    FL_TRY(fl_scene_loader_take(survey->loader, &batch, error));
    FL_TRY(fl_find_objects(survey->network, &batch, sample.height, sample.width, &findings, error));
    FL_TRY(fl_ranking_add_picture(ranking, sample.objects, (size_t)sample.object_count, findings.items,
                                  (size_t)findings.count, error));
    return survey->visit ? survey->visit(survey->context, dataset, index, &findings, error) : FL_OK;
}

fl_status fl_survey_run(const fl_survey *survey, fl_samples samples, fl_ranking *ranking, fl_error *error) {
    fl_scene_loader_abandon(survey->loader);
    size_t queued = 0;
    for (size_t i = 0; i < samples.count && !(survey->cancelled && atomic_load(survey->cancelled)); i++) {
        uint32_t index = 0;
        for (; queued < FL_MIN(i + 1 + PICTURES_AHEAD, samples.count); queued++) {
            fl_samples_list(samples, queued, 1, &index);
            fl_scene_request request = {.dataset = samples.dataset, .indices = &index, .count = 1};
            FL_TRY(fl_scene_loader_queue(survey->loader, &request, error));
        }
        fl_samples_list(samples, i, 1, &index);
        FL_TRY(judge_next(survey, samples.dataset, index, ranking, error));
    }
    return FL_OK;
}
