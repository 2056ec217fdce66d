/* The double's memory, streams, graphs and kernels: that it defers and refuses what it claims to. */
#include "bench.h"
#include "nn/cuda/kernels/kernel.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

/* Each thread adds `amount` to the value before its own, and stores that: a race, unless `step` is 0. */
typedef struct {
    float *values;
    int64_t count, step;
    float amount;
} add_arguments;

FL_DECLARE_KERNEL(add);
FL_KERNEL(add, count) {
    FL_EACH_THREAD(thread) {
        int64_t i = block.index * FL_THREADS + thread;
        if (i >= a->step && i < a->count)
            a->values[i] = a->values[i - a->step] + a->amount;
    }
}

static void launch(cudaStream_t on, add_arguments arguments) {
    dim3 grid = {(unsigned)((arguments.count + FL_THREADS - 1) / FL_THREADS), 1, 1};
    assert_done(cudaLaunchKernel(add.entry, grid, (dim3){FL_THREADS, 1, 1}, (void *[]){&arguments}, 0, on));
}

static void add_to(cudaStream_t on, float *value, float amount) {
    launch(on, (add_arguments){value, 1, 0, amount});
}

static void copy(cudaStream_t on, float *target, const float *source, enum cudaMemcpyKind kind) {
    assert_done(cudaMemcpyAsync(target, source, sizeof *target, kind, on));
}

TEST(fresh_memory_is_nan_and_out_of_the_hosts_reach) {
    float *values = on_device(NULL, 3);
    assert_holds(values, VALUES(NAN, NAN, NAN));
    assert_true(isnan(*pinned(1)));
    assert_dies("fault", *(volatile float *)values += 1);
}

TEST(host_pointers_and_long_ranges_are_refused) {
    float host[4] = {0}, *values = on_device(NULL, 3);
    assert_dies("cudaMemsetAsync: the target is not device memory", cudaMemsetAsync(host, 0, 4, stream));
    assert_dies("needs 12 bytes, but its allocation ends after 8",
                cudaMemsetAsync(values + 1, 0, 12, stream));
    assert_dies("the source is not host memory", copy(stream, values, values + 1, cudaMemcpyHostToDevice));
    assert_dies("overlap", cudaMemcpyAsync(values, values + 1, 8, cudaMemcpyDeviceToDevice, stream));
    assert_dies("add: pointer 0 is not device memory", add_to(stream, host, 1));
    assert_dies("add: pointer 0 is not device memory", add_to(stream, pinned(1), 1));
    assert_dies("add: pointer 0 is not device memory", cudaFree(values), add_to(stream, values, 1));
    assert_dies("not the start of a live allocation", cudaFree(values), cudaFree(values));
}

TEST(a_kernel_that_writes_past_its_buffer_is_stopped) {
    float *page = on_device(NULL, 1024), *odd = on_device(VALUES(0, 0, 0));
    assert_dies("fault", launch(stream, (add_arguments){page, 1025, 0, 1}), cudaStreamSynchronize(stream));
    /* By AddressSanitizer at once, or else when the buffer is freed. */
    assert_dies("", launch(stream, (add_arguments){odd, 4, 3, 1}), cudaFree(odd));
}

TEST(what_is_not_modelled_is_named) {
    float *value = on_device(NULL, 1);
    assert_dies("cudaMemset: is not modelled", cudaMemset(value, 0, 4));
    assert_dies("cublasSscal_v2: is not modelled", cublasSscal(blas, 1, &one, value, 1));
    assert_dies("cudnnSetTensor: is not modelled", cudnnSetTensor(dnn, NULL, value, &one));
    assert_dies("kind == cudaMemcpyDeviceToDevice", copy(stream, value, value, cudaMemcpyDefault));
    assert_dies("the default streams are not modelled", add_to(NULL, value, 1));
}

TEST(work_runs_only_as_far_as_the_host_waits) {
    float *value = on_device(VALUES(5)), *early = pinned(1), *late = pinned(1);
    cudaEvent_t event;
    assert_done(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    *early = *late = 0;
    copy(stream, early, value, cudaMemcpyDeviceToHost);
    assert_done(cudaEventRecord(event, stream));
    add_to(stream, value, 1);
    copy(stream, late, value, cudaMemcpyDeviceToHost);
    assert_true(isnan(*early));
    assert_done(cudaEventSynchronize(event));
    assert_true(*early == 5 && isnan(*late));
    assert_done(cudaStreamSynchronize(stream));
    assert_true(*late == 6);
    assert_done(cudaEventDestroy(event));
}

TEST(a_pinned_source_must_not_change_before_its_copy_is_over) {
    float *value = on_device(NULL, 1), *source = pinned(1);
    *source = 1;
    copy(stream, value, source, cudaMemcpyHostToDevice);
    assert_dies("cudaMemcpyAsync: the host changed 4 pinned bytes", *source = 2,
                cudaStreamSynchronize(stream));
    assert_holds(value, VALUES(1));
}

static void make_wait(cudaStream_t waiting, cudaStream_t awaited) {
    cudaEvent_t event;
    assert_done(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    assert_done(cudaEventRecord(event, awaited));
    assert_done(cudaStreamWaitEvent(waiting, event, 0));
    assert_done(cudaEventDestroy(event));
}

typedef enum { SOUND, FORKS_TOO_SOON, JOINS_TOO_LATE } ordering;

/* The side stream should copy a 1, which the main one then replaces. Gives how many of two runs did. */
static int sound_runs(ordering order, bool as_graph) {
    cudaStream_t side;
    assert_done(cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking));
    float *value = on_device(NULL, 1), *seen = pinned(1);
    int sound = 0;
    for (int run = 0; run < 2; run++) {
        if (as_graph)
            assert_done(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
        assert_done(cudaMemsetAsync(value, 0, sizeof *value, stream));
        make_wait(side, stream);
        add_to(stream, value, 1);
        if (order != FORKS_TOO_SOON)
            make_wait(side, stream);
        copy(side, seen, value, cudaMemcpyDeviceToHost);
        if (order != JOINS_TOO_LATE)
            make_wait(stream, side);
        add_to(stream, value, 1);
        make_wait(stream, side);
        if (as_graph) {
            cudaGraph_t graph;
            cudaGraphExec_t replay;
            assert_done(cudaStreamEndCapture(stream, &graph));
            assert_done(cudaGraphInstantiateWithFlags(&replay, graph, 0));
            assert_done(cudaGraphLaunch(replay, stream));
            assert_done(cudaGraphExecDestroy(replay));
            assert_done(cudaGraphDestroy(graph));
        }
        assert_done(cudaStreamSynchronize(stream));
        sound += *seen == 1;
    }
    assert_done(cudaStreamDestroy(side));
    return sound;
}

TEST(a_wait_missing_between_streams_shows_in_either_direction) {
    for (int as_graph = 0; as_graph < 2; as_graph++) {
        assert_int_equal(sound_runs(SOUND, as_graph), 2);
        assert_int_equal(sound_runs(FORKS_TOO_SOON, as_graph), 1);
        assert_int_equal(sound_runs(JOINS_TOO_LATE, as_graph), 1);
    }
}

TEST(a_graph_keeps_its_arguments_and_reads_pinned_memory_anew) {
    float *value = on_device(VALUES(0)), *source = pinned(1);
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    assert_done(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    copy(stream, value, source, cudaMemcpyHostToDevice);
    add_to(stream, value, 10);
    assert_done(cudaStreamEndCapture(stream, &graph));
    assert_done(cudaGraphInstantiateWithFlags(&replay, graph, 0));
    assert_done(cudaGraphDestroy(graph));
    assert_holds(value, VALUES(0));
    for (int i = 1; i <= 2; i++) {
        *source = (float)i;
        assert_done(cudaGraphLaunch(replay, stream));
        assert_holds(value, VALUES((float)(10 + i)));
    }
    assert_done(cudaGraphExecDestroy(replay));
}

TEST(a_capture_refuses_what_would_spoil_it) {
    float host = 0, *value = on_device(NULL, 1);
    void *memory;
    cudaStream_t side;
    cudaEvent_t event;
    cudaGraph_t graph;
    assert_done(cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking));
    assert_done(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    assert_done(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    assert_dies("cudaMalloc: is forbidden during a capture", cudaMalloc(&memory, 4));
    assert_dies("cudaFree: is forbidden during a capture", cudaFree(value));
    assert_dies("cudaStreamSynchronize: is forbidden during a capture", cudaStreamSynchronize(stream));
    assert_dies("a captured copy is not pinned", copy(stream, value, &host, cudaMemcpyHostToDevice));
    assert_dies("an event recorded outside it", make_wait(stream, side));
    assert_dies("has not been waited for", make_wait(side, stream), add_to(side, value, 1),
                cudaStreamEndCapture(stream, &graph));
    assert_done(cudaEventRecord(event, stream));
    assert_done(cudaStreamEndCapture(stream, &graph));
    assert_dies("last recorded in a capture", cudaEventSynchronize(event));
    assert_dies("a capture that is over", cudaStreamWaitEvent(side, event, 0));
    assert_done(cudaGraphDestroy(graph));
    assert_done(cudaEventDestroy(event));
    assert_done(cudaStreamDestroy(side));
}

TEST(every_thread_of_a_kernel_runs_once_and_out_of_order) {
    enum { COUNT = 5 * FL_THREADS };
    float *values = on_device((float[COUNT]){0}, COUNT), found[COUNT];
    launch(stream, (add_arguments){values, COUNT, 0, 1});
    assert_done(cudaMemcpyAsync(found, values, sizeof found, cudaMemcpyDeviceToHost, stream));
    for (int i = 0; i < COUNT; i++)
        assert_true(found[i] == 1);
    /* In order, neighbouring threads would count up to 256, and neighbouring blocks to 5. */
    for (int step = 1; step <= FL_THREADS; step *= FL_THREADS) {
        int count = step == 1 ? FL_THREADS : COUNT, in_order = 0;
        for (int run = 0; run < 8; run++) {
            assert_done(cudaMemsetAsync(values, 0, sizeof found, stream));
            launch(stream, (add_arguments){values, count, step, 1});
            copy(stream, found, values + count - 1, cudaMemcpyDeviceToHost);
            in_order += (int)found[0] == (count - 1) / step;
        }
        assert_in_range(in_order, 0, 3);
    }
}

static void *ask_device(void *device) {
    cudaGetDevice(device);
    return NULL;
}

TEST(each_thread_has_its_own_device_among_the_visible_ones) {
    int count = 0, others = -1;
    struct cudaDeviceProp properties;
    assert_done(cudaGetDeviceCount(&count));
    assert_done(cudaGetDeviceProperties(&properties, 0));
    assert_int_equal(count, 2);
    assert_string_equal(properties.name, "Host double 2");
    assert_int_equal(cudaSetDevice(2), cudaErrorInvalidDevice);
    assert_int_equal(cudaGetLastError(), cudaErrorInvalidDevice);
    assert_int_equal(cudaGetLastError(), cudaSuccess);

    float *value = on_device(NULL, 1);
    pthread_t thread;
    assert_done(cudaSetDevice(1));
    assert_done(pthread_create(&thread, NULL, ask_device, &others));
    assert_done(pthread_join(thread, NULL));
    assert_int_equal(others, 0);
    assert_dies("is another device's memory", add_to(stream, value, 1));
    assert_dies("the stream is device 2's, but this thread has set 0", cudaStreamSynchronize(stream));
    assert_dies("not one of this thread's device", cublasSetStream(blas, stream));
    assert_done(cudaSetDevice(0));
}

TEST(memory_runs_out_and_is_counted) {
    fl_double_counts before = fl_double_count();
    size_t free, total;
    void *memory;
    assert_holds(on_device(VALUES(1, 2)), VALUES(1));
    assert_done(cudaMemGetInfo(&free, &total));
    assert_true(total == 1 << 20 && free == total - 8);
    assert_int_equal(cudaMalloc(&memory, free + 1), cudaErrorMemoryAllocation);
    assert_int_equal(cudaGetLastError(), cudaErrorMemoryAllocation);
    fl_double_counts after = fl_double_count();
    assert_int_equal(after.allocations - before.allocations, 2);
    assert_int_equal(after.bytes_to_device - before.bytes_to_device, 8);
    assert_int_equal(after.pageable_bytes - before.pageable_bytes, 8);
    assert_int_equal(after.bytes_to_host - before.bytes_to_host, 4);
    assert_int_equal(after.stalls - before.stalls, 1);
    assert_int_equal(after.live_bytes, 8);
}

int main(void) {
    setenv("FL_DOUBLE_DEVICES", "3", 1);
    setenv("FL_DOUBLE_MIB", "1", 1);
    setenv("CUDA_VISIBLE_DEVICES", "2,0,7,1", 1);
    const struct CMUnitTest tests[] = {
        BENCH_TEST(fresh_memory_is_nan_and_out_of_the_hosts_reach),
        BENCH_TEST(host_pointers_and_long_ranges_are_refused),
        BENCH_TEST(a_kernel_that_writes_past_its_buffer_is_stopped),
        BENCH_TEST(what_is_not_modelled_is_named),
        BENCH_TEST(work_runs_only_as_far_as_the_host_waits),
        BENCH_TEST(a_pinned_source_must_not_change_before_its_copy_is_over),
        BENCH_TEST(a_wait_missing_between_streams_shows_in_either_direction),
        BENCH_TEST(a_graph_keeps_its_arguments_and_reads_pinned_memory_anew),
        BENCH_TEST(a_capture_refuses_what_would_spoil_it),
        BENCH_TEST(every_thread_of_a_kernel_runs_once_and_out_of_order),
        BENCH_TEST(each_thread_has_its_own_device_among_the_visible_ones),
        BENCH_TEST(memory_runs_out_and_is_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
