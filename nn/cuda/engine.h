/* A graph as a list of operations on one GPU. Every node's output is rows x height x width x channels. */
#ifndef FL_NN_CUDA_ENGINE_H
#define FL_NN_CUDA_ENGINE_H

#include "nn/cuda/classic.h"
#include "nn/cuda/kernels/losses.h"
#include "nn/cuda/planes.h"
#include "nn/cuda/replay.h"

#define FL_NO_NODE SIZE_MAX

typedef struct fl_cuda_engine fl_cuda_engine;
typedef struct fl_cuda_operation fl_cuda_operation;

/* Any function but `match` may be NULL. */
typedef struct {
    /* Gets an operation of one node, and may extend it over those that follow. */
    bool (*match)(fl_cuda_operation *operation);
    /* Asks for memory and room in the post, for the largest extents. */
    void (*plan)(fl_cuda_operation *operation);
    /* Does the host's work for a pass, and fills the post. Operations are staged from last to first. */
    void (*stage)(fl_cuda_operation *operation);
    /* The same in a detector's first stage, once a training pass has its targets. */
    void (*stage_targets)(fl_cuda_operation *operation);
    /* These only enqueue, so that they can be recorded. `backward` may spoil its output's gradient. */
    void (*forward)(fl_cuda_operation *operation);
    void (*backward)(fl_cuda_operation *operation);
    void (*release)(fl_cuda_operation *operation);
    size_t state_size;
    bool is_loss; /* it has no output. In training it does all its work in `backward` */
} fl_cuda_operation_type;

/* The nodes that an operation finishes its output with, in this order and in one kernel. */
typedef struct {
    const fl_node *norm; /* a batch norm that never changes, or NULL */
    size_t other;        /* a node that is added, or FL_NO_NODE */
    bool enlarges, rectifies;
} fl_cuda_tail;

struct fl_cuda_operation {
    const fl_cuda_operation_type *type;
    fl_cuda_engine *engine;
    const fl_node *node;                            /* the first */
    size_t first, last;                             /* its nodes; the last is its output */
    size_t inputs[FL_MAX_NODE_INPUTS], input_count; /* without the tail's */
    fl_cuda_tail tail;
    bool goes_back;                  /* in training */
    bool keeps_inputs, keeps_output; /* `plan` sets these if `backward` reads their values */
    void *state;
};

/* The cells of one level, counted across pictures, that have a sampled anchor in this pass. */
typedef struct {
    int32_t *list, count; /* in rising order */
    const int32_t *on_device;
} fl_cuda_cells;

typedef struct {
    const fl_cuda_cells *cells; /* if the gradient has rows for these alone, or else NULL */
    float *values, *gradient;   /* the latter is NULL if it is not needed */
    bool needs_gradient;
    bool has_gradient; /* a reader has written it in this backward pass */
} fl_cuda_value;

struct fl_cuda_engine {
    const fl_graph *graph;
    fl_engine_settings settings;
    char description[80];
    fl_cuda_fault fault;

    /* Where steps are short, weights' gradients are found on a lane of their own. Otherwise both are one. */
    fl_cuda_lane lanes[2], *main, *side;
    fl_cuda_memory memory;
    size_t scratch_bytes;
    fl_cuda_post post;
    fl_cuda_planes planes;
    fl_cudnn *cudnn;
    fl_cuda_replay replay;
    bool has_warned; /* of a lost recording */

    fl_cuda_operation *operations;
    size_t operation_count, second_stage; /* a detector's begins with its anchor scores */
    fl_cuda_value *values;                /* by node */
    bool *tensor_has_gradient;
    fl_cuda_cells cells[FL_MAX_LEVELS];

    const fl_batch_pass *pass;
    const fl_extent *extents; /* the pass's; while planning, the largest */
    size_t due, due_end;      /* the operations that have been staged and have not run */
    double max_norm;

    fl_totals totals; /* what the host counts */
    fl_tally *tallies, *fetched_tallies;
    int64_t tallies_used;
};

/* Takes an engine that is zero but for its graph and settings. Free it after a failure too. */
void fl_cuda_engine_start(fl_cuda_engine *engine);
void fl_cuda_engine_free(fl_cuda_engine *engine);

/* For `plan`: memory that lasts from the operation's forward pass to its backward pass, and memory for just
 * one of them. A lane's scratch is at least FL_LEAST_SCRATCH, or what any operation has asked for. */
void fl_cuda_ask_kept(fl_cuda_operation *operation, void *pointer, size_t bytes);
void fl_cuda_ask_brief(fl_cuda_operation *operation, void *pointer, size_t bytes, bool going_back);
void fl_cuda_ask_scratch(fl_cuda_engine *engine, size_t bytes);

/* For `plan`: fails if a node needs an array of more values than kernels can count. */
void fl_cuda_check_size(fl_cuda_engine *engine, const fl_node *node, int64_t values);

/* Each call is a promise to write the sink, so the next one for the same gradient adds. */
fl_cuda_sink fl_cuda_gradient_sink(fl_cuda_engine *engine, size_t node);
fl_cuda_sink fl_cuda_tensor_sink(fl_cuda_engine *engine, size_t tensor);

/* The same, for kernels that only add: the gradient is zeroed if nothing has written it. */
float *fl_cuda_gradient_to_add_to(fl_cuda_engine *engine, size_t node);

/* The tallies of a pass's first `rows` rows. */
fl_tally *fl_cuda_tallies(fl_cuda_engine *engine, int64_t rows);

static inline float *fl_cuda_tensor(const fl_cuda_engine *engine, size_t tensor) {
    return engine->planes.values[FL_WEIGHTS] + engine->planes.placements[tensor].device_offset;
}

/* Even a frozen tensor has room for one. */
static inline float *fl_cuda_tensor_gradient(const fl_cuda_engine *engine, size_t tensor) {
    return engine->planes.gradient + engine->planes.placements[tensor].device_offset;
}

static inline bool fl_cuda_learns(const fl_cuda_engine *engine, size_t tensor) {
    return engine->settings.trains && engine->graph->layout.tensors[tensor].kind == FL_TENSOR_PARAMETER;
}

/* Whether a row is a sample, of images or of a table. A step's launches then depend only on how many it has.
 */
static inline bool fl_cuda_has_samples(const fl_cuda_engine *engine) {
    return engine->graph->sample_kind == FL_SAMPLE_IMAGE || engine->graph->sample_kind == FL_SAMPLE_TABLE;
}

static inline bool fl_cuda_is_training(const fl_cuda_engine *engine) {
    return engine->pass->purpose == FL_TO_TRAIN;
}

static inline int64_t fl_extent_area(fl_extent extent) {
    return extent.shape.height * extent.shape.width;
}

static inline int64_t fl_extent_size(fl_extent extent) {
    return extent.rows * fl_shape_size(extent.shape);
}

/* Whether a row's values are in another order here than channel by channel. */
static inline bool fl_extent_is_interleaved(fl_extent extent) {
    return extent.shape.channels > 1 && fl_extent_area(extent) > 1;
}

static inline const fl_cuda_value *fl_cuda_input(const fl_cuda_operation *operation) {
    return &operation->engine->values[operation->inputs[0]];
}

static inline const fl_cuda_value *fl_cuda_output(const fl_cuda_operation *operation) {
    return &operation->engine->values[operation->last];
}

static inline fl_extent fl_cuda_input_extent(const fl_cuda_operation *operation) {
    return operation->engine->extents[operation->inputs[0]];
}

static inline fl_extent fl_cuda_output_extent(const fl_cuda_operation *operation) {
    return operation->engine->extents[operation->last];
}

#endif
