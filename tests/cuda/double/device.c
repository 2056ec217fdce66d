/* The machine's devices, the lock, refusals and counts. */
#include "tests/cuda/double/device.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

fl_double_counts fl_double_counted;

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static struct {
    bool known;
    int visible[FL_DOUBLE_MAX_DEVICES], count;
    size_t capacity;
} machine;

static _Thread_local const char *current_call;
static _Thread_local int current_device;
static _Thread_local cudaError_t last_error;

static long setting(const char *name, long usual, long most) {
    const char *text = getenv(name);
    if (!text)
        return usual;
    char *end;
    long value = strtol(text, &end, 10);
    FL_DOUBLE_NEED(end != text && !*end && value >= 0 && value <= most, "%s must be 0 to %ld", name, most);
    return value;
}

/* CUDA_VISIBLE_DEVICES counts as far as its first entry that is no device's number. */
static void find_devices(void) {
    int present = (int)setting("FL_DOUBLE_DEVICES", 1, FL_DOUBLE_MAX_DEVICES);
    machine.capacity = (size_t)setting("FL_DOUBLE_MIB", 8192, 1 << 20) << 20;
    machine.known = true;
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    while (machine.count < present) {
        char *end = NULL;
        long number = list ? strtol(list, &end, 10) : machine.count;
        if ((list && end == list) || number < 0 || number >= present)
            break;
        machine.visible[machine.count++] = (int)number;
        if (list)
            list = end + (*end == ',');
    }
}

const char *fl_double_enter(const char *call) {
    pthread_mutex_lock(&lock);
    const char *outer_call = current_call;
    current_call = call;
    if (!machine.known)
        find_devices();
    return outer_call;
}

void fl_double_leave(const char **outer_call) {
    current_call = *outer_call;
    pthread_mutex_unlock(&lock);
}

const char *fl_double_current_call(void) {
    return current_call;
}

void fl_double_refuse_unmodelled(const char *call) {
    FL_DOUBLE_CALL_NAMED(call);
    fl_double_refuse("is not modelled");
}

void fl_double_refuse(const char *format, ...) {
    char reason[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    fprintf(stderr, "CUDA double: %s: %s\n", current_call, reason);
    abort();
}

cudaError_t fl_double_fail(cudaError_t error) {
    return last_error = error;
}

void *fl_double_host_memory(size_t bytes) {
    void *memory = calloc(bytes ? bytes : 1, 1);
    FL_DOUBLE_NEED(memory, "the host has no %zu bytes to model it with", bytes);
    return memory;
}

bool fl_double_has_device(void) {
    return machine.count > 0;
}

int fl_double_device(void) {
    FL_DOUBLE_NEED(fl_double_has_device(), "there is no device");
    return machine.visible[current_device];
}

size_t fl_double_capacity(void) {
    return machine.capacity;
}

fl_double_counts fl_double_count(void) {
    FL_DOUBLE_CALL();
    return fl_double_counted;
}

__attribute__((destructor)) static void report(void) {
    const char *path = getenv("FL_DOUBLE_REPORT");
    FILE *file = path && fl_double_count().allocations ? fopen(path, "a") : NULL;
    if (!file)
        return;
    fl_double_counts counts = fl_double_count();
    int fields = 0;
#define X(name) fprintf(file, "%s\"" #name "\": %" PRId64, fields++ ? ", " : "{", counts.name);
    FL_DOUBLE_COUNTS(X)
#undef X
    fputs("}\n", file);
    fclose(file);
}

static cudaError_t check_number(int device) {
    if (!fl_double_has_device())
        return fl_double_fail(cudaErrorNoDevice);
    return device >= 0 && device < machine.count ? cudaSuccess : fl_double_fail(cudaErrorInvalidDevice);
}

/* Like the real one, it leaves the count unwritten when it fails. */
cudaError_t cudaGetDeviceCount(int *count) {
    FL_DOUBLE_CALL();
    cudaError_t error = check_number(0);
    if (!error)
        *count = machine.count;
    return error;
}

cudaError_t cudaSetDevice(int device) {
    FL_DOUBLE_CALL();
    cudaError_t error = check_number(device);
    if (!error)
        current_device = device;
    return error;
}

cudaError_t cudaGetDevice(int *device) {
    FL_DOUBLE_CALL();
    *device = current_device;
    return check_number(current_device);
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *prop, int device) {
    FL_DOUBLE_CALL();
    cudaError_t error = check_number(device);
    if (error)
        return error;
    *prop = (struct cudaDeviceProp){.major = 9,
                                    .totalGlobalMem = machine.capacity,
                                    .warpSize = 32,
                                    .maxThreadsPerBlock = 1024,
                                    .multiProcessorCount = 4};
    snprintf(prop->name, sizeof prop->name, "Host double %d", machine.visible[device]);
    return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int *runtimeVersion) {
    *runtimeVersion = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *driverVersion) {
    return cudaRuntimeGetVersion(driverVersion);
}

cudaError_t cudaGetLastError(void) {
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

const char *cudaGetErrorString(cudaError_t error) {
    FL_DOUBLE_CALL();
    switch (error) {
    case cudaSuccess:
        return "no error";
    case cudaErrorMemoryAllocation:
        return "out of memory";
    case cudaErrorNoDevice:
        return "no CUDA-capable device is detected";
    case cudaErrorInvalidDevice:
        return "invalid device ordinal";
    case cudaErrorLaunchOutOfResources:
        return "too many resources requested for launch";
    case cudaErrorStreamCaptureInvalidated:
        return "operation failed due to a previous error during capture";
    default:
        fl_double_refuse("the double never returns error %d", (int)error);
    }
}
