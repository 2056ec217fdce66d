/* What the probe calls of NVIDIA's driver. PRETEND_DRIVER_ERROR is the result of starting it. */
#include <stdlib.h>

#pragma GCC visibility push(default)
int cuInit(unsigned flags);
int cuDeviceGetCount(int *count);
#pragma GCC visibility pop

int cuInit(unsigned flags) {
    const char *result = getenv("PRETEND_DRIVER_ERROR");
    return result ? (int)strtol(result, NULL, 10) : (int)flags;
}

int cuDeviceGetCount(int *count) {
    *count = 1;
    return 0;
}
