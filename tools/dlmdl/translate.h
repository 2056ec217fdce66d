/* What the parts of the .dlmdl reader share: the file's layers, their links, and the description that they
 * turn into. */
#ifndef FL_TOOLS_DLMDL_TRANSLATE_H
#define FL_TOOLS_DLMDL_TRANSLATE_H

#include "tools/dlmdl/fields.h"

enum { FL_DLMDL_MAX_SIZE = 1 << 24, FL_DLMDL_MAX_PARTS = 64 };

typedef enum {
    FL_PART_INPUT,
    FL_PART_LAYER,
    FL_PART_CELL, /* or a wrapper of one: only static_rnn makes layers of it */
    FL_PART_METRIC,
    FL_PART_LOSS,
    FL_PART_OPTIMIZER
} fl_dlmdl_part;

/* An entry of the description. Its name is the description's, and NULL after a failure. */
typedef struct {
    const char *name;
    fl_dlmdl_shape shape;
} fl_flow;

typedef struct fl_dlmdl_node fl_dlmdl_node;
typedef struct fl_dlmdl_type fl_dlmdl_type;

typedef struct {
    const char *port; /* of the layer that reads */
    fl_dlmdl_node *from;
    int output; /* which of that layer's */
} fl_dlmdl_link;

struct fl_dlmdl_node {
    const char *name;
    const fl_dlmdl_type *type;
    json_t *inputs;
    fl_fields attributes;
    fl_dlmdl_link *links;
    size_t link_count;
    enum { FL_NODE_NEW, FL_NODE_OPEN, FL_NODE_ORDERED } state;
    bool needed;
    uint64_t read_outputs; /* a bit for each that a needed layer reads */
    fl_flow *outputs;
    int output_count;
    size_t namesakes; /* how many entries had the name that its last entry wanted */
};

struct fl_dlmdl_type {
    const char *name;
    fl_dlmdl_part part;
    /* Gives the first output. `input` is the first input's. */
    fl_flow (*translate)(fl_dlmdl_node *node, fl_flow input);
    const char *ports[2], *outputs[2]; /* null outputs are output0, output1 and so on */
    bool joins;                        /* its port takes several links */
};

extern const fl_dlmdl_type fl_dlmdl_types[]; /* ends with a null name */

typedef struct {
    fl_dlmdl_node *nodes;
    fl_dlmdl_node **order; /* each after all that it reads */
    size_t count;
} fl_dlmdl_net;

/* Reads the layers' types, names and links. Close the net whatever the result. */
void fl_dlmdl_net_open(fl_dlmdl_net *net, fl_fields *top);
void fl_dlmdl_net_close(fl_dlmdl_net *net);

/* Fills the file's layers, shapes, input and optimiser. */
void fl_dlmdl_net_translate(fl_dlmdl_net *net, fl_fields *top);

/* Adds an entry to the description, and takes the reference to `settings`. The entry is named after the
 * layer, with `suffix` unless that is NULL. */
fl_flow fl_flow_join(fl_dlmdl_node *node, const char *suffix, const char *type, const fl_flow *inputs,
                     size_t count, fl_dlmdl_shape shape, json_t *settings);
fl_flow fl_flow_then(fl_dlmdl_node *node, const char *suffix, const char *type, fl_flow input,
                     fl_dlmdl_shape shape, json_t *settings);

/* What a link carries. */
fl_flow fl_flow_of(const fl_dlmdl_node *node, size_t link);

/* Adds the layer's `initializer` and `regularizer` to `settings`, and returns that. */
json_t *fl_dlmdl_add_weights(fl_dlmdl_node *node, bool bias, json_t *settings);

int64_t fl_dlmdl_count(fl_dlmdl_shape shape);

typedef struct {
    char text[72];
} fl_shape_text;

fl_shape_text fl_dlmdl_shape_text(fl_dlmdl_shape shape);

#define FL_TRANSLATOR(name) fl_flow fl_translate_##name(fl_dlmdl_node *node, fl_flow input)
FL_TRANSLATOR(mnist);
FL_TRANSLATOR(cifar10);
FL_TRANSLATOR(jpeg);
FL_TRANSLATOR(ptb);
FL_TRANSLATOR(conv);
FL_TRANSLATOR(pooling);
FL_TRANSLATOR(fc);
FL_TRANSLATOR(relu);
FL_TRANSLATOR(prelu);
FL_TRANSLATOR(elu);
FL_TRANSLATOR(sigmoid);
FL_TRANSLATOR(dropout);
FL_TRANSLATOR(lrn);
FL_TRANSLATOR(batchnorm);
FL_TRANSLATOR(concat);
FL_TRANSLATOR(eltwise);
FL_TRANSLATOR(reshape);
FL_TRANSLATOR(reduction);
FL_TRANSLATOR(split);
FL_TRANSLATOR(slice);
FL_TRANSLATOR(cell);
FL_TRANSLATOR(dropout_wrapper);
FL_TRANSLATOR(multi_cells);
FL_TRANSLATOR(static_rnn);

/* In a model of images, two axes become one: a recurrent model's last step, or else all the values. */
fl_flow fl_flow_settle(fl_dlmdl_node *node, fl_flow input);

void fl_dlmdl_read_optimizer(fl_dlmdl_node *node, fl_dlmdl_optimizer *optimizer);
void fl_dlmdl_read_options(fl_fields *top, fl_dlmdl_options *options);

#endif
