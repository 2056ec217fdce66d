/* The CPU engine: a graph planned as a list of operations, each of which computes one or more nodes. */
#ifndef FL_NN_CPU_ENGINE_H
#define FL_NN_CPU_ENGINE_H

#include "nn/cpu/activation.h"
#include "nn/cpu/parameter.h"
#include "nn/cpu/team.h"

typedef struct fl_operation fl_operation;
typedef struct fl_clipping fl_clipping;

typedef struct {
    /* How many of these nodes, from the first on, it would compute: 0 if it cannot. Each of them is the only
     * reader of the one before. */
    size_t (*match)(const fl_engine *engine, const fl_node *chain, size_t length);

    /* Reserves parameters and working memory. Activations have their largest shapes, and no buffers yet. It
     * need not look whether the engine's memory failed. */
    fl_status (*plan)(fl_operation *operation, fl_error *error);

    void (*forward)(fl_operation *operation);

    /* Passes the gradient on to those inputs that have one, and may spoil its output's. It joins the other
     * readers of an input, and the other users of a tensor, or else does not match them. It writes a
     * parameter's padding too. To a parameter that has no gradient buffer it applies the
     * engine's `fused_update`. To the gradient of a table's touched rows it adds. */
    void (*backward)(fl_operation *operation);

    /* Frees what lies outside the engine's memory, also after `plan` failed. May be NULL. */
    void (*release)(fl_operation *operation);
} fl_operation_type;

struct fl_operation {
    const fl_operation_type *type;
    fl_engine *engine;
    const fl_node *nodes;
    size_t node_count;
    fl_activation *inputs[FL_MAX_NODE_INPUTS]; /* its first node's, then those that later nodes bring in */
    size_t input_count;
    fl_activation *input, *output; /* the former is the first of `inputs` */
    fl_parameter *weight, *bias;   /* its first node's first of each, or NULL */
    bool goes_back;                /* it has a backward pass */

    /* Whether that pass reads the values of each input, and of the output. `plan` may turn them off, to free
     * the buffers sooner. */
    bool keeps_inputs[FL_MAX_NODE_INPUTS], keeps_output;
    const fl_sessions *sessions; /* what a recurrence runs over, if not the pass's */
    void *state;
};

/* One way to compute: an instruction set, and the kernels built for it. */
typedef struct {
    const char *name;

    /* Each list is tried in order, before the plain operations, and NULL ends it. The first serves planar
     * activations. The second, if there is one, serves those with channels last. plan.c chooses for a graph.
     */
    const fl_operation_type *const *planar_operations, *const *pixel_operations;
    const fl_operation_type *recurrence; /* over sessions */

    /* Updates `count` weights from `offset` on, given their gradient and its factor. Both numbers are
     * multiples of FL_LINE. */
    void (*update)(const fl_update *update, fl_parameter *parameter, int64_t offset, const float *gradient,
                   float scale, int64_t count);
    double (*sum_squares)(const float *values, int64_t count);
    void (*add_scaled)(float *total, const float *values, float scale, int64_t count); /* whole lines */
} fl_cpu_path;

struct fl_engine {
    const fl_graph *graph;
    fl_engine_settings settings;
    const fl_cpu_path *path;
    fl_team *team;
    fl_memory memory;
    char description[64];

    bool channels_last;
    fl_operation *operations;
    size_t operation_count;
    size_t first_stage; /* how many operations `forward` runs; the rest are a detector's second stage */
    fl_activation *activations; /* by node; those within an operation have no buffers */
    fl_parameter *parameters;   /* by tensor */
    uint64_t weights_version;   /* grows with each change, so operations know when to repack; never 0 */
    uint64_t frozen_version;    /* the same for frozen tensors */
    float *scratch;             /* any operation's, for the length of one call */
    int64_t scratch_size;       /* in values; a `plan` raises it to what it needs */

    const fl_batch_pass *pass;              /* the current one */
    const fl_update *fused_update;          /* during a fused backward pass */
    fl_level_outputs levels[FL_MAX_LEVELS]; /* where a detector's first stage leaves its results */
    float gradient_scale;                   /* what clipping leaves for the update to multiply by */
    fl_clipping *clipping;                  /* NULL unless it `clips_examples` */
    fl_totals totals;
    bool failed; /* an operation's library reported the error below */
    fl_error error;
};

/* The builds of vector/. The first two exist only on x86-64. */
extern const fl_cpu_path fl_path_avx512, fl_path_avx2, fl_path_portable;

/* The path of this name; with NULL, the one that FLURRY_CPU names, or else the best for this CPU. */
fl_status fl_cpu_path_choose(const char *name, const fl_cpu_path **path, fl_error *error);

/* Chooses the operations, and reserves all memory. */
fl_status fl_engine_plan(fl_engine *engine, fl_error *error);

/* Two steps of that. The first sets each activation's `support`, before the operations plan. The second gives
 * the activations their buffers, afterwards. */
void fl_engine_find_supports(fl_engine *engine);
void fl_engine_reserve_activations(fl_engine *engine);

/* These end a graph or a stage, and have no output of their own. */
static inline bool fl_is_scores(fl_layer_kind kind) {
    return kind == FL_LAYER_SCORES || kind == FL_LAYER_ANCHOR_SCORES || kind == FL_LAYER_REGION_SCORES;
}

static inline bool fl_is_pointwise(fl_layer_kind kind) {
    return kind == FL_LAYER_RELU || kind == FL_LAYER_LEAKY_RELU || kind == FL_LAYER_ELU ||
           kind == FL_LAYER_PRELU || kind == FL_LAYER_SIGMOID || kind == FL_LAYER_TANH ||
           kind == FL_LAYER_SCALE;
}

/* Whether the node borrows its tensors, or lends them. */
bool fl_shares_tensors(const fl_graph *graph, const fl_node *node);

/* Whether it is a convolution with a regular window and a bias, that alone reads its input and its tensors.
 */
bool fl_is_simple_convolution(const fl_graph *graph, const fl_node *node);

static inline const fl_sessions *fl_operation_sessions(const fl_operation *operation) {
    return operation->sessions ? operation->sessions : operation->engine->pass->sessions;
}

static inline fl_parameter *fl_engine_tensors(const fl_engine *engine, const fl_node *node) {
    return &engine->parameters[node->first_tensor];
}

/* For an operation's `plan`; does nothing the second time. Without `keep_gradient`, only a parameter that
 * trains in an engine that is not fused gets a gradient. With it a frozen tensor gets one too, which nothing
 * reads, so that the operation may write it or not. */
void fl_engine_reserve(fl_engine *engine, fl_parameter *parameter, fl_packing packing, bool keep_gradient);

/* The same for a matrix with a row for each item, which starts out sparse. */
void fl_engine_reserve_table(fl_engine *engine, fl_parameter *table);

static inline void fl_engine_need_scratch(fl_engine *engine, int64_t size) {
    engine->scratch_size = FL_MAX(engine->scratch_size, size);
}

/* For the `plan` of an operation whose backward pass reads none of its inputs' or output's values. */
static inline void fl_operation_keep_nothing(fl_operation *operation) {
    for (size_t i = 0; i < operation->input_count; i++)
        operation->keeps_inputs[i] = false;
    operation->keeps_output = false;
}

/* Reserves the tensors of the operation's first node, in PyTorch's layout. Serves as a `plan`. */
fl_status fl_operation_plan_plain(fl_operation *operation, fl_error *error);

#endif
