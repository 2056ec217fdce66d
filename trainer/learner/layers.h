/* A description of layers (docs/layers.md) that is held as JSON. These are nn/description/description.h's
 * functions. */
#ifndef FL_TRAINER_LEARNER_LAYERS_H
#define FL_TRAINER_LEARNER_LAYERS_H

#include "base/json.h"
#include "nn/description/description.h"

fl_status fl_layers_survey(const json_t *layers, fl_description_input *input, size_t *blamed,
                           fl_error *error);
fl_status fl_layers_build(const json_t *layers, const fl_description_data *data, fl_graph **graph,
                          size_t *blamed, fl_error *error);

#endif
