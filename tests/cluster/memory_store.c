#include "tests/cluster/memory_store.h"

#include <string.h>

bool take_write(int *writes_left) {
    return *writes_left < 0 || (*writes_left > 0 && (*writes_left)-- > 0);
}

static stored_record *find(fl_store *store, const char *name) {
    stored_record *records = ((memory_store *)store)->records;
    for (size_t i = 0; i < STORE_RECORDS; i++)
        if (strcmp(records[i].name, name) == 0)
            return &records[i];
    return NULL;
}

static fl_status put(fl_store *store, const char *name, const void *bytes, size_t size, fl_error *error) {
    stored_record *record = find(store, name) ? find(store, name) : find(store, "");
    if (!record || !take_write(((memory_store *)store)->writes_left))
        return FL_FAIL(error, "cannot write %s", name);
    fl_bytes_release(record->content);
    *record = (stored_record){.content = fl_bytes_copy(bytes, size)};
    fl_format(record->name, sizeof record->name, "%s", name);
    return FL_OK;
}

static fl_status get(fl_store *store, const char *name, void *bytes, size_t size, fl_error *error) {
    const stored_record *record = find(store, name);
    if (!record || record->corrupt || record->content->size != size)
        return FL_FAIL(error, "%s is missing or corrupt", name);
    memcpy(bytes, record->content->data, size);
    return FL_OK;
}

static fl_status each(fl_store *store, fl_folder_visitor visit, void *context, fl_error *error) {
    for (size_t i = 0; i < STORE_RECORDS; i++) {
        stored_record record = ((memory_store *)store)->records[i];
        if (record.name[0])
            FL_TRY(visit(context, record.name, error));
    }
    return FL_OK;
}

static void remove_record(fl_store *store, const char *name) {
    stored_record *record = find(store, name);
    if (record && take_write(((memory_store *)store)->writes_left)) {
        fl_bytes_release(record->content);
        *record = (stored_record){0};
    }
}

void memory_store_init(memory_store *store, int *writes_left) {
    *store = (memory_store){.store = {put, get, each, remove_record}};
    store->writes_left = writes_left;
}

void memory_store_free(memory_store *store) {
    for (size_t i = 0; i < STORE_RECORDS; i++)
        fl_bytes_drop(&store->records[i].content);
}
