/* The insides of streams and events, for streams.c and graphs.c. */
#ifndef FL_TESTS_CUDA_DOUBLE_STREAM_H
#define FL_TESTS_CUDA_DOUBLE_STREAM_H

#include "tests/cuda/double/device.h"

#include <pthread.h>

/* The streams that take part in a capture are its lanes. Lane 0 began it. */
enum { FL_DOUBLE_LANES = 8 };

typedef struct fl_double_work {
    struct fl_double_work *next;
    const char *call;
    int lane; /* in a graph */
    fl_double_task task;
    size_t bytes;
    max_align_t arguments[];
} fl_double_work;

typedef struct {
    fl_double_work *first, *last;
} fl_double_works;

/* The first `position` pieces of the work of a stream, by its number, or of a lane. */
typedef struct {
    int64_t stream, position;
} fl_double_mark;

/* How many pieces of each lane's work come before some point of a capture. */
typedef struct {
    int64_t of_lane[FL_DOUBLE_LANES];
} fl_double_past;

struct CUgraph_st {
    int device, lane_count;
    fl_double_works works;

    /* While it is being captured. */
    int64_t number;
    pthread_t thread;
    bool is_spoilt;
    cudaStream_t lanes[FL_DOUBLE_LANES];
    fl_double_past to_join; /* each lane's last piece that is not a wait */
};

struct CUstream_st {
    cudaStream_t next;
    int device;
    int64_t number; /* never used twice, so an event can outlast its stream */
    fl_double_works pending;
    int64_t queued, done;
    unsigned turns;                        /* its waits for other streams */
    cudaStream_t helpers[FL_DOUBLE_LANES]; /* run the other lanes of its graphs */

    cudaGraph_t capture; /* or NULL */
    int lane;
    fl_double_past past;
};

struct CUevent_st {
    int device;
    fl_double_mark mark;
    cudaGraph_t capture; /* in which it was last recorded, which may be over; or NULL */
    int64_t capture_number;
    fl_double_past past;
};

cudaStream_t fl_double_stream_new(void);
fl_double_work *fl_double_append(fl_double_works *works, const char *call, fl_double_task task,
                                 const void *arguments, size_t bytes);

/* Queues work on a stream that is not capturing. */
void fl_double_hand_over(cudaStream_t stream, const char *call, fl_double_task task, const void *arguments,
                         size_t bytes);

/* The task of waiting for an fl_double_mark. */
void fl_double_reach(const void *mark);

void fl_double_capture_work(cudaStream_t stream, fl_double_task task, const void *arguments, size_t bytes);
void fl_double_capture_record(cudaStream_t stream, cudaEvent_t event);
void fl_double_capture_wait(cudaStream_t stream, cudaEvent_t event);

#endif
