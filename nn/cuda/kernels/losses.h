/* Losses, their gradients, and the totals. */
#ifndef FL_NN_CUDA_KERNELS_LOSSES_H
#define FL_NN_CUDA_KERNELS_LOSSES_H

#include "nn/cuda/kernels/kernel.h"
#include "nn/detection/settings.h"
#include "nn/detection/targets.h"
#include "nn/network.h"

/* The device's totals. Each row of a batch adds to its own, so no two blocks meet. */
typedef struct {
    double losses[FL_LOSS_PARTS]; /* only a detector uses more than the first */
    double correct, reciprocal_ranks, in_top_k, absolute_error;
} fl_tally;

typedef enum {
    FL_JUDGE_NOTHING,
    FL_JUDGE_FIRST, /* correct if the target is the first of the largest */
    FL_JUDGE_RANK   /* as fl_totals says of sessions */
} fl_judgement;

/* Softmax cross-entropy, with a block for each row. A row competes in the first `shared` columns and in its
 * target's; the rest of its pitch has no gradient. */
typedef struct {
    const float *logits;
    const float *bias; /* `pitch` values that are added to each row, or NULL */
    const int32_t *targets;
    float *gradient; /* or NULL. It may be `logits` */
    fl_tally *tallies;
    int32_t shared, pitch;
    float scale;   /* of the gradient */
    double weight; /* of the loss */
    int32_t part;
    fl_judgement judgement;
    int32_t top_k; /* with FL_JUDGE_FIRST, or 0 */
} fl_cuda_softmax_loss_arguments;
FL_DECLARE_KERNEL(fl_cuda_softmax_loss);

/* The sigmoid cross-entropy or the squared error, with a block for each row. */
typedef struct {
    const float *logits, *wanted;
    float *gradient; /* or NULL. It may be `logits` */
    fl_tally *tallies;
    int32_t size;
    float scale; /* of the gradient of a row's mean */
    bool squares;
} fl_cuda_target_loss_arguments;
FL_DECLARE_KERNEL(fl_cuda_target_loss);

/* A thread for each sampled anchor. It adds to the gradients, any of which may be NULL. */
typedef struct {
    const fl_anchor_sample *samples;
    const int32_t *places; /* by sample: where it is in a gradient that has only the sampled cells */
    const float *objectness[FL_MAX_LEVELS], *deltas[FL_MAX_LEVELS];
    float *objectness_gradients[FL_MAX_LEVELS], *delta_gradients[FL_MAX_LEVELS];
    fl_tally *tallies;
    uint32_t count;
    int32_t anchors[FL_MAX_LEVELS];                                        /* in a picture */
    bool has_few_objectness[FL_MAX_LEVELS], has_few_deltas[FL_MAX_LEVELS]; /* the gradient is such a one */
    double weight;
} fl_cuda_anchor_loss_arguments;
FL_DECLARE_KERNEL(fl_cuda_anchor_loss);

/* A thread for each class of each region. */
typedef struct {
    const fl_region *regions;
    const float *deltas;
    float *gradient; /* or NULL */
    fl_tally *tallies;
    uint32_t count, classes;
    float scale;
    double weight;
} fl_cuda_box_loss_arguments;
FL_DECLARE_KERNEL(fl_cuda_box_loss);

#endif
