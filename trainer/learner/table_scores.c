#include "trainer/learner/table_scores.h"

#include "nn/graph.h"

#include <math.h>

size_t fl_table_outputs(const fl_graph *graph) {
    return (size_t)fl_shape_size(fl_graph_output(graph)->shape);
}

fl_status fl_table_score(fl_network *network, const fl_graph *graph, fl_batcher *batcher, fl_samples samples,
                         const atomic_bool *cancelled, fl_roc *roc, fl_error *error) {
    size_t outputs = fl_table_outputs(graph);
    bool ranks = fl_dataset_shape(samples.dataset).classes == 2 && outputs <= 2;
    for (size_t start = 0; start < samples.count && !(cancelled && atomic_load(cancelled));
         start += FL_TABLE_BATCH) {
        uint32_t list[FL_TABLE_BATCH];
        float logits[2 * FL_TABLE_BATCH];
        size_t count = FL_MIN(FL_TABLE_BATCH, samples.count - start);
        fl_samples_list(samples, start, count, list);
        fl_batch batch = fl_batcher_gather(batcher, samples.dataset, list, count);
        FL_TRY(fl_network_evaluate(network, &batch, error));
        if (ranks)
            FL_TRY(fl_network_predict(network, &batch, logits, error));
        for (size_t i = 0; ranks && i < count; i++)
            FL_TRY(fl_roc_add(roc, outputs == 1 ? logits[i] : logits[2 * i + 1] - logits[2 * i],
                              batch.labels[i] == 1, error));
    }
    return FL_OK;
}

size_t fl_table_figures(const fl_table *table, const fl_scale *pooled, const fl_totals *totals, fl_roc *roc,
                        fl_figure figures[FL_MAX_FIGURES]) {
    double rows = (double)totals->samples;
    size_t count = 0;
    figures[count++] = (fl_figure){"loss", totals->loss, rows};
    if (fl_table_regresses(table)) {
        double unit = fl_column_scale(table->label, pooled).deviation;
        figures[count++] = (fl_figure){"root:rmse", totals->loss * unit * unit, rows};
        figures[count++] = (fl_figure){"mae", totals->absolute_error * unit, rows};
        return count;
    }
    if (roc && roc->samples > 0) { /* with one class only there is no curve, and so no count */
        double area = fl_roc_area(roc);
        figures[count++] = isnan(area) ? (fl_figure){"auc", 0, 0} : (fl_figure){"auc", area * rows, rows};
    }
    figures[count++] = (fl_figure){"accuracy", (double)totals->correct, rows};
    return count;
}
