/* The weights, their moments and their gradient on the device, and the optimiser's step.
 * Every plane has one layout. It is the graph's, except that tensors are aligned and that channels come last:
 * a convolution's weight is outputs x height x width x channels, and so is any other layer's that reads
 * a picture. */
#ifndef FL_NN_CUDA_PLANES_H
#define FL_NN_CUDA_PLANES_H

#include "nn/backend.h"
#include "nn/cuda/kernels/weights.h"
#include "nn/cuda/post.h"

/* An item table of which a step uses some rows. Only those have a gradient, and without offsets only they
 * are updated. */
typedef struct {
    size_t tensor;
    int32_t *rows, count; /* those of this step, in the order of their first use */
    int32_t *places;      /* by row: where it is among them, or -1 */
    int32_t least;        /* the device's list is padded to this length, so that a step can be replayed */
    fl_piece first_row;
} fl_cuda_table;

typedef struct {
    const fl_layout *layout;
    int64_t size;
    /* Zeros follow a vector or an item table, up to a multiple of FL_WIDE values or rows. */
    float *values[FL_PLANE_COUNT], *gradient;
    fl_placement *placements, *device_placements;

    fl_cuda_table *tables;
    int table_count;
    fl_piece *pieces;
    fl_sweep sweep;
    int64_t listed_rows; /* of all tables, in this step */
    double *squares;
    float *clip_scale;
    const fl_update *update; /* on the device */
} fl_cuda_planes;

/* The first offset from this one on at which a tensor may begin. */
static inline int64_t fl_cuda_aligned(int64_t offset) {
    return fl_divide_up(offset, 64) * 64;
}

/* Planning: first the layout, then any tables, and then the updates of an engine that trains. */
void fl_cuda_planes_plan(fl_cuda_planes *planes, const fl_graph *graph, const fl_engine_settings *settings,
                         fl_cuda_memory *memory);
fl_cuda_table *fl_cuda_planes_add_table(fl_cuda_planes *planes, size_t tensor, fl_cuda_memory *memory);
void fl_cuda_updates_plan(fl_cuda_planes *planes, const fl_engine_settings *settings, fl_cuda_memory *memory,
                          fl_cuda_post *post);

/* After the memory's commit. */
void fl_cuda_planes_start(fl_cuda_planes *planes, fl_cuda_post *post);

void fl_cuda_planes_write(fl_cuda_planes *planes, fl_cuda_post *post, fl_plane plane, const void *values);
void fl_cuda_planes_read(fl_cuda_planes *planes, fl_cuda_post *post, fl_plane plane, void *values);

/* NULL if the tensor is dense. */
fl_cuda_table *fl_cuda_planes_table(fl_cuda_planes *planes, size_t tensor);

/* Returns the row's place. */
int32_t fl_cuda_table_use(fl_cuda_table *table, int32_t row);
void fl_cuda_table_clear(fl_cuda_table *table);

/* Adds a step's constants and its tables' rows to the post; and enqueues it. A `max_norm` of 0 is no limit.
 */
void fl_cuda_update_stage(fl_cuda_planes *planes, fl_cuda_post *post, const fl_update *update);
void fl_cuda_update_run(fl_cuda_planes *planes, fl_cuda_lane *lane, double max_norm);

#endif
