/* Reads a file from start to end, unpacking it on the way if its content is gzip. */
#ifndef FL_DATASETS_STREAM_H
#define FL_DATASETS_STREAM_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct fl_stream fl_stream;

/* `path` must outlive the stream. */
fl_status fl_stream_open(const char *path, fl_stream **stream, fl_error *error);
void fl_stream_close(fl_stream *stream);

/* Gives fewer than `size` bytes only at the end. A gzip checksum is verified once reading passes the end. */
fl_status fl_stream_read(fl_stream *stream, void *bytes, size_t size, size_t *got, fl_error *error);

/* No more bytes than this can come of the file, so a header that promises more needs no allocation. */
int64_t fl_stream_most_bytes(const fl_stream *stream);

#endif
