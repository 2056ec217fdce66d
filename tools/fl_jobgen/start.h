/* A job's tensors and their starting values: drawn from the seed, or taken from model.weights. */
#ifndef FL_TOOLS_JOBGEN_START_H
#define FL_TOOLS_JOBGEN_START_H

#include "nn/model.h"
#include "tools/fl_jobgen/weights_file.h"

/* Valid when zeroed. */
typedef struct {
    float *shared; /* the vector that the servers start from; the job holds the rest */
    fl_weights_file weights;
    bool from_scratch; /* the model is meant to start from pretrained weights, and has none */
} fl_start;

/* Each sets the job's layout and parts: from a built-in model's graph, or from model.weights. With `start`,
 * it also finds the starting values, and adds what identifies them to the job's facts. */
fl_status fl_start_built_in(fl_job *job, const fl_graph *graph, fl_start *start, fl_error *error);
fl_status fl_start_external(fl_job *job, fl_start *start, fl_error *error);

void fl_start_free(fl_start *start);

#endif
