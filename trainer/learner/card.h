/* A model card: the JSON object that says how to build a model and feed it. Role folders hold it, and so does
 * a saved model's metadata, so that the file alone is enough to predict:
 *
 *   {"name": "mnist_cnn", "options": {}, "input": [1, 28, 28], "preprocessing": {"divide_by": 255},
 *    "labels": ["0", "1", ...]}
 *   {"name": "gru4rec", "options": {"tied": true}, "input": "sessions", "preprocessing": {},
 *    "labels": ["214507331", "214507365", ...]}
 *   {"name": "faster_rcnn_tiny", "options": {}, "input": "pictures",
 *    "preprocessing": {"divide_by": 255, "mean": [...], "std": [...]}, "labels": ["Platelets", "RBC", "WBC"]}
 *   {"name": "linear", "options": {}, "input": "table", "preprocessing": {"label": "sick", "columns": [...]},
 *    "labels": ["no", "yes"]}
 *
 * A described model's card also has `layers`, as its recipe gave them. */
#ifndef FL_TRAINER_LEARNER_CARD_H
#define FL_TRAINER_LEARNER_CARD_H

#include "base/json.h"
#include "datasets/dataset.h"
#include "nn/model.h"

/* `options` is an object of numbers and booleans. `labels` is an array of strings; or NULL for the shape's
 * vocabulary, and without one for "0", "1" and so on. */
fl_status fl_card_make(const char *name, const json_t *options, const fl_data_shape *shape,
                       const json_t *labels, json_t **card, fl_error *error);

fl_status fl_card_set_layers(json_t *card, const json_t *layers, fl_error *error);

/* Checks a card, which may come from any file, and builds its graph. The caller frees the shape whatever the
 * result. */
fl_status fl_card_build(const json_t *card, fl_graph **graph, fl_data_shape *shape, fl_error *error);

/* The same, and `blamed` receives the index of the entry of `layers` that a refusal is about, or SIZE_MAX. */
fl_status fl_card_build_blaming(const json_t *card, fl_graph **graph, fl_data_shape *shape, size_t *blamed,
                                fl_error *error);

#endif
