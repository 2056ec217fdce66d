/* CUDA graphs of the steps that an engine meets again and again, each launched as one. */
#ifndef FL_NN_CUDA_REPLAY_H
#define FL_NN_CUDA_REPLAY_H

#include "nn/cuda/lane.h"

/* All that makes one step's launches differ from another's. What else changes is read from the inbox. */
typedef struct {
    int64_t rows;
    bool trains;
    const void *pixels; /* the resident images, if any */
    double max_norm;
} fl_cuda_step_kind;

enum { FL_RECORDINGS = 32 };

typedef struct {
    fl_cuda_step_kind kind;
    int runs;
    uint64_t last_used;
    cudaGraphExec_t graph;
} fl_cuda_recording;

/* Empty when zeroed. */
typedef struct {
    fl_cuda_recording recordings[FL_RECORDINGS];
    uint64_t clock;
    fl_cuda_fault lost; /* the first recording that failed */
} fl_cuda_replay;

/* Gives the lane a step: by calling `enqueue` the first few times, and then from a recording of that. */
void fl_cuda_replay_run(fl_cuda_replay *replay, fl_cuda_lane *lane, fl_cuda_step_kind kind,
                        void (*enqueue)(void *context), void *context);
void fl_cuda_replay_free(fl_cuda_replay *replay);

#endif
