/* Streams and events. Work runs as late as CUDA allows: when the host waits for it, and no further. */
#include "tests/cuda/double/stream.h"

#include <stdlib.h>
#include <string.h>

static cudaStream_t streams;
static int64_t work_before_failure = -1;

static void check_stream(cudaStream_t stream) {
    FL_DOUBLE_NEED(stream && stream != cudaStreamLegacy && stream != cudaStreamPerThread,
                   "the default streams are not modelled");
    cudaStream_t known = streams;
    while (known && known != stream)
        known = known->next;
    FL_DOUBLE_NEED(known, "there is no such stream");
    FL_DOUBLE_NEED(stream->device == fl_double_device(),
                   "the stream is device %d's, but this thread has set %d", stream->device,
                   fl_double_device());
}

bool fl_double_is_capturing(cudaStream_t stream) {
    check_stream(stream);
    return stream->capture;
}

fl_double_work *fl_double_append(fl_double_works *works, const char *call, fl_double_task task,
                                 const void *arguments, size_t bytes) {
    fl_double_work *added = fl_double_host_memory(sizeof *added + bytes);
    added->call = call;
    added->task = task;
    added->bytes = bytes;
    memcpy(added->arguments, arguments, bytes);
    *(works->first ? &works->last->next : &works->first) = added;
    return works->last = added;
}

void fl_double_hand_over(cudaStream_t stream, const char *call, fl_double_task task, const void *arguments,
                         size_t bytes) {
    fl_double_work *added = fl_double_append(&stream->pending, call, task, arguments, bytes);
    stream->queued++;
    if (task.prepare)
        task.prepare(added->arguments);
}

void fl_double_queue(cudaStream_t stream, fl_double_task task, const void *arguments, size_t bytes) {
    if (fl_double_is_capturing(stream)) {
        fl_double_capture_work(stream, task, arguments, bytes);
        return;
    }
    fl_double_counted.launches++;
    fl_double_hand_over(stream, fl_double_current_call(), task, arguments, bytes);
}

void fl_double_fail_work(int64_t after) {
    FL_DOUBLE_CALL();
    work_before_failure = after;
}

bool fl_double_work_fails(cudaStream_t stream) {
    const bool fails = work_before_failure >= 0 && work_before_failure-- == 0;
    if (fails && fl_double_is_capturing(stream))
        stream->capture->is_spoilt = true;
    return fails;
}

/* The mark's stream, if it has yet to get there. */
static cudaStream_t short_of(const fl_double_mark *mark) {
    cudaStream_t stream = streams;
    while (stream && stream->number != mark->stream)
        stream = stream->next;
    return stream && stream->done < mark->position ? stream : NULL;
}

void fl_double_reach(const void *mark) {
    for (cudaStream_t stream; (stream = short_of(mark)); stream->done++) {
        fl_double_work *next = stream->pending.first;
        stream->pending.first = next->next;
        FL_DOUBLE_CALL_NAMED(next->call);
        next->task.run(next->arguments);
        free(next);
    }
}

/* The position just past the stream's next wait for unfinished work, with what it waits for; or 0. */
static int64_t next_wait(cudaStream_t stream, int64_t end, fl_double_mark *awaited) {
    const fl_double_work *work = stream->pending.first;
    for (int64_t at = stream->done; at < end; at++, work = work->next)
        if (work->task.run == fl_double_reach && short_of(memcpy(awaited, work->arguments, sizeof *awaited)))
            return at + 1;
    return 0;
}

/* What the stream waits for runs now as late and now as early as it may, so that a wait missing in either
 * direction shows. The turns have no period, which a step could fall in with. */
static void run_until(fl_double_mark mark) {
    cudaStream_t stream = short_of(&mark);
    if (!stream)
        return;
    fl_double_open_memory(stream->device, true);
    fl_double_mark awaited;
    for (int64_t past; (past = next_wait(stream, mark.position, &awaited));) {
        if (__builtin_parity(stream->turns++))
            fl_double_reach(&awaited);
        fl_double_reach(&(fl_double_mark){mark.stream, past});
    }
    fl_double_reach(&mark);
    fl_double_open_memory(stream->device, false);
}

static fl_double_mark end_of(cudaStream_t stream) {
    return (fl_double_mark){stream->number, stream->queued};
}

void fl_double_check_no_capture(void) {
    for (cudaStream_t stream = streams; stream; stream = stream->next)
        FL_DOUBLE_NEED(!stream->capture || !pthread_equal(stream->capture->thread, pthread_self()),
                       "is forbidden during a capture");
}

void fl_double_finish_stream(cudaStream_t stream) {
    FL_DOUBLE_NEED(!fl_double_is_capturing(stream), "is forbidden during a capture");
    fl_double_check_no_capture();
    fl_double_counted.stalls++;
    run_until(end_of(stream));
}

void fl_double_finish_device(void) {
    fl_double_check_no_capture();
    fl_double_counted.stalls++;
    for (cudaStream_t stream = streams; stream; stream = stream->next)
        if (stream->device == fl_double_device())
            run_until(end_of(stream));
}

cudaStream_t fl_double_stream_new(void) {
    static int64_t made;
    cudaStream_t stream = fl_double_host_memory(sizeof *stream);
    *stream = (struct CUstream_st){.next = streams, .device = fl_double_device(), .number = ++made};
    return streams = stream;
}

static void free_stream(cudaStream_t stream) {
    run_until(end_of(stream));
    for (int lane = 0; lane < FL_DOUBLE_LANES; lane++)
        if (stream->helpers[lane])
            free_stream(stream->helpers[lane]);
    cudaStream_t *link = &streams;
    while (*link != stream)
        link = &(*link)->next;
    *link = stream->next;
    free(stream);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned int flags) {
    FL_DOUBLE_CALL();
    if (!fl_double_has_device())
        return fl_double_fail(cudaErrorNoDevice);
    FL_DOUBLE_MODELS(flags == cudaStreamNonBlocking);
    *pStream = fl_double_stream_new();
    fl_double_counted.live_objects++;
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    FL_DOUBLE_CALL();
    FL_DOUBLE_NEED(!fl_double_is_capturing(stream), "is forbidden during a capture");
    free_stream(stream);
    fl_double_counted.live_objects--;
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    FL_DOUBLE_CALL();
    fl_double_finish_stream(stream);
    return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned int flags) {
    FL_DOUBLE_CALL();
    FL_DOUBLE_MODELS((flags & ~(unsigned)cudaEventBlockingSync) == cudaEventDisableTiming);
    *event = fl_double_host_memory(sizeof **event);
    (*event)->device = fl_double_device();
    fl_double_counted.live_objects++;
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    FL_DOUBLE_CALL();
    FL_DOUBLE_NEED(event, "there is no such event");
    free(event);
    fl_double_counted.live_objects--;
    return cudaSuccess;
}

static void check_event(cudaEvent_t event) {
    FL_DOUBLE_NEED(event && event->device == fl_double_device(),
                   "the event is not one of this thread's device");
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    FL_DOUBLE_CALL();
    check_event(event);
    if (fl_double_is_capturing(stream))
        fl_double_capture_record(stream, event);
    else
        *event = (struct CUevent_st){.device = event->device, .mark = end_of(stream)};
    return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    FL_DOUBLE_CALL();
    check_event(event);
    FL_DOUBLE_NEED(!event->capture, "the event was last recorded in a capture");
    fl_double_check_no_capture();
    cudaStream_t stream = short_of(&event->mark);
    fl_double_counted.stalls += stream && stream->queued == event->mark.position;
    run_until(event->mark);
    return cudaSuccess;
}

static bool is_being_captured(cudaEvent_t event) {
    cudaStream_t stream = streams;
    while (stream && !(stream->capture && stream->capture->number == event->capture_number))
        stream = stream->next;
    return stream;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned int flags) {
    FL_DOUBLE_CALL();
    FL_DOUBLE_MODELS(flags == cudaEventWaitDefault);
    check_event(event);
    bool capturing = fl_double_is_capturing(stream);
    if (event->capture) {
        FL_DOUBLE_NEED(is_being_captured(event), "the event was last recorded in a capture that is over");
        fl_double_capture_wait(stream, event);
    } else if (event->mark.stream) {
        FL_DOUBLE_NEED(!capturing, "a capture cannot wait for an event recorded outside it");
        fl_double_hand_over(stream, __func__, (fl_double_task){.run = fl_double_reach}, &event->mark,
                            sizeof event->mark);
    }
    return cudaSuccess;
}
