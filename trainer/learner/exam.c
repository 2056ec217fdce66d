#include "trainer/learner/exam.h"

#include "scoring/histogram.h"
#include "scoring/precision.h"
#include "trainer/learner/table_scores.h"

#include <math.h>

fl_status fl_examine(fl_network *network, fl_batcher *batcher, fl_samples samples, const fl_turn *turn,
                     fl_error *error) {
    for (size_t start = 0; start < samples.count && !atomic_load(turn->cancelled); start += FL_EXAM_BATCH) {
        uint32_t list[FL_EXAM_BATCH];
        size_t count = FL_MIN(FL_EXAM_BATCH, samples.count - start);
        fl_samples_list(samples, start, count, list);
        fl_batch batch = fl_batcher_gather(batcher, samples.dataset, list, count);
        FL_TRY(fl_network_evaluate(network, &batch, error));
    }
    return FL_OK;
}

static fl_status report_table(fl_network *network, const fl_graph *graph, const fl_table *table, fl_roc *roc,
                              const fl_turn *turn, fl_error *error) {
    fl_totals totals;
    fl_figure figures[FL_MAX_FIGURES];
    FL_TRY(fl_network_take_totals(network, &totals, error));
    size_t count = fl_table_figures(table, turn->scales, &totals, roc, figures);
    count = fl_append_top_k(graph, &totals, figures, count);
    for (size_t i = 0; i < count; i++)
        if (figures[i].count > 0)
            fl_metrics_add(turn->metrics, figures[i].name, figures[i].sum, figures[i].count);
    if (roc->samples == 0)
        return FL_OK;
    fl_histogram histogram;
    FL_TRY(fl_roc_histogram(roc, &histogram, error));
    turn->metrics->histogram = histogram.numbers;
    turn->metrics->histogram_size = histogram.count;
    return FL_OK;
}

fl_status fl_examine_table(fl_network *network, const fl_graph *graph, fl_batcher *batcher,
                           fl_samples samples, const fl_turn *turn, fl_error *error) {
    fl_roc roc = {0};
    fl_status status = fl_table_score(network, graph, batcher, samples, turn->cancelled, &roc, error);
    if (status == FL_OK)
        status = report_table(network, graph, fl_dataset_shape(samples.dataset).table, &roc, turn, error);
    fl_roc_free(&roc);
    return status;
}

static fl_status report_ranking(fl_ranking *ranking, fl_metrics *metrics, fl_error *error) {
    fl_precision own = fl_ranking_precision(ranking, NULL);
    if (!isnan(own.map)) {
        double pictures = (double)ranking->pictures;
        fl_metrics_add(metrics, "map_50", own.map_50 * pictures, pictures);
        fl_metrics_add(metrics, "map", own.map * pictures, pictures);
    }
    fl_histogram histogram;
    FL_TRY(fl_histogram_make(ranking, &histogram, error));
    metrics->histogram = histogram.numbers;
    metrics->histogram_size = histogram.count;
    return FL_OK;
}

fl_status fl_examine_detector(fl_network *network, fl_scene_loader *loader, fl_samples samples,
                              const fl_turn *turn, fl_error *error) {
    fl_survey survey = {.network = network, .loader = loader, .cancelled = turn->cancelled};
    fl_ranking ranking;
    fl_status status = fl_ranking_start(&ranking, (size_t)fl_dataset_shape(samples.dataset).classes, error);
    if (status == FL_OK)
        status = fl_survey_run(&survey, samples, &ranking, error);
    if (status == FL_OK && ranking.pictures > 0)
        status = report_ranking(&ranking, turn->metrics, error);
    fl_ranking_free(&ranking);
    return status;
}
