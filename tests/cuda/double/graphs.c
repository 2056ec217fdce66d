/* Stream capture and graphs. A graph is a list of work with its arguments as they were, and a lane for each
 * piece. */
#include "tests/cuda/double/stream.h"

#include <stdlib.h>
#include <string.h>

struct CUgraphExec_st {
    struct CUgraph_st graph;
};

static void join(cudaGraph_t graph, cudaStream_t stream) {
    FL_DOUBLE_MODELS(graph->lane_count < FL_DOUBLE_LANES);
    stream->capture = graph;
    stream->lane = graph->lane_count++;
    stream->past = (fl_double_past){0};
    graph->lanes[stream->lane] = stream;
}

void fl_double_capture_work(cudaStream_t stream, fl_double_task task, const void *arguments, size_t bytes) {
    cudaGraph_t graph = stream->capture;
    fl_double_append(&graph->works, fl_double_current_call(), task, arguments, bytes)->lane = stream->lane;
    int64_t position = ++stream->past.of_lane[stream->lane];
    if (task.run != fl_double_reach)
        graph->to_join.of_lane[stream->lane] = position;
}

void fl_double_capture_record(cudaStream_t stream, cudaEvent_t event) {
    event->capture = stream->capture;
    event->capture_number = stream->capture->number;
    event->mark = (fl_double_mark){stream->lane, stream->past.of_lane[stream->lane]};
    event->past = stream->past;
}

void fl_double_capture_wait(cudaStream_t stream, cudaEvent_t event) {
    if (!stream->capture)
        join(event->capture, stream);
    FL_DOUBLE_NEED(stream->capture == event->capture, "the event and the stream are in different captures");
    for (int lane = 0; lane < FL_DOUBLE_LANES; lane++)
        if (stream->past.of_lane[lane] < event->past.of_lane[lane])
            stream->past.of_lane[lane] = event->past.of_lane[lane];
    fl_double_capture_work(stream, (fl_double_task){.run = fl_double_reach}, &event->mark,
                           sizeof event->mark);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
    FL_DOUBLE_CALL();
    FL_DOUBLE_MODELS(mode == cudaStreamCaptureModeThreadLocal);
    FL_DOUBLE_NEED(!fl_double_is_capturing(stream), "is forbidden during a capture");
    cudaGraph_t graph = fl_double_host_memory(sizeof *graph);
    graph->device = stream->device;
    graph->number = ++fl_double_counted.captures;
    graph->thread = pthread_self();
    join(graph, stream);
    fl_double_counted.live_objects++;
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *pGraph) {
    FL_DOUBLE_CALL();
    FL_DOUBLE_NEED(fl_double_is_capturing(stream) && stream->lane == 0 &&
                       pthread_equal(stream->capture->thread, pthread_self()),
                   "this thread began no capture on this stream");
    cudaGraph_t graph = *pGraph = stream->capture;
    for (int lane = 0; lane < graph->lane_count; lane++) {
        FL_DOUBLE_NEED(graph->is_spoilt || stream->past.of_lane[lane] >= graph->to_join.of_lane[lane],
                       "the work of another stream in the capture has not been waited for");
        graph->lanes[lane]->capture = NULL;
    }
    if (!graph->is_spoilt)
        return cudaSuccess;
    cudaGraphDestroy(graph);
    *pGraph = NULL;
    return fl_double_fail(cudaErrorStreamCaptureInvalidated);
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *pGraphExec, cudaGraph_t graph,
                                          unsigned long long flags) {
    FL_DOUBLE_CALL();
    FL_DOUBLE_MODELS(flags == 0);
    FL_DOUBLE_NEED(graph, "there is no such graph");
    *pGraphExec = fl_double_host_memory(sizeof **pGraphExec);
    cudaGraph_t copy = &(*pGraphExec)->graph;
    *copy = (struct CUgraph_st){.device = graph->device, .lane_count = graph->lane_count};
    for (const fl_double_work *node = graph->works.first; node; node = node->next)
        fl_double_append(&copy->works, node->call, node->task, node->arguments, node->bytes)->lane =
            node->lane;
    fl_double_counted.live_objects++;
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
    FL_DOUBLE_CALL();
    FL_DOUBLE_NEED(!fl_double_is_capturing(stream), "a graph in a capture is not modelled");
    FL_DOUBLE_NEED(graphExec && graphExec->graph.device == stream->device,
                   "the graph is not one of the stream's device");
    cudaStream_t lanes[FL_DOUBLE_LANES] = {stream};
    int64_t starts[FL_DOUBLE_LANES] = {stream->queued};
    for (int lane = 1; lane < graphExec->graph.lane_count; lane++) {
        if (!stream->helpers[lane])
            stream->helpers[lane] = fl_double_stream_new();
        lanes[lane] = stream->helpers[lane];
        starts[lane] = lanes[lane]->queued;
    }
    for (const fl_double_work *node = graphExec->graph.works.first; node; node = node->next) {
        const void *arguments = node->arguments;
        fl_double_mark mark;
        if (node->task.run == fl_double_reach) {
            arguments = memcpy(&mark, arguments, sizeof mark);
            mark = (fl_double_mark){lanes[mark.stream]->number, starts[mark.stream] + mark.position};
        }
        fl_double_hand_over(lanes[node->lane], node->call, node->task, arguments, node->bytes);
    }
    fl_double_counted.launches++;
    fl_double_counted.replays++;
    return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    FL_DOUBLE_CALL();
    FL_DOUBLE_NEED(graph, "there is no such graph");
    for (fl_double_work *node = graph->works.first, *next; node; node = next) {
        next = node->next;
        free(node);
    }
    free(graph);
    fl_double_counted.live_objects--;
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
    FL_DOUBLE_CALL();
    FL_DOUBLE_NEED(graphExec, "there is no such graph");
    return cudaGraphDestroy(&graphExec->graph);
}
