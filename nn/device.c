#include "nn/device.h"

#include "base/text.h"
#include "nn/plugin.h"

#include <inttypes.h>
#include <string.h>

#define GIB(bytes) ((double)(bytes) / (1 << 30))

static fl_status count_gpus(const fl_plugin **plugin, int *count, fl_error *error) {
    FL_TRY(fl_plugin_load(plugin, error));
    FL_TRY((*plugin)->count(count, error));
    return *count > 0 ? FL_OK : FL_FAIL(error, "no GPU is visible");
}

static fl_status take_gpu(const fl_plugin *plugin, int ordinal, fl_device *device, fl_error *error) {
    fl_gpu gpu = {0};
    if (plugin->examine(ordinal, &gpu, error) != FL_OK) {
        fl_error_prefix(error, "GPU %d does not work", ordinal);
        return FL_FAILED;
    }
    *device = (fl_device){
        .ordinal = ordinal, .sees_gpu = true, .free_bytes = gpu.free_bytes, .backend = plugin->backend};
    fl_format(device->name, sizeof device->name, "cuda:%d", ordinal);
    fl_format(device->note, sizeof device->note, "%s is %s, capability %d.%d, with %.1f of %.1f GiB free",
              device->name, gpu.name, gpu.major, gpu.minor, GIB(gpu.free_bytes), GIB(gpu.total_bytes));
    return FL_OK;
}

/* The driver is asked first, because the plug-in brings in cuBLAS and cuDNN, which are large. */
static fl_status take_any_gpu(uint32_t index, fl_device *device, fl_error *error) {
    FL_TRY(fl_driver_probe(error));
    device->sees_gpu = true;
    const fl_plugin *plugin;
    int count = 0;
    FL_TRY(count_gpus(&plugin, &count, error));
    for (int64_t next = index; next < (int64_t)index + count; next++)
        if (take_gpu(plugin, (int)(next % count), device, error) == FL_OK)
            return FL_OK;
    return FL_FAILED;
}

/* `ordinal` is negative if the user named none. */
static fl_status demand_gpu(int64_t ordinal, uint32_t index, fl_device *device, fl_error *error) {
    const fl_plugin *plugin;
    int count = 0;
    if (count_gpus(&plugin, &count, error) != FL_OK) {
        fl_driver_probe(error); /* if that fails too, it has the first cause */
        return FL_FAILED;
    }
    if (ordinal >= count)
        return count == 1 ? FL_FAIL(error, "there is 1 visible GPU, cuda:0")
                          : FL_FAIL(error, "there are %d visible GPUs, cuda:0 to cuda:%d", count, count - 1);
    return take_gpu(plugin, (int)(ordinal >= 0 ? ordinal : index % (uint32_t)count), device, error);
}

fl_status fl_device_choose(const char *wanted, uint32_t index, fl_device *device, fl_error *error) {
    *device = (fl_device){.name = "cpu", .ordinal = FL_CPU_ORDINAL, .backend = &fl_cpu_backend};
    if (strcmp(wanted, "cpu") == 0)
        return FL_OK;
    fl_error reason;
    if (strcmp(wanted, "auto") == 0) {
        if (take_any_gpu(index, device, &reason) != FL_OK)
            fl_format(device->note, sizeof device->note, "using the CPU: %s", reason.message);
        return FL_OK;
    }
    int64_t ordinal = -1;
    if (strcmp(wanted, "cuda") != 0 &&
        !(fl_starts_with(wanted, "cuda:") && fl_parse_integer(wanted + 5, &ordinal) && ordinal >= 0))
        return FL_REJECT(error, "unknown device \"%s\"; there are auto, cpu, cuda and cuda:N", wanted);
    if (demand_gpu(ordinal, index, device, &reason) != FL_OK)
        return FL_REJECT(error, "device %s: %s. Device cpu or auto runs without it", wanted, reason.message);
    return FL_OK;
}

bool fl_resident_make(const fl_device *device, const uint8_t *pixels, int64_t count, int64_t image_size,
                      fl_resident *resident) {
    *resident = (fl_resident){.ordinal = device->ordinal, .count = count, .image_size = image_size};
    const fl_plugin *plugin;
    fl_error unused;
    if (device->ordinal != FL_CPU_ORDINAL && count > 0 && fl_plugin_load(&plugin, &unused) == FL_OK)
        resident->pixels = plugin->keep(device->ordinal, pixels, (size_t)(count * image_size));
    return resident->pixels != NULL;
}

void fl_resident_free(fl_resident *resident) {
    const fl_plugin *plugin;
    fl_error unused;
    if (resident->pixels && fl_plugin_load(&plugin, &unused) == FL_OK)
        plugin->drop(resident->ordinal, resident->pixels);
    resident->pixels = NULL;
}

fl_status fl_resident_check(const fl_batch *batch, int ordinal, int64_t image_size, fl_error *error) {
    const fl_resident *resident = batch->resident;
    if (!resident->pixels || resident->ordinal != ordinal)
        return FL_REJECT(error, "the batch's images are not on the network's device");
    if (resident->image_size != image_size || !batch->indices)
        return FL_REJECT(error, "the batch names no images of the model's size");
    for (int64_t i = 0; i < batch->size; i++)
        if (batch->indices[i] >= resident->count)
            return FL_REJECT(error, "there is no image %" PRIu32 " among %" PRId64, batch->indices[i],
                             resident->count);
    return FL_OK;
}
