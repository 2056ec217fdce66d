/* The CPU engine: a graph planned as a list of operations, each of which computes one or more nodes. */
#ifndef FL_NN_CPU_ENGINE_H
#define FL_NN_CPU_ENGINE_H

#include "nn/cpu/parameter.h"
#include "nn/cpu/team.h"

/* A node's output for a batch; scores have no buffers. Each row is channels x height x width, then zeros up
 * to `stride`. */
typedef struct {
    fl_shape shape;
    int64_t size, stride; /* values in a row, without and with its padding to whole cache lines */
    float *values;
    float *gradient; /* NULL where no weights lie upstream. Its padding holds anything */
} fl_activation;

typedef struct fl_operation fl_operation;

typedef struct {
    /* How many of these nodes, from the first on, it would compute: 0 if it cannot. Each of them is the only
     * reader of the one before. */
    size_t (*match)(const fl_node *chain, size_t length);

    /* Reserves parameters and working memory. It need not look whether the engine's memory failed. */
    fl_status (*plan)(fl_operation *operation, fl_error *error);

    void (*forward)(fl_operation *operation);

    /* Overwrites the gradients of its input and parameters, the latter's padding too, and may spoil its
     * output's. To a parameter that has no gradient buffer it applies the engine's `fused_update`. To the
     * gradient of a table's touched rows it adds. */
    void (*backward)(fl_operation *operation);

    /* Frees what lies outside the engine's memory, also after `plan` failed. May be NULL. */
    void (*release)(fl_operation *operation);
} fl_operation_type;

struct fl_operation {
    const fl_operation_type *type;
    fl_engine *engine;
    const fl_node *nodes;
    size_t node_count;
    fl_activation *input, *output;
    fl_parameter *weight, *bias; /* the first of each; NULL if its first node has no tensors */
    void *state;
};

/* One way to compute: an instruction set, and the kernels built for it. */
typedef struct {
    const char *name;

    /* Tried in order, before the plain operations. NULL ends the list. */
    const fl_operation_type *const *operations;

    /* Updates `count` weights from `offset` on, given their gradient. Both are multiples of FL_LINE. */
    void (*update)(const fl_update *update, fl_parameter *parameter, int64_t offset, const float *gradient,
                   int64_t count);
    double (*sum_squares)(const float *values, int64_t count);
} fl_cpu_path;

struct fl_engine {
    const fl_graph *graph;
    fl_engine_settings settings;
    const fl_cpu_path *path;
    fl_team *team;
    fl_memory memory;
    char description[64];

    fl_operation *operations;
    size_t operation_count;
    fl_activation *activations; /* by node; those within an operation have no buffers */
    fl_parameter *parameters;   /* by tensor */
    uint64_t weights_version;   /* grows with each change, so operations know when to repack; never 0 */

    const fl_batch_pass *pass;     /* the current one */
    int64_t batch;                 /* its rows */
    const fl_update *fused_update; /* during a fused backward pass */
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

/* For an operation's `plan`. Without `keep_gradient`, a fused engine gives the parameter no gradient. */
void fl_engine_reserve(fl_engine *engine, fl_parameter *parameter, fl_packing packing, bool keep_gradient);

/* The same for a matrix with a row for each item, which starts out sparse. Does nothing the second time. */
void fl_engine_reserve_table(fl_engine *engine, fl_parameter *table);

/* Reserves the operation's weight and bias, if it has them, in PyTorch's layout. Serves as a `plan`. */
fl_status fl_operation_plan_plain(fl_operation *operation, fl_error *error);

/* Adds the batch's softmax cross-entropy to the totals, and writes the gradient of its mean if there is a
 * buffer for it. */
void fl_cross_entropy(const fl_activation *logits, const fl_batch *batch, fl_totals *totals);

#endif
