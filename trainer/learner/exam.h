/* Scoring the global model on a site's test samples. Each stops early if the turn is cancelled. */
#ifndef FL_TRAINER_LEARNER_EXAM_H
#define FL_TRAINER_LEARNER_EXAM_H

#include "trainer/client/learner.h"
#include "trainer/learner/survey.h"

enum { FL_EXAM_BATCH = 64 };

/* Leaves the result in the network's totals. */
fl_status fl_examine(fl_network *network, fl_batcher *batcher, fl_samples samples, const fl_turn *turn,
                     fl_error *error);

/* Gives the turn's metrics the site's figures, and with two classes a histogram of scores to pool. */
fl_status fl_examine_table(fl_network *network, const fl_graph *graph, fl_batcher *batcher,
                           fl_samples samples, const fl_turn *turn, fl_error *error);

/* Gives the turn's metrics the site's own precision, and its score histogram for the scheduler to pool. */
fl_status fl_examine_detector(fl_network *network, fl_scene_loader *loader, fl_samples samples,
                              const fl_turn *turn, fl_error *error);

#endif
