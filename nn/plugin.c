#include "nn/plugin.h"

#include "base/text.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DRIVER "libcuda.so.1"

enum { DRIVER_NO_DEVICE = 100 }; /* CUDA_ERROR_NO_DEVICE */

/* The kernel has resolved the program's links, so neither they nor the working directory have a say. */
static fl_status locate(char path[PATH_MAX], fl_error *error) {
    const ssize_t length = readlink("/proc/self/exe", path, PATH_MAX - 1);
    if (length < 0)
        return FL_FAIL(error, "cannot look for the CUDA back end, as /proc/self/exe is unreadable: %s",
                       strerror(errno));
    path[length] = '\0';
    for (int level = 0; level < 2; level++) {
        char *slash = strrchr(path, '/');
        if (slash)
            *slash = '\0';
    }
    if (!fl_append(path, PATH_MAX, "/%s", FL_PLUGIN_PATH))
        return FL_FAIL(error, "cannot look for the CUDA back end, as the program's path is too long");
    return FL_OK;
}

static fl_status open_plugin(const fl_plugin **plugin, fl_error *error) {
    char path[PATH_MAX];
    FL_TRY(locate(path, error));
    if (access(path, F_OK) != 0 && errno == ENOENT)
        return FL_FAIL(error,
                       "this build has no CUDA back end (%s is missing); build it where CMake finds the CUDA "
                       "toolkit and cuDNN",
                       path);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return FL_FAIL(error, "the CUDA back end does not load: %s", dlerror());
    *plugin = dlsym(library, FL_PLUGIN_SYMBOL);
    if (!*plugin)
        return FL_FAIL(error, "%s is not Flurry's CUDA back end; install Flurry again", path);
    if ((*plugin)->version != FL_BACKEND_VERSION)
        return FL_FAIL(error, "%s has version %d, and this program needs %d; install both from one build",
                       path, (*plugin)->version, FL_BACKEND_VERSION);
    return FL_OK;
}

static struct {
    pthread_once_t once;
    const fl_plugin *plugin;
    fl_status status;
    fl_error error;
} loading = {.once = PTHREAD_ONCE_INIT};

static void load(void) {
    loading.status = open_plugin(&loading.plugin, &loading.error);
}

fl_status fl_plugin_load(const fl_plugin **plugin, fl_error *error) {
    pthread_once(&loading.once, load);
    *plugin = loading.plugin;
    if (loading.status != FL_OK)
        *error = loading.error;
    return loading.status;
}

static fl_status none_visible(const char *visible, fl_error *error) {
    return visible ? FL_FAIL(error, "no GPU is visible with CUDA_VISIBLE_DEVICES=\"%s\"", visible)
                   : FL_FAIL(error, "the NVIDIA driver finds no GPU");
}

/* The driver stays loaded, since it may have started threads. */
fl_status fl_driver_probe(fl_error *error) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible && !*visible)
        return none_visible(visible, error);
    void *driver = dlopen(DRIVER, RTLD_LAZY | RTLD_LOCAL);
    if (!driver)
        return FL_FAIL(error, "there is no NVIDIA driver (%s)", dlerror());
    int (*start)(unsigned flags) = dlsym(driver, "cuInit");
    int (*count_devices)(int *count) = dlsym(driver, "cuDeviceGetCount");
    int (*explain)(int result, const char **text) = dlsym(driver, "cuGetErrorString");
    if (!start || !count_devices)
        return FL_FAIL(error, "the " DRIVER " that was found is not NVIDIA's driver");
    int count = 0;
    int result = start(0);
    if (result == 0)
        result = count_devices(&count);
    if (result == 0 || result == DRIVER_NO_DEVICE)
        return count > 0 ? FL_OK : none_visible(visible, error);
    const char *text = NULL;
    if (explain)
        explain(result, &text);
    return FL_FAIL(error, "the NVIDIA driver does not start (error %d%s%s)", result, text ? ": " : "",
                   text ? text : "");
}
