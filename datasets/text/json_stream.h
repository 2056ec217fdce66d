/* Reads a JSON file of any size as a stream of events, in the encodings of datasets/text/lines.h. */
#ifndef FL_DATASETS_TEXT_JSON_STREAM_H
#define FL_DATASETS_TEXT_JSON_STREAM_H

#include "base/error.h"

#include <stdbool.h>
#include <yajl/yajl_parse.h>

enum { FL_MAX_JSON_DEPTH = 64 };

/* The first member of what the callbacks get as their context. */
typedef struct {
    fl_error *error;
    void (*locate)(const void *context); /* puts the place in the document before the error's message */
    fl_status status;
    bool stirred; /* there was an event in this block */
} fl_json_stream;

/* What every callback returns. A failure ends the reading, and gets "<path>:<line>" before its message. */
static inline int fl_json_stream_settle(fl_json_stream *stream, fl_status status) {
    stream->stirred = true;
    stream->status = status;
    if (status != FL_OK)
        stream->locate(stream);
    return status == FL_OK;
}

fl_status fl_json_stream_read(const char *path, const yajl_callbacks *callbacks, fl_json_stream *stream);

#endif
