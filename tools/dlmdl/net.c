/* Finds what the optimiser trains, and translates that in order. */
#include "tools/dlmdl/translate.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static fl_dlmdl_node *find_only(const fl_dlmdl_net *net, fl_dlmdl_part part, const char *what) {
    fl_dlmdl_node *found = NULL;
    for (fl_dlmdl_node *node = net->nodes; node < net->nodes + net->count; node++) {
        if (node->type->part == part && found)
            fl_fields_reject(&node->attributes, "a model has one %s, and %s is the first", what, found->name);
        else if (node->type->part == part)
            found = node;
    }
    return found;
}

static fl_dlmdl_node *find_loss(const fl_dlmdl_net *net, const fl_fields *top, fl_dlmdl_node *optimizer) {
    fl_dlmdl_node *loss = optimizer ? optimizer->links[0].from : find_only(net, FL_PART_LOSS, "loss");
    if (!loss)
        fl_fields_reject(top, "it has no loss; add a layer such as softmaxwithloss");
    else if (optimizer && loss->type->part != FL_PART_LOSS)
        fl_fields_reject(&optimizer->attributes, "port loss links to %s, which is not a loss", loss->name);
    return top->reading->status == FL_OK ? loss : NULL;
}

static void mark_needed(const fl_dlmdl_net *net) {
    for (size_t i = net->count; i-- > 0;) {
        const fl_dlmdl_node *node = net->order[i];
        for (const fl_dlmdl_link *link = node->links; node->needed && link < node->links + node->link_count;
             link++) {
            link->from->needed = true;
            link->from->read_outputs |= UINT64_C(1) << link->output;
        }
    }
}

static void translate_node(fl_dlmdl_node *node) {
    fl_reading *reading = node->attributes.reading;
    bool reads = node->link_count > 0 && node->type->translate != fl_translate_static_rnn;
    fl_flow input = reads ? fl_flow_of(node, 0) : (fl_flow){0};
    node->outputs = calloc(node->type->outputs[0] ? 1 : FL_DLMDL_MAX_PARTS, sizeof *node->outputs);
    fl_reading_check(reading, node->outputs);
    if (reading->status != FL_OK)
        return;
    node->output_count = 1;
    node->outputs[0] = node->type->translate(node, input);
    fl_field(&node->attributes, "engine"); /* Caffe's choice of kernels */
}

static void check_labels(const fl_dlmdl_node *node, const fl_dlmdl_node *data) {
    const fl_dlmdl_link *labels = &node->links[1];
    if (labels->from != data || labels->output != 1)
        fl_fields_reject(&node->attributes, "port %s must link to %s.%s", labels->port, data->name,
                         data->type->outputs[1]);
}

/* The first metric of each type that scores the loss's logits is used. Gives the accuracy's k. */
static int64_t read_metrics(const fl_dlmdl_net *net, const fl_dlmdl_node *loss, const fl_dlmdl_node *data) {
    int64_t top_k = 0;
    for (fl_dlmdl_node *node = net->nodes; node < net->nodes + net->count; node++) {
        bool accuracy = strcmp(node->type->name, "accuracy") == 0;
        if (node->type->part != FL_PART_METRIC || node->links[0].from != loss->links[0].from ||
            node->links[0].output != loss->links[0].output || (accuracy && top_k > 0))
            continue;
        node->needed = true;
        check_labels(node, data);
        if (accuracy)
            top_k = fl_field_integer(&node->attributes, "topk", 1, 1,
                                     node->attributes.reading->file->input.classes);
    }
    return FL_MAX(top_k, 1);
}

static void translate_loss(const fl_dlmdl_net *net, fl_dlmdl_node *loss, const fl_dlmdl_node *data) {
    const fl_dlmdl_input *input = &loss->attributes.reading->file->input;
    const char *type = loss->type->name;
    const char *function = strcmp(type, "meansquareloss") == 0            ? "mse"
                           : strcmp(type, "sigmoidcrossentropyloss") == 0 ? "binary_cross_entropy"
                                                                          : "cross_entropy";
    bool text = input->source == FL_DLMDL_PTB;
    bool sum_steps = strcmp(type, "sequenceloss") == 0;
    check_labels(loss, data);
    if (text ? strcmp(function, "cross_entropy") != 0 : sum_steps)
        fl_fields_reject(&loss->attributes, "%s does not suit %s; use %s", type, data->type->name,
                         text ? "sequenceloss" : "softmaxwithloss");
    if (sum_steps && fl_field_number(&loss->attributes, "weights", 1, 0, 1e6) != 1)
        fl_fields_reject(&loss->attributes, "weights must be 1; to scale the loss, scale lr");
    fl_flow logits = fl_flow_settle(loss, fl_flow_of(loss, 0));
    fl_dlmdl_shape wanted =
        text ? (fl_dlmdl_shape){2, {input->steps, input->classes}} : (fl_dlmdl_shape){1, {input->classes}};
    if (!text && logits.shape.rank == 3 && fl_dlmdl_count(logits.shape) == input->classes)
        logits = fl_flow_then(loss, "flat", "reshape", logits, wanted,
                              json_pack("{s:[I]}", "shape", (json_int_t)input->classes));
    if (strcmp(fl_dlmdl_shape_text(logits.shape).text, fl_dlmdl_shape_text(wanted).text) != 0)
        fl_fields_reject(&loss->attributes,
                         "port logits gets %s from %s, but the %" PRId64 " classes of %s need %s",
                         fl_dlmdl_shape_text(logits.shape).text, loss->links[0].from->name, input->classes,
                         data->name, fl_dlmdl_shape_text(wanted).text);
    int64_t top_k = read_metrics(net, loss, data);
    fl_flow_then(loss, NULL, "loss", logits, wanted,
                 json_pack("{s:s, s:I, s:b}", "function", function, "top_k", (json_int_t)top_k, "sum_steps",
                           sum_steps));
}

void fl_dlmdl_net_translate(fl_dlmdl_net *net, fl_fields *top) {
    fl_reading *reading = top->reading;
    const fl_dlmdl_node *data = find_only(net, FL_PART_INPUT, "input layer");
    fl_dlmdl_node *optimizer = find_only(net, FL_PART_OPTIMIZER, "optimiser");
    fl_dlmdl_node *loss = find_loss(net, top, optimizer);
    if (!loss || !data) /* without a cycle, a loss always leads back to an input */
        return;
    (optimizer ? optimizer : loss)->needed = true;
    mark_needed(net);
    for (size_t i = 0; i < net->count && reading->status == FL_OK; i++) {
        fl_dlmdl_node *node = net->order[i];
        if (node->needed && (node->type->part == FL_PART_INPUT || node->type->part == FL_PART_LAYER))
            translate_node(node);
    }
    if (reading->status == FL_OK)
        translate_loss(net, loss, data);
    if (optimizer)
        fl_dlmdl_read_optimizer(optimizer, &reading->file->optimizer);
    for (size_t i = 0; i < net->count; i++)
        if (!net->nodes[i].needed)
            fl_reading_skip(reading, net->nodes[i].attributes.place);
}
