/* A network that is described as a list of layers, as docs/layers.md says. */
#ifndef FL_NN_DESCRIPTION_DESCRIPTION_H
#define FL_NN_DESCRIPTION_DESCRIPTION_H

#include "base/text.h"
#include "nn/description/value.h"
#include "nn/graph.h"

enum { FL_MAX_ENTRIES = 1024, FL_MAX_DESCRIBED_NODES = 4096 };

/* What the data gives a model, and asks of it. */
struct fl_description_data {
    fl_sample_kind kind;       /* images, sessions or a table */
    fl_shape shape;            /* an image; a table's features are its channels */
    int64_t id_columns, items; /* a table's */
    int64_t classes;           /* for sessions, the items; for a regression, the targets */
    bool regression;
};

typedef enum { FL_TAKES_IMAGES, FL_TAKES_TABLE, FL_TAKES_SESSIONS, FL_TAKES_TEXT } fl_description_takes;

/* What a description says of its input, without the data. */
typedef struct {
    fl_description_takes takes; /* a guess from the layers, unless it is `stated` */
    bool stated;
    fl_shape shape; /* zeros if it is not stated */
} fl_description_input;

/* Each sets `blamed` to the index of the entry that a refusal is about, or to SIZE_MAX. */
fl_status fl_description_survey(const fl_value *layers, fl_description_input *input, size_t *blamed,
                                fl_error *error);
fl_status fl_description_build(const fl_value *layers, const fl_description_data *data, fl_graph **graph,
                               size_t *blamed, fl_error *error);

/* Appends the reference to all types and settings, as Markdown. */
void fl_description_document(fl_text *text);

#endif
