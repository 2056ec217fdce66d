/* Checks on a batch of images or of a table's rows, before a back end sees it. */
#ifndef FL_NN_SAMPLES_H
#define FL_NN_SAMPLES_H

#include "nn/backend.h"

fl_status fl_samples_check_inputs(const fl_graph *graph, const fl_batch *batch, fl_error *error);

/* Checks the labels or targets, and sets the pass's `wanted` if the loss takes targets. Those that are made
 * from labels go in `room`, which holds size x outputs. */
fl_status fl_samples_take_answers(const fl_graph *graph, fl_batch_pass *pass, float *room, fl_error *error);

#endif
