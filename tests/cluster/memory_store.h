/* A store in memory, on a disk whose power can fail between any two writes. */
#ifndef FL_TESTS_CLUSTER_MEMORY_STORE_H
#define FL_TESTS_CLUSTER_MEMORY_STORE_H

#include "base/bytes.h"
#include "job/store.h"

enum { STORE_RECORDS = 64 };

typedef struct {
    char name[128]; /* empty: the place is free */
    fl_bytes *content;
    bool corrupt;
} stored_record;

typedef struct {
    fl_store store;
    int *writes_left; /* negative for no limit */
    stored_record records[STORE_RECORDS];
} memory_store;

void memory_store_init(memory_store *store, int *writes_left);
void memory_store_free(memory_store *store);

/* Whether one more write gets through. */
bool take_write(int *writes_left);

#endif
