/* What is done to each value after a layer, in one kernel each way: its bias, and the nodes of a
 * fl_cuda_tail. */
#ifndef FL_NN_CUDA_OPERATIONS_TAIL_H
#define FL_NN_CUDA_OPERATIONS_TAIL_H

#include "nn/cuda/kernels/channels.h"
#include "nn/cuda/operations/operations.h"

/* A tiling that `sums` has at most this many strips in all, or one for each segment. */
enum { FL_MOST_STRIPS = 1024 };

fl_tiling fl_cuda_tile(int64_t segments, int64_t length, int64_t channels, bool sums);

static inline int64_t fl_tiling_blocks(fl_tiling tiling) {
    return (int64_t)tiling.segments * tiling.strips * tiling.tiles;
}

/* Runs the gate over a matrix, and finishes its sums. */
void fl_cuda_run_gate(fl_cuda_lane *lane, fl_cuda_gate_arguments gate, int64_t rows, int64_t channels,
                      fl_cuda_sink sums);

/* Extends the operation over the nodes that a tail can take. An operation that normalises can take no other.
 */
void fl_cuda_tail_match(fl_cuda_operation *operation, bool takes_norm);

/* Writes the operation's output. `finish` has `from`, and the bias or normalisation of its own first node. */
void fl_cuda_tail_forward(fl_cuda_operation *operation, fl_cuda_finish_arguments finish);

/* Turns the output's gradient into that of the first node, in place, and finds its bias's. */
void fl_cuda_tail_backward(fl_cuda_operation *operation, fl_cuda_sink bias);

#endif
