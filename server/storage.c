#include "server/storage.h"

#include "base/safetensors.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

typedef struct {
    fl_server_stores *stores;
    fl_path parent;
} listing;

static fl_status add_folder(fl_server_stores *stores, const char *path, fl_error *error) {
    fl_folder_store *folders = realloc(stores->folders, (stores->count + 1) * sizeof *folders);
    if (!folders)
        return FL_NO_MEMORY(error);
    stores->folders = folders;
    return fl_folder_store_init(&folders[stores->count++], path, error);
}

static fl_status add_neighbour(void *context, const char *name, fl_error *error) {
    listing *list = context;
    fl_peer peer;
    fl_path path;
    if (!fl_peer_parse(name, &peer) || peer.kind != FL_SERVER)
        return FL_OK;
    FL_TRY(fl_path_join(&path, list->parent.text, name, error));
    return strcmp(path.text, list->stores->folders[0].folder.text) == 0
               ? FL_OK
               : add_folder(list->stores, path.text, error);
}

fl_status fl_server_stores_open(fl_server_stores *stores, const char *state, fl_error *error) {
    *stores = (fl_server_stores){0};
    FL_TRY(add_folder(stores, state, error));
    listing list = {.stores = stores};
    fl_path_parent(&list.parent, state);
    if (fl_folder_each(list.parent.text, add_neighbour, &list, error) == FL_FAILED) /* it may be unreadable */
        return FL_FAILED;
    stores->stores = calloc(stores->count, sizeof(fl_store *));
    if (!stores->stores)
        return FL_NO_MEMORY(error);
    for (size_t i = 0; i < stores->count; i++)
        stores->stores[i] = &stores->folders[i].store;
    return FL_OK;
}

void fl_server_stores_free(fl_server_stores *stores) {
    free(stores->folders);
    free(stores->stores);
    *stores = (fl_server_stores){0};
}

/* One tensor, named for its place in the flat vector. */
static fl_status slice_layout(fl_layout *layout, fl_range slice, fl_error *error) {
    char name[48];
    fl_format(name, sizeof name, "values_from_%" PRId64, slice.begin);
    return fl_layout_add(layout, name, 1, &slice.size, error);
}

static void format_checksum(char out[16], fl_range slice, const float *weights) {
    fl_format(out, 16, "%08lx", crc32_z(0, (const Bytef *)weights, (size_t)slice.size * sizeof(float)));
}

fl_status fl_initial_slice_write(const char *path, fl_range slice, const float *weights, fl_error *error) {
    char checksum[16];
    format_checksum(checksum, slice, weights);
    fl_layout layout = {0};
    json_t *metadata = json_pack("{s:s}", "crc32", checksum);
    fl_status status = metadata ? slice_layout(&layout, slice, error) : FL_NO_MEMORY(error);
    if (status == FL_OK)
        status = fl_safetensors_write(path, &layout, weights, metadata, error);
    json_decref(metadata);
    fl_layout_free(&layout);
    return status;
}

fl_status fl_initial_slice_read(const char *path, fl_range slice, float *weights, fl_error *error) {
    fl_layout layout = {0};
    fl_safetensors *file = NULL;
    fl_status status = slice_layout(&layout, slice, error);
    if (status == FL_OK)
        status = fl_safetensors_open(path, &file, error);
    if (status == FL_OK)
        status = fl_safetensors_read(file, &layout, weights, error);
    if (status == FL_OK) {
        char checksum[16];
        format_checksum(checksum, slice, weights);
        const char *stored = fl_safetensors_metadata(file, "crc32");
        if (!stored || strcmp(stored, checksum) != 0)
            status = FL_REJECT(error, "%s is corrupt: its checksum does not match", path);
    }
    if (status == FL_INVALID)
        fl_error_set(error, "%s; copy the folder again from fl_jobgen", error->message);
    fl_safetensors_close(file);
    fl_layout_free(&layout);
    return status;
}
