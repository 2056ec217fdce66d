/* The table that a back end fills. A back end turns a graph into an engine, which alone touches tensor
 * memory and keeps it in any layout. network.c checks every argument and orders the stages of a step. */
#ifndef FL_NN_BACKEND_H
#define FL_NN_BACKEND_H

#include "nn/detection/targets.h"
#include "nn/graph.h"
#include "nn/optimizer.h"
#include "nn/sampler.h"
#include "nn/sessions.h"

/* Changes whenever this table, or a structure that passes through it, does. */
enum { FL_BACKEND_VERSION = 7 };

typedef struct fl_engine fl_engine;

typedef struct {
    int ordinal;              /* of the GPU, among those visible */
    bool tf32, deterministic; /* as in fl_network_settings */
    const char *cpu_path;     /* likewise; valid only during `create` */
    int threads;
    int64_t max_batch;   /* in rows: samples or clicks */
    int64_t max_regions; /* a detector's: in all the pictures of a pass */
    int64_t max_anchors; /* a detector's: sampled from all the pictures of a pass */
    bool trains;
    bool fused;                     /* `backward` always gets an update, so no gradient has to outlast it */
    bool clips_examples;            /* it trains by `add_clipped` and `release_sum`, and is not fused */
    int moments;                    /* optimiser values for each weight */
    const double *rate_multipliers; /* by tensor, or NULL for all 1; valid only during `create` */
    const fl_penalty *penalties;    /* by tensor, or NULL for none; likewise */
    bool anchored, offset;          /* whether it has those planes. With offsets it is not fused */
    const bool *exempt;             /* from them, by tensor, or NULL for none; valid only during `create` */
} fl_engine_settings;

static inline bool fl_transforms_tensor(const fl_engine_settings *settings, size_t tensor) {
    return (settings->anchored || settings->offset) && !(settings->exempt && settings->exempt[tensor]);
}

typedef enum { FL_TO_TRAIN, FL_TO_EVALUATE, FL_TO_PREDICT } fl_purpose;

/* One batch on its way through the stages. Whatever is random or ragged has been settled on the host, so all
 * back ends compute the same function. It and what it points to last until its final stage returns. */
typedef struct {
    fl_purpose purpose;
    const fl_batch *batch;
    const fl_extent *extents; /* by node. A second stage's rows are set only for `forward_regions` */
    const fl_detector_targets *targets; /* NULL until `forward_regions` */
    const fl_sessions *sessions; /* the batch, packed; NULL for other kinds. Has a query, unless evaluating */
    const fl_sampler *negatives; /* NULL unless training a sampled softmax */
    uint64_t dropout_key;        /* for nn/layers/dropout.h */
    float *logits;               /* when predicting, the host's room for them. A detector's: by region */
    float *deltas;               /* a detector's, when predicting: regions x (classes + 1) x 4 */

    /* With the sigmoid cross-entropy or the squared error, unless predicting: rows x outputs on the host,
     * which take the place of the batch's labels and targets. */
    const float *wanted;

    /* Training, but not a detector's: a step's loss is this times the sum of its predictions' losses. */
    float loss_weight;
} fl_batch_pass;

/* The vectors that have a value for each weight. */
typedef enum {
    FL_WEIGHTS,
    FL_FIRST_MOMENT,
    FL_SECOND_MOMENT,
    FL_ANCHOR,
    FL_OFFSETS,
    FL_PLANE_COUNT
} fl_plane;

static inline bool fl_has_plane(const fl_engine_settings *settings, fl_plane plane) {
    return plane == FL_ANCHOR    ? settings->anchored
           : plane == FL_OFFSETS ? settings->offset
                                 : (int)plane <= settings->moments;
}

typedef struct fl_backend {
    int version;

    /* Reserves all memory. Every plane starts at zero. */
    fl_status (*create)(const fl_graph *graph, const fl_engine_settings *settings, fl_engine **engine,
                        fl_error *error);
    void (*destroy)(fl_engine *engine);
    const char *(*describe)(const fl_engine *engine);

    /* `values` are float32 in the graph's layout, at any alignment. Writing NULL writes zeros. */
    fl_status (*write)(fl_engine *engine, fl_plane plane, const void *values, fl_error *error);
    fl_status (*read)(fl_engine *engine, fl_plane plane, void *values, fl_error *error);

    /* The stages, which may return before the device has finished, except when predicting. `forward` writes
     * the pass's logits or adds to the totals. `backward` follows a pass to train, and finds the gradient of
     * its loss; a fused engine applies `update` on the way, and any other gets NULL. Scores fused with
     * their loss may leave a training pass's totals to `backward`.
     *
     * An update leaves out, with their moments, the rows of an embedding that are no input of the pass, and
     * those of a sampled softmax's weight that are neither target nor negative. A tensor that is both keeps
     * the rows that either uses, and a full softmax uses all. A table with offsets leaves none out, and
     * its unused rows have a gradient of zero. Tensors that are not parameters have no gradient, and neither
     * clipping nor an update touches them. */
    fl_status (*forward)(fl_engine *engine, const fl_batch_pass *pass, fl_error *error);
    fl_status (*backward)(fl_engine *engine, const fl_update *update, fl_error *error);
    fl_status (*clip)(fl_engine *engine, double max_norm, fl_error *error);
    fl_status (*update)(fl_engine *engine, const fl_update *update, fl_error *error);

    /* A detector's `forward` runs its first stage alone, to train or to predict. `read_anchors` waits for it,
     * and lends its result until the next pass. `forward_regions` takes the same pass, now with its targets,
     * and runs the second stage: it writes the logits and deltas, or adds the four losses to the totals. A
     * pass to train has at least one region and one sampled anchor; one to predict, at least one region. */
    fl_status (*read_anchors)(fl_engine *engine, fl_anchor_outputs *outputs, fl_error *error);
    fl_status (*forward_regions)(fl_engine *engine, const fl_batch_pass *pass, fl_error *error);

    /* Waits for the device. */
    fl_status (*take_totals)(fl_engine *engine, fl_totals *totals, fl_error *error);

    /* As fl_network_take_warning; NULL in a back end that has none to give. */
    const char *(*take_warning)(fl_engine *engine);

    /* DP-SGD, as in private.h; NULL in a back end that lacks it. `add_clipped` takes a pass to train, in
     * which sessions come one at a time, and leaves the totals alone. `release_sum` makes (sum + noise) /
     * divisor the gradient of every weight, for `clip` and `update`, and clears the sum. Writing the weights
     * does too. */
    fl_status (*add_clipped)(fl_engine *engine, const fl_batch_pass *pass, double max_norm, fl_error *error);
    fl_status (*release_sum)(fl_engine *engine, const float *noise, double divisor, fl_error *error);
} fl_backend;

extern const fl_backend fl_cpu_backend;

#endif
