/* Builds an ONNX model of operator set 17, and writes it.
 *
 * Values are known by their names, which live as long as the writer. A failed allocation makes later calls do
 * nothing, and is reported when the model is saved. */
#ifndef FL_TOOLS_FL_MODEL_ONNX_WRITER_H
#define FL_TOOLS_FL_MODEL_ONNX_WRITER_H

#include "base/json.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct fl_onnx fl_onnx;

/* The values are ONNX's. */
typedef enum { FL_ONNX_FLOAT = 1, FL_ONNX_INT64 = 7, FL_ONNX_BOOL = 9, FL_ONNX_DOUBLE = 11 } fl_onnx_type;

/* An axis of an input or output has a size, or is free and has a name. */
typedef struct {
    int64_t size;
    const char *name;
} fl_onnx_axis;

fl_status fl_onnx_new(fl_onnx **onnx, fl_error *error);
void fl_onnx_free(fl_onnx *onnx);

/* Strings, here and below, are borrowed until the model is saved. */
void fl_onnx_metadata(fl_onnx *onnx, const char *key, const char *value);
const char *fl_onnx_input(fl_onnx *onnx, const char *name, fl_onnx_type type, size_t rank,
                          const fl_onnx_axis *axes);
void fl_onnx_output(fl_onnx *onnx, const char *name, const char *value, fl_onnx_type type, size_t rank,
                    const fl_onnx_axis *axes);

/* The inputs or the outputs, each with `name`, `type` and `shape`. NULL if out of memory. */
json_t *fl_onnx_ports(const fl_onnx *onnx, bool outputs);

/* The names of the nodes and constants that follow start with this. */
void fl_onnx_scope(fl_onnx *onnx, const char *scope);

/* Adds a node, and gives its first output. "" stands for an optional input that is left out. */
const char *fl_onnx_node(fl_onnx *onnx, const char *type, size_t count, const char *const *inputs);

/* Each sets an attribute of the newest node. */
void fl_onnx_set_integer(fl_onnx *onnx, const char *name, int64_t value);
void fl_onnx_set_integers(fl_onnx *onnx, const char *name, size_t count, const int64_t *values);
void fl_onnx_set_number(fl_onnx *onnx, const char *name, double value);

/* A constant whose values are borrowed. With a NULL name it gets one; a name that is taken adds nothing. */
const char *fl_onnx_tensor(fl_onnx *onnx, const char *name, fl_onnx_type type, size_t rank,
                           const int64_t *shape, const void *values);

/* Zeroed values that live as long as the writer, or NULL. */
void *fl_onnx_room(fl_onnx *onnx, int64_t count, size_t size);

/* Small constants, which are copied: scalars, and a vector. */
const char *fl_onnx_number(fl_onnx *onnx, double value);
const char *fl_onnx_double(fl_onnx *onnx, double value);
const char *fl_onnx_integer(fl_onnx *onnx, int64_t value);
const char *fl_onnx_integers(fl_onnx *onnx, size_t count, const int64_t *values);

/* The `count` and the array of the functions above: `fl_onnx_integers(onnx, FL_LIST(int64_t, 1, -1))`. */
#define FL_LIST(type, ...)                                                                                   \
    FL_COUNT(((type[]){__VA_ARGS__})), (type[]) {                                                            \
        __VA_ARGS__                                                                                          \
    }

/* `FL_NODE(onnx, "Add", a, b)`. The order in which C evaluates arguments would show in the file, so at most
 * one of them may add to it. */
#define FL_NODE(onnx, type, ...) fl_onnx_node(onnx, type, FL_LIST(const char *, __VA_ARGS__))

const char *fl_onnx_cast(fl_onnx *onnx, const char *value, fl_onnx_type type);
const char *fl_onnx_reshape(fl_onnx *onnx, const char *value, size_t rank, const int64_t *shape);
const char *fl_onnx_transpose(fl_onnx *onnx, const char *value, size_t rank, const int64_t *order);

/* A node that has an `axis`, such as Concat or Gather. */
const char *fl_onnx_along(fl_onnx *onnx, const char *type, int64_t axis, size_t count,
                          const char *const *inputs);

/* Writes atomically. If `*apart` is set, or the model would pass protobuf's limit of 2 GiB, its large tensors
 * go to "<path>.data", and `*apart` is set. */
fl_status fl_onnx_save(fl_onnx *onnx, const char *path, bool *apart, fl_error *error);

#endif
