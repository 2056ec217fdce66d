/* The file's layers as a graph: their types, names and links, and an order that the links allow. */
#include "tools/dlmdl/translate.h"

#include <stdlib.h>
#include <string.h>

static const fl_dlmdl_type *find_type(const fl_fields *layer, const char *name) {
    fl_suggestion nearest = {.word = name};
    for (const fl_dlmdl_type *type = fl_dlmdl_types; type->name; type++) {
        if (strcmp(type->name, name) == 0)
            return type;
        fl_suggestion_offer(&nearest, type->name);
    }
    if (nearest.best)
        fl_fields_reject(layer, "unknown type '%s'; did you mean %s?", name, nearest.best);
    else
        fl_fields_reject(layer, "unknown type '%s'; docs/dlmdl.md lists the types", name);
    return NULL;
}

/* `names` maps each to its index. */
static void open_node(fl_dlmdl_node *node, fl_reading *reading, json_t *object, size_t index, json_t *names) {
    char place[32];
    fl_format(place, sizeof place, "layer number %zu", index + 1);
    fl_fields layer = fl_fields_open(reading, object, place);
    node->name = fl_field_text(&layer, "name");
    const char *type = fl_field_text(&layer, "type");
    const json_t *first = node->name ? json_object_get(names, node->name) : NULL;
    if (!node->name) {
        fl_fields_reject(&layer, "it has no name");
    } else if (first) {
        fl_fields_reject(&layer, "its name, %s, is already that of layer number %" JSON_INTEGER_FORMAT,
                         node->name, json_integer_value(first) + 1);
    } else {
        fl_format(layer.place, sizeof layer.place, "layer %s", node->name);
        fl_reading_check(reading,
                         json_object_set_new(names, node->name, json_integer((json_int_t)index)) == 0);
    }
    if (type)
        node->type = find_type(&layer, type);
    else
        fl_fields_reject(&layer, "it has no type");
    node->inputs = fl_field(&layer, "inputs");
    node->attributes = fl_fields_child(&layer, "attributes");
    node->attributes.prefix[0] = '\0';
    fl_field(&layer, "outputs"); /* they follow from the type */
    fl_field(&layer, "coord");   /* where an editor draws it */
    fl_field(&layer, "device");
    fl_fields_close(&layer);
}

static int find_output(const fl_dlmdl_type *type, const char *port) {
    int64_t part = 0;
    if (!type->outputs[0] && fl_starts_with(port, "output") &&
        fl_parse_integer(port + strlen("output"), &part))
        return part >= 0 && part < FL_DLMDL_MAX_PARTS ? (int)part : -1;
    for (int i = 0; i < 2 && type->outputs[i]; i++)
        if (strcmp(type->outputs[i], port) == 0)
            return i;
    return -1;
}

static void reject_dangling(const fl_dlmdl_net *net, const fl_dlmdl_node *node, const char *port,
                            const char *target, size_t length) {
    char name[128];
    fl_format(name, sizeof name, "%.*s", (int)length, target);
    fl_suggestion nearest = {.word = name};
    for (size_t i = 0; i < net->count; i++)
        if (&net->nodes[i] != node)
            fl_suggestion_offer(&nearest, net->nodes[i].name);
    fl_fields_reject(&node->attributes, "port %s links to %s, but there is no layer %s%s%s%s", port, target,
                     name, nearest.best ? "; did you mean " : "", nearest.best ? nearest.best : "",
                     nearest.best ? "?" : "");
}

static void add_link(fl_dlmdl_net *net, fl_dlmdl_node *node, const char *port, const json_t *given,
                     const json_t *names) {
    const char *target = json_string_value(given);
    const char *dot = target ? strrchr(target, '.') : NULL;
    if (!dot) {
        fl_fields_reject(&node->attributes, "port %s must list links of the form \"Layer.port\"", port);
        return;
    }
    char *name = strndup(target, (size_t)(dot - target));
    fl_reading_check(node->attributes.reading, name);
    const json_t *index = name ? json_object_get(names, name) : NULL;
    free(name);
    if (!index) {
        reject_dangling(net, node, port, target, (size_t)(dot - target));
        return;
    }
    fl_dlmdl_node *from = &net->nodes[json_integer_value(index)];
    const char *const *outputs = from->type->outputs;
    int output = find_output(from->type, dot + 1);
    if (output < 0)
        fl_fields_reject(&node->attributes, "port %s links to %s, but %s has only %s%s%s", port, target,
                         from->name, outputs[0] ? outputs[0] : "output0, output1 and so on",
                         outputs[1] ? " and " : "", outputs[1] ? outputs[1] : "");
    else
        node->links[node->link_count++] = (fl_dlmdl_link){port, from, output};
}

static size_t count_links(const json_t *given) {
    return json_is_array(given) ? json_array_size(given) : given && !json_is_null(given);
}

static void link_node(fl_dlmdl_net *net, fl_dlmdl_node *node, const json_t *names) {
    const char *const *ports = node->type->ports;
    const fl_fields *place = &node->attributes;
    const char *key = NULL;
    json_t *given = NULL;
    size_t total = 0;
    json_object_foreach(node->inputs, key, given) {
        total += count_links(given);
        if (count_links(given) > 0 && !(ports[0] && strcmp(key, ports[0]) == 0) &&
            !(ports[1] && strcmp(key, ports[1]) == 0))
            fl_fields_reject(place, "%s has no port %s; it reads %s%s%s", node->type->name, key,
                             ports[0] ? ports[0] : "nothing", ports[1] ? " and " : "",
                             ports[1] ? ports[1] : "");
    }
    node->links = calloc(total + 1, sizeof *node->links);
    fl_reading_check(place->reading, node->links);
    for (int p = 0; p < 2 && ports[p] && place->reading->status == FL_OK; p++) {
        given = json_object_get(node->inputs, ports[p]);
        size_t count = count_links(given);
        if (node->type->joins ? count < 2 || count > FL_DLMDL_MAX_PARTS : count != 1)
            fl_fields_reject(place, "port %s has %zu link%s, but takes %s", ports[p], count,
                             count == 1 ? "" : "s", node->type->joins ? "from 2 to 64" : "one");
        for (size_t i = 0; i < count && place->reading->status == FL_OK; i++)
            add_link(net, node, ports[p], json_is_array(given) ? json_array_get(given, i) : given, names);
    }
}

/* The open nodes are a path: each reads the next by its first link that is not yet ordered. */
static void reject_cycle(const fl_dlmdl_node *start) {
    char path[512] = "";
    const char *port = NULL;
    const fl_dlmdl_node *node = start;
    do {
        const fl_dlmdl_link *link = node->links;
        while (link->from->state == FL_NODE_ORDERED)
            link++;
        port = port ? port : link->port;
        fl_append(path, sizeof path, "%s <- ", node->name);
        node = link->from;
    } while (node != start);
    fl_fields_reject(&start->attributes, "port %s closes a cycle: %s%s", port, path, start->name);
}

static void visit(fl_dlmdl_net *net, fl_dlmdl_node *node, size_t *ordered) {
    if (node->state == FL_NODE_OPEN)
        reject_cycle(node);
    if (node->state != FL_NODE_NEW)
        return;
    node->state = FL_NODE_OPEN;
    for (size_t i = 0; i < node->link_count && node->attributes.reading->status == FL_OK; i++)
        visit(net, node->links[i].from, ordered);
    node->state = FL_NODE_ORDERED;
    net->order[(*ordered)++] = node;
}

/* From the optimiser back, so that the order of the file's list changes nothing. */
static void order_nodes(fl_dlmdl_net *net, const fl_reading *reading) {
    size_t ordered = 0;
    for (int part = FL_PART_OPTIMIZER; part >= FL_PART_INPUT; part--)
        for (size_t i = 0; i < net->count && net->nodes[i].type && reading->status == FL_OK; i++)
            if ((int)net->nodes[i].type->part == part)
                visit(net, &net->nodes[i], &ordered);
}

void fl_dlmdl_net_open(fl_dlmdl_net *net, fl_fields *top) {
    *net = (fl_dlmdl_net){0};
    fl_reading *reading = top->reading;
    const json_t *layers = fl_field(top, "layers");
    size_t count = json_array_size(layers);
    if (count == 0 || count > FL_DLMDL_MAX_LAYERS) {
        fl_fields_reject(top, "\"layers\" must be a list of 1 to %d layers", FL_DLMDL_MAX_LAYERS);
        return;
    }
    json_t *names = json_object();
    net->nodes = calloc(count, sizeof *net->nodes);
    net->order = calloc(count, sizeof(fl_dlmdl_node *));
    if (!names || !net->nodes || !net->order) {
        fl_reading_check(reading, false);
        json_decref(names);
        return;
    }
    for (; net->count < count && reading->status == FL_OK; net->count++)
        open_node(&net->nodes[net->count], reading, json_array_get(layers, net->count), net->count, names);
    for (size_t i = 0; i < net->count && net->nodes[i].type && reading->status == FL_OK; i++)
        link_node(net, &net->nodes[i], names);
    order_nodes(net, reading);
    json_decref(names);
}

void fl_dlmdl_net_close(fl_dlmdl_net *net) {
    for (size_t i = 0; i < net->count; i++) {
        fl_dlmdl_node *node = &net->nodes[i];
        if (!node->needed) /* it is listed as a whole */
            json_object_clear(node->attributes.unread);
        fl_fields_close(&node->attributes);
        free(node->links);
        free(node->outputs);
    }
    free(net->nodes);
    free(net->order);
    *net = (fl_dlmdl_net){0};
}
