/* The fast operations on activations with channels last. Vectors run along a pixel's channels. */
#ifndef FL_NN_CPU_VECTOR_PIXELS_PIXELS_H
#define FL_NN_CPU_VECTOR_PIXELS_PIXELS_H

#include "nn/cpu/vector/kernels.h"

#define fl_pixel_convolution FL_ON_PATH(fl_pixel_convolution)
#define fl_pixel_normalisation FL_ON_PATH(fl_pixel_normalisation)
#define fl_pixel_add FL_ON_PATH(fl_pixel_add)
#define fl_pixel_pool FL_ON_PATH(fl_pixel_pool)
#define fl_pixel_lrn FL_ON_PATH(fl_pixel_lrn)
#define fl_pixel_roi_align FL_ON_PATH(fl_pixel_roi_align)

/* The first computes linear layers too. */
extern const fl_operation_type fl_pixel_convolution, fl_pixel_normalisation, fl_pixel_add, fl_pixel_pool,
    fl_pixel_lrn, fl_pixel_roi_align;

/* Moving a value through the caches takes about as long as this many multiply-adds in registers. */
enum { FL_MOVE_COST = 8 };

/* Runs a task that sweeps so many items of so many values. */
static inline void fl_run_sweep(const fl_operation *operation, int64_t items, int64_t values, fl_task task,
                                void *context) {
    fl_team *team = operation->engine->team;
    fl_team_run(team, fl_team_parts(team, items, values * FL_MOVE_COST), task, context);
}

/* Extends a match of `count` nodes over the add and the ReLU that may follow, as in a residual block. */
static inline size_t fl_match_tail(const fl_node *chain, size_t length, size_t count) {
    count += count < length && chain[count].layer.kind == FL_LAYER_ADD;
    return count + (count < length && chain[count].layer.kind == FL_LAYER_RELU);
}

static inline bool fl_ends_in_relu(const fl_operation *operation) {
    return operation->nodes[operation->node_count - 1].layer.kind == FL_LAYER_RELU;
}

/* What a matched add brings in, or NULL. */
static inline fl_activation *fl_residual_of(const fl_operation *operation) {
    return operation->input_count > 1 ? operation->inputs[1] : NULL;
}

/* Keeps NaN. */
FL_INLINE fl_vector fl_relu(fl_vector value) {
    return fl_max(fl_splat(0), value);
}

FL_INLINE void fl_add_to_doubles(double *totals, fl_vector values) {
    typedef double doubles __attribute__((vector_size(FL_LANES * sizeof(double)), aligned(sizeof(double))));
    *(doubles *)totals += __builtin_convertvector(values, doubles);
}

/* A gradient that a backward pass writes or adds to. */
typedef struct {
    float *values; /* NULL if there is none */
    bool adds;
} fl_sink;

/* `activation` may be NULL. */
static inline fl_sink fl_sink_open(fl_activation *activation) {
    if (!activation || !activation->gradient)
        return (fl_sink){NULL, false};
    return (fl_sink){activation->gradient, fl_activation_join_gradient(activation)};
}

FL_INLINE void fl_sink_put(fl_sink sink, int64_t at, fl_vector value) {
    if (sink.values)
        fl_store(sink.values + at, sink.adds ? fl_load(sink.values + at) + value : value);
}

#endif
