/* What the Caffe target's parts share: a net being written, in protobuf's text format. */
#ifndef FL_TOOLS_DLMDL_PROTOTXT_H
#define FL_TOOLS_DLMDL_PROTOTXT_H

#include "tools/dlmdl/entry.h"

typedef struct {
    fl_text *out;
    const fl_dlmdl *file;
    const char *norm; /* L1 or L2, once a layer has a regulariser */
    fl_error *error;
} fl_prototxt;

#define PUT(...) fl_text_printf(to->out, __VA_ARGS__)

/* Writes `key: "text"` on a line. */
void fl_prototxt_text(const fl_prototxt *to, const char *key, const char *text);

typedef struct {
    char text[128];
} fl_blob_name;

/* A name for a layer or blob that goes with `name` and is not one of the description's. */
fl_blob_name fl_prototxt_name(const fl_prototxt *to, const char *name, const char *role);

/* Begins a layer, which the caller ends. `bottom` may be NULL. */
void fl_prototxt_open(const fl_prototxt *to, const char *name, const char *type, const char *bottom);

/* Writes every entry between the input and the loss. */
fl_status fl_prototxt_layers(fl_prototxt *to);

/* Refuses what Caffe lacks, in the layer of that name. */
fl_status fl_prototxt_refuse(const fl_prototxt *to, const char *name, const char *what);

#endif
