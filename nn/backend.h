/* The table that a back end fills. A back end turns a graph into an engine, which alone touches tensor
 * memory and keeps it in any layout. network.c checks every argument and orders the stages of a step. */
#ifndef FL_NN_BACKEND_H
#define FL_NN_BACKEND_H

#include "nn/graph.h"
#include "nn/optimizer.h"

/* Changes whenever this table, or a structure that passes through it, does. */
enum { FL_BACKEND_VERSION = 1 };

typedef struct fl_engine fl_engine;

typedef struct {
    int threads;
    int64_t max_batch;
    bool trains;
    bool fused;  /* `backward` always gets an update, so no gradient has to outlast it */
    int moments; /* optimiser values for each weight */
} fl_engine_settings;

/* The vectors that have a value for each weight. */
typedef enum { FL_WEIGHTS, FL_FIRST_MOMENT, FL_SECOND_MOMENT, FL_PLANE_COUNT } fl_plane;

typedef struct {
    int version;

    /* Reserves all memory. Every plane starts at zero. */
    fl_status (*create)(const fl_graph *graph, const fl_engine_settings *settings, fl_engine **engine,
                        fl_error *error);
    void (*destroy)(fl_engine *engine);
    const char *(*describe)(const fl_engine *engine);

    /* `values` are float32 in the graph's layout, at any alignment. Writing NULL writes zeros. */
    fl_status (*write)(fl_engine *engine, fl_plane plane, const void *values, fl_error *error);
    fl_status (*read)(fl_engine *engine, fl_plane plane, void *values, fl_error *error);

    /* The stages, which may return before the device has finished. `forward` computes the logits and, given
     * labels, adds the softmax cross-entropy to the totals. `backward` finds the gradient of that batch's
     * mean loss; a fused engine applies `update` on the way, and any other gets NULL. */
    fl_status (*forward)(fl_engine *engine, const fl_batch *batch, fl_error *error);
    fl_status (*backward)(fl_engine *engine, const fl_update *update, fl_error *error);
    fl_status (*clip)(fl_engine *engine, double max_norm, fl_error *error);
    fl_status (*update)(fl_engine *engine, const fl_update *update, fl_error *error);

    /* These wait for the device. */
    fl_status (*read_logits)(fl_engine *engine, float *logits, fl_error *error);
    fl_status (*take_totals)(fl_engine *engine, fl_totals *totals, fl_error *error);
} fl_backend;

extern const fl_backend fl_cpu_backend;

#endif
