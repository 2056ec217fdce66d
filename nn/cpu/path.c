#include "nn/cpu/plain/plain.h"

#include <stdlib.h>
#include <string.h>

/* Each gives NULL if this CPU or its operating system cannot run the path. */
static const fl_cpu_path *find_avx512(void) {
#ifdef FL_HAVE_X86_PATHS
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl"))
        return &fl_path_avx512;
#endif
    return NULL;
}

static const fl_cpu_path *find_avx2(void) {
#ifdef FL_HAVE_X86_PATHS
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return &fl_path_avx2;
#endif
    return NULL;
}

fl_status fl_cpu_path_choose(const char *name, const fl_cpu_path **path, fl_error *error) {
    const struct {
        const char *name;
        const fl_cpu_path *path;
    } paths[] = {{"avx512", find_avx512()},
                 {"avx2", find_avx2()},
                 {"portable", &fl_path_portable},
                 {"reference", &fl_path_reference}};
    const char *forced = name ? name : getenv("FLURRY_CPU");
    for (size_t i = 0; i < FL_COUNT(paths); i++) {
        *path = paths[i].path;
        if (forced && *forced ? strcmp(forced, paths[i].name) == 0 : *path != NULL)
            return *path ? FL_OK : FL_REJECT(error, "FLURRY_CPU is %s, which this CPU cannot run", forced);
    }
    return FL_REJECT(error, "FLURRY_CPU is \"%s\"; it must be avx512, avx2, portable or reference", forced);
}
