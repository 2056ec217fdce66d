/* Ids, such as a shop's items, numbered from 0 in the order they were added. */
#ifndef FL_DATASETS_VOCABULARY_H
#define FL_DATASETS_VOCABULARY_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { FL_MAX_ID_BYTES = 255 };

/* Counted references share one. Once nothing more is added, threads may too. */
typedef struct fl_vocabulary fl_vocabulary;

fl_status fl_vocabulary_new(fl_vocabulary **vocabulary, fl_error *error);

/* Both accept NULL. */
fl_vocabulary *fl_vocabulary_retain(fl_vocabulary *vocabulary);
void fl_vocabulary_release(fl_vocabulary *vocabulary);

size_t fl_vocabulary_size(const fl_vocabulary *vocabulary);

/* Valid until the next id is added. */
const char *fl_vocabulary_id(const fl_vocabulary *vocabulary, size_t index);

/* -1 if it is absent. */
int32_t fl_vocabulary_find(const fl_vocabulary *vocabulary, const char *id);

/* Finds the id, or adds it. A new one must be printable UTF-8 of 1 to FL_MAX_ID_BYTES, with no space at
 * either end, so that it can stand on a line of any file. */
fl_status fl_vocabulary_add(fl_vocabulary *vocabulary, const char *id, int32_t *index, fl_error *error);

/* Like strcmp, but shorter ids come first, which puts numbers in their order. */
int fl_id_compare(const char *first, const char *second);

/* A new vocabulary of the ids for which `wanted` is true (or all, if it is NULL), in fl_id_compare's order.
 */
fl_status fl_vocabulary_sort(const fl_vocabulary *vocabulary, const bool *wanted, fl_vocabulary **sorted,
                             fl_error *error);

/* Every id in order, each with its terminator. Equal vocabularies give equal bytes. */
const char *fl_vocabulary_bytes(const fl_vocabulary *vocabulary, size_t *size);

#endif
