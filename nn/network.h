/* A graph made ready to run on one device: weights, optimiser state and working memory.
 * One thread at a time may use a network. Any number of networks may run at once. */
#ifndef FL_NN_NETWORK_H
#define FL_NN_NETWORK_H

#include "base/batch.h"
#include "base/random.h"
#include "nn/model.h"

#include <stdbool.h>

/* After any clipping, a parameter's gradient gains pull * (w - anchor) + offset; see nn/transform.h. An item
 * table feels the pull only in the rows that a step uses, but with offsets all its rows take every step. */
typedef struct {
    double pull;
    bool offsets;
    const bool *exempt; /* for each tensor of the layout, or NULL for none. Read only by fl_network_new */
} fl_transform_settings;

/* The update rules are those of torch.optim, except that the rows of an item table that a step does not use
 * keep their weights and moments. */
typedef struct {
    const char *name; /* "sgd", "nesterov", "adam", "adagrad", "adadelta" or "rmsprop" */
    double momentum;  /* sgd, nesterov, rmsprop */
    double weight_decay;
    double beta1, beta2; /* adam */
    double epsilon;      /* adam, adagrad, adadelta, rmsprop */
    double clip;         /* the largest norm of the whole gradient; 0 is no limit */
    /* What the learning rate is multiplied by for each tensor of the layout, each at least 0; or NULL for all
     * 1. fl_network_new copies them. A layer's own multipliers and penalties apply as well. */
    const double *rate_multipliers;
    double rho;         /* adadelta, rmsprop (torch's alpha): how much of a running mean of squares is kept */
    double clip_value;  /* the largest size of each value of the gradient, after `clip`; 0 is no limit */
    double accumulator; /* adagrad: what its sums of squares start from */
    fl_transform_settings transform;
} fl_optimizer_settings;

typedef struct {
    const char *device; /* "auto", "cpu", "cuda" or "cuda:N" */
    int threads;
    int64_t max_batch;
    const fl_optimizer_settings *optimizer; /* NULL for a network that never trains */
    int64_t max_clicks;                     /* sessions: the largest sum of a batch's lengths */
    bool tf32;            /* a GPU may round the factors of products to 10 bits of mantissa */
    bool deterministic;   /* a GPU must repeat its results bit for bit, as the CPU always does */
    const char *cpu_path; /* takes the place of FLURRY_CPU, unless it is NULL */
} fl_network_settings;

enum { FL_RANK_CUTOFF = 20 };

/* The losses of a detector. */
enum { FL_LOSS_OBJECTNESS, FL_LOSS_PROPOSAL_BOX, FL_LOSS_CLASS, FL_LOSS_BOX, FL_LOSS_PARTS };

/* Sums over the predictions made: one for an image or a table's row, and one for each target of a session. A
 * target's rank is the number of items, itself included, that do not score below it, so ties count against
 * it. Training on sessions finds no ranks, and sums only `samples` and `loss`, over the known targets.
 *
 * A sample is correct if its first highest logit is its label, or its first highest target. With one output,
 * it is if the sigmoid and the target are on one side of a half, which itself is below; a regression never
 * is. */
typedef struct {
    int64_t samples;
    double loss;
    int64_t correct;         /* for sessions, targets with a rank of at most FL_RANK_CUTOFF */
    double reciprocal_ranks; /* sessions: 1 / rank, over the same targets */
    int64_t unknown;         /* sessions: unknown test targets, which are in `samples` and in no other sum */
    double parts[FL_LOSS_PARTS]; /* a detector's: each step's mean losses times its pictures. `loss` is their
                                    sum */
    int64_t in_top_k; /* labels among the objective's top_k highest logits, of which equals go in order */
    double absolute_error; /* with the squared error, which `loss` sums: the mean over the outputs */
} fl_totals;

typedef struct fl_network fl_network;

/* Reserves all the memory that steps will need. The graph must outlive the network. */
fl_status fl_network_new(const fl_graph *graph, const fl_network_settings *settings, fl_network **network,
                         fl_error *error);
void fl_network_free(fl_network *network);

/* For logs: "cpu (avx512, 1 thread)". */
const char *fl_network_device(const fl_network *network);

/* Says, once, why steps run more slowly than they should; otherwise NULL. The text lasts as long as the
 * network. */
const char *fl_network_take_warning(fl_network *network);

/* Copy the weights in and out, laid out as fl_graph_layout says. */
fl_status fl_network_set_weights(fl_network *network, const float *weights, fl_error *error);
fl_status fl_network_get_weights(fl_network *network, float *weights, fl_error *error);

/* The optimiser's state as bytes that any device can read back. Setting NULL starts it afresh. After its
 * weights, this state, its seed, its frequencies and its transform are set, nothing that a network did before
 * affects its results. */
size_t fl_network_state_size(const fl_network *network);
fl_status fl_network_set_state(fl_network *network, const void *state, fl_error *error);
fl_status fl_network_get_state(fl_network *network, void *state, fl_error *error);

/* In the steps that follow, dropout, negatives and a detector's samples are drawn from this stream alone. Any
 * network accepts it. */
void fl_network_seed(fl_network *network, fl_random random);

/* How often each of the `classes` items is clicked in the trainer's own shard, from which a sampled softmax
 * draws its negatives. Some or all may be 0. They are copied; a network that draws nothing ignores them. */
fl_status fl_network_set_frequencies(fl_network *network, const uint32_t *counts, fl_error *error);

/* One optimiser step on the batch's mean loss. Adds to the totals. For sessions the mean is over the known
 * targets, unless the objective sums steps, and a batch with none changes nothing. */
fl_status fl_network_train(fl_network *network, const fl_batch *batch, double learning_rate, fl_error *error);

/* Adds the batch to the totals, and changes nothing else. It scores every class, and drops nothing out. */
fl_status fl_network_evaluate(fl_network *network, const fl_batch *batch, fl_error *error);

/* Writes size x classes logits: the last layer's outputs, with no softmax or sigmoid. Those of a session are
 * for the click after its last. */
fl_status fl_network_predict(fl_network *network, const fl_batch *batch, float *logits, fl_error *error);

/* A detector's, in place of those two. Writes each picture's objects, the surest first, in the pixels of its
 * scene. `counts` has room for each picture, and `detections` for FL_MAX_DETECTIONS in each. */
fl_status fl_network_detect(fl_network *network, const fl_batch *batch, fl_detection *detections,
                            int32_t *counts, fl_error *error);

/* Gives the totals since the last call, and clears them. */
fl_status fl_network_take_totals(fl_network *network, fl_totals *totals, fl_error *error);

#endif
