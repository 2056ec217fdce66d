/* What differs between the things that models do: classify images, predict a session's next click, or find
 * objects. A new task is a row in task.c. */
#ifndef FL_TRAINER_LEARNER_TASK_H
#define FL_TRAINER_LEARNER_TASK_H

#include "datasets/dataset.h"
#include "nn/network.h"

enum { FL_MAX_FIGURES = 1 + FL_LOSS_PARTS };

/* A metric as a sum, so that sites' figures pool exactly. */
typedef struct {
    const char *name;
    double sum, count;
} fl_figure;

typedef struct {
    /* A card's `input` and `preprocessing`. NULL if out of memory. */
    json_t *(*write_input)(const fl_data_shape *shape);

    /* Reads them back, with the labels, which are known to be strings. The caller frees the shape. */
    fl_status (*read_input)(const json_t *card, fl_data_shape *shape, fl_error *error);

    /* Gives how many it wrote. The loss comes first. A detector's test is a survey, and has no totals. A
     * table's figures depend on its label, so they are in table_scores.h, and this is NULL. */
    size_t (*figures)(const fl_totals *totals, bool training, fl_figure figures[FL_MAX_FIGURES]);
} fl_task_type;

const fl_task_type *fl_task_type_of(fl_sample_kind kind);

/* Appends `top_k_accuracy` to a test's `count` figures if the graph's loss asks for it. Gives the new count.
 */
size_t fl_append_top_k(const fl_graph *graph, const fl_totals *totals, fl_figure figures[FL_MAX_FIGURES],
                       size_t count);

#endif
