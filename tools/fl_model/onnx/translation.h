/* What the layers share while a graph becomes ONNX nodes. A node's value is rows x channels if its shape is a
 * vector, and otherwise rows x channels x height x width. The rows of sessions are batch x steps. */
#ifndef FL_TOOLS_FL_MODEL_ONNX_TRANSLATION_H
#define FL_TOOLS_FL_MODEL_ONNX_TRANSLATION_H

#include "model.h"

#define FL_BATCH_AXIS                                                                                        \
    { 0, "batch" }

typedef struct {
    fl_onnx *onnx;
    const fl_graph *graph;
    const float *weights;
    const char **values; /* of each node so far */
    const char *ids;     /* rows x id columns, for embeddings; any below 0 is unknown */
    const char *extent;  /* sessions: the batch size and the steps */
} fl_translation;

static inline bool fl_is_vector(fl_shape shape) {
    return shape.height == 1 && shape.width == 1;
}

/* An input of a node, with two axes or with four, whatever its shape. */
const char *fl_input_as_vector(const fl_translation *self, const fl_node *node, size_t input);
const char *fl_input_as_image(const fl_translation *self, const fl_node *node, size_t input);

/* The node's value, from a result with four axes. */
const char *fl_image_as_value(const fl_translation *self, const fl_node *node, const char *image);

/* One of a node's tensors, under its own name; "" if it has no such tensor. */
const char *fl_node_constant(const fl_translation *self, const fl_node *node, size_t tensor);

/* The rows of sessions, each of so many values, as batch x steps x values. */
const char *fl_rows_as_sessions(const fl_translation *self, const char *rows, int64_t values);

/* Each gives the node's value. */
typedef const char *fl_translator(const fl_translation *self, const fl_node *node);
fl_translator fl_translate_convolution, fl_translate_pool, fl_translate_response_norm, fl_translate_recurrent;

/* NULL for a kind that only detectors have. */
fl_translator *fl_translator_of(fl_layer_kind kind);

/* Declares inputs that take a table's own values, and sets the first value and the ids from them. */
void fl_translate_table(fl_translation *self, const fl_table *table);

#endif
