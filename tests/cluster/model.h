/* The model that the cluster pretends to train, in a form that owes nothing to job/parts.h. */
#ifndef FL_TESTS_CLUSTER_MODEL_H
#define FL_TESTS_CLUSTER_MODEL_H

#include "base/slices.h"
#include "job/job.h"
#include "trainer/client/learner.h"

/* Where each tensor begins in `values`. In a job with typed tensors, the shared floats are odd in number and
 * end just short of a block. So the variances and the counters both lie across the border of two servers. */
enum {
    VARIANCES = 0,
    STEM = VARIANCES + FL_BLOCK_VALUES + 100, /* frozen */
    WEIGHT = STEM + 35,
    HEAD = WEIGHT + 2 * FL_BLOCK_VALUES - 133, /* private */
    MEANS = HEAD + 5,
    BIAS = MEANS + 20,
    MODEL_VALUES = BIAS + 10,
    COUNTERS = 3
};

static inline bool model_is_shared(size_t index) {
    return index < STEM || (index >= WEIGHT && index < HEAD) || index >= MEANS;
}

/* Without typed tensors, all of `values` are parameters, and `counters` are 0. */
typedef struct {
    float values[MODEL_VALUES];
    int64_t counters[COUNTERS];
} model;

/* Gives the job its tensors. The caller frees `*shared`, the vector that servers start from. */
fl_status model_describe(fl_job *job, bool typed, float **shared, fl_error *error);

void model_start(model *self, bool typed);

/* Between this form and the product's. */
void model_get(model *self, const fl_weights *weights);
void model_put(const model *trained, const fl_turn *turn);

#endif
