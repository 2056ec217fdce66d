#include "nn/cuda/replay.h"

/* The libraries load and choose their kernels in a shape's first run, which a recording cannot hold. */
enum { RUNS_BEFORE_RECORDING = 1 };

static bool is_same(fl_cuda_step_kind a, fl_cuda_step_kind b) {
    return a.rows == b.rows && a.trains == b.trains && a.pixels == b.pixels && a.max_norm == b.max_norm;
}

/* A new kind takes the place that has gone unused for longest. */
static fl_cuda_recording *find(fl_cuda_replay *replay, fl_cuda_step_kind kind) {
    fl_cuda_recording *stalest = replay->recordings;
    for (int i = 0; i < FL_RECORDINGS; i++) {
        fl_cuda_recording *recording = &replay->recordings[i];
        if (is_same(recording->kind, kind))
            return recording;
        if (recording->last_used < stalest->last_used)
            stalest = recording;
    }
    if (stalest->graph)
        cudaGraphExecDestroy(stalest->graph);
    *stalest = (fl_cuda_recording){.kind = kind};
    return stalest;
}

/* A step that cannot be recorded has not run, and is left to run plainly, where a true fault shows again. */
static cudaGraphExec_t record(fl_cuda_replay *replay, fl_cuda_lane *lane, void (*enqueue)(void *context),
                              void *context) {
    cudaGraph_t graph = NULL;
    cudaGraphExec_t runnable = NULL;
    FL_CUDA(lane->fault, cudaStreamBeginCapture(lane->stream, cudaStreamCaptureModeThreadLocal));
    if (!lane->fault->failed) {
        enqueue(context);
        fl_cuda_check(lane->fault, cudaStreamEndCapture(lane->stream, &graph), "cudaStreamEndCapture");
    }
    FL_CUDA(lane->fault, cudaGraphInstantiateWithFlags(&runnable, graph, 0));
    if (graph)
        cudaGraphDestroy(graph);
    if (!lane->fault->failed)
        return runnable;
    fl_cuda_fail(&replay->lost,
                 "a step could not be recorded as a CUDA graph, and runs more slowly without: %s",
                 lane->fault->error.message);
    lane->fault->failed = false;
    return NULL;
}

void fl_cuda_replay_run(fl_cuda_replay *replay, fl_cuda_lane *lane, fl_cuda_step_kind kind,
                        void (*enqueue)(void *context), void *context) {
    if (lane->fault->failed)
        return;
    fl_cuda_recording *recording = find(replay, kind);
    recording->last_used = ++replay->clock;
    if (recording->runs <= RUNS_BEFORE_RECORDING && recording->runs++ == RUNS_BEFORE_RECORDING)
        recording->graph = record(replay, lane, enqueue, context);
    if (recording->graph)
        FL_CUDA(lane->fault, cudaGraphLaunch(recording->graph, lane->stream));
    else
        enqueue(context);
}

void fl_cuda_replay_free(fl_cuda_replay *replay) {
    for (int i = 0; i < FL_RECORDINGS; i++)
        if (replay->recordings[i].graph)
            cudaGraphExecDestroy(replay->recordings[i].graph);
}
