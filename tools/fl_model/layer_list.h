/* A graph's layers, with what each gives, holds and costs. */
#ifndef FL_TOOLS_FL_MODEL_LAYER_LIST_H
#define FL_TOOLS_FL_MODEL_LAYER_LIST_H

#include "base/json.h"
#include "nn/graph.h"

/* Of the forward pass on one sample, click or word. A detector's is of its largest picture. */
double fl_layer_list_flops(const fl_graph *graph);

/* NULL if out of memory. */
json_t *fl_layer_list_to_json(const fl_graph *graph);
void fl_layer_list_print(const fl_graph *graph);

#endif
