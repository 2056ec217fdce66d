#include "writer.h"

#include "base/file.h"
#include "proto/onnx.pb-c.h"

#include <stdlib.h>
#include <string.h>

enum { IR_VERSION = 8, OPERATOR_SET = 17, MAX_ATTRIBUTES = 8, MAX_MESSAGE = INT32_MAX - 1024 };
enum { MAX_SCOPE = 64, LARGE_TENSOR = 1024 /* bytes */, DATA_ALIGNMENT = 4096 };

/* Each fl_text is a list of pointers. */
struct fl_onnx {
    fl_text blocks, nodes, tensors, inputs, outputs, metadata;
    const char *scope;
    size_t names;
    bool failed;
};

static size_t count_of(const fl_text *list) {
    return list->size / sizeof(void *);
}

static void *item_of(const fl_text *list, size_t index) {
    return ((void **)list->data)[index];
}

static void push(fl_onnx *onnx, fl_text *list, void *item) {
    fl_text_add(list, (const void *)&item, sizeof item);
    onnx->failed |= list->failed;
}

/* A block that the writer owns: a copy, or zeros if `source` is NULL. Once one fails, so do all later ones.
 */
static void *keep(fl_onnx *onnx, const void *source, size_t size) {
    void *block = onnx->failed ? NULL : calloc(size + 1, 1);
    if (block)
        push(onnx, &onnx->blocks, block);
    if (!block || onnx->failed) {
        free(block);
        onnx->failed = true;
        return NULL;
    }
    return source ? memcpy(block, source, size) : block;
}

static char *keep_text(fl_onnx *onnx, const char *text) {
    char *kept = keep(onnx, text, strlen(text));
    return kept ? kept : "";
}

/* No tensor of a graph has a name that ends like these. */
static char *new_name(fl_onnx *onnx, const char *kind) {
    char name[MAX_SCOPE + 64];
    fl_format(name, sizeof name, "%s/%s_%zu", onnx->scope, kind, onnx->names++);
    return keep_text(onnx, name);
}

fl_status fl_onnx_new(fl_onnx **onnx, fl_error *error) {
    *onnx = calloc(1, sizeof **onnx);
    if (!*onnx)
        return FL_NO_MEMORY(error);
    (*onnx)->scope = "";
    return FL_OK;
}

void fl_onnx_free(fl_onnx *onnx) {
    if (!onnx)
        return;
    for (size_t i = 0; i < count_of(&onnx->blocks); i++)
        free(item_of(&onnx->blocks, i));
    fl_text *lists[] = {&onnx->blocks, &onnx->nodes,   &onnx->tensors,
                        &onnx->inputs, &onnx->outputs, &onnx->metadata};
    for (size_t i = 0; i < FL_COUNT(lists); i++)
        fl_text_free(lists[i]);
    free(onnx);
}

void fl_onnx_scope(fl_onnx *onnx, const char *scope) {
    onnx->scope = scope;
}

static Onnx__Entry *new_entry(fl_onnx *onnx, const char *key, const char *value) {
    Onnx__Entry entry = ONNX__ENTRY__INIT;
    entry.key = (char *)key;
    entry.value = (char *)value;
    return keep(onnx, &entry, sizeof entry);
}

void fl_onnx_metadata(fl_onnx *onnx, const char *key, const char *value) {
    push(onnx, &onnx->metadata, new_entry(onnx, key, value));
}

static Onnx__Value *new_value(fl_onnx *onnx, const char *name, fl_onnx_type element, size_t rank,
                              const fl_onnx_axis *axes) {
    Onnx__Shape shape = ONNX__SHAPE__INIT;
    shape.n_dim = rank;
    shape.dim = (Onnx__Dimension **)keep(onnx, NULL, rank * sizeof(void *));
    for (size_t i = 0; shape.dim && i < rank; i++) {
        Onnx__Dimension dimension = ONNX__DIMENSION__INIT;
        dimension.has_dim_value = !axes[i].name;
        dimension.dim_value = axes[i].size;
        dimension.dim_param = (char *)axes[i].name;
        shape.dim[i] = keep(onnx, &dimension, sizeof dimension);
    }
    Onnx__TensorType tensor = ONNX__TENSOR_TYPE__INIT;
    tensor.has_elem_type = true;
    tensor.elem_type = (int32_t)element;
    tensor.shape = keep(onnx, &shape, sizeof shape);
    Onnx__Type type = ONNX__TYPE__INIT;
    type.tensor_type = keep(onnx, &tensor, sizeof tensor);
    Onnx__Value value = ONNX__VALUE__INIT;
    value.name = (char *)name;
    value.type = keep(onnx, &type, sizeof type);
    return keep(onnx, &value, sizeof value);
}

const char *fl_onnx_input(fl_onnx *onnx, const char *name, fl_onnx_type type, size_t rank,
                          const fl_onnx_axis *axes) {
    push(onnx, &onnx->inputs, new_value(onnx, name, type, rank, axes));
    return name;
}

static void add_node(fl_onnx *onnx, const char *type, size_t count, const char *const *inputs,
                     const char *output) {
    Onnx__Node node = ONNX__NODE__INIT;
    node.op_type = (char *)type;
    node.name = (char *)output;
    node.n_input = count;
    node.input = (char **)keep(onnx, (const void *)inputs, count * sizeof(void *));
    node.n_output = 1;
    node.output = (char **)keep(onnx, (const void *)&output, sizeof output);
    node.attribute = (Onnx__Attribute **)keep(onnx, NULL, MAX_ATTRIBUTES * sizeof(void *));
    push(onnx, &onnx->nodes, keep(onnx, &node, sizeof node));
}

const char *fl_onnx_node(fl_onnx *onnx, const char *type, size_t count, const char *const *inputs) {
    const char *output = new_name(onnx, type);
    add_node(onnx, type, count, inputs, output);
    return output;
}

void fl_onnx_output(fl_onnx *onnx, const char *name, const char *value, fl_onnx_type type, size_t rank,
                    const fl_onnx_axis *axes) {
    add_node(onnx, "Identity", 1, &value, name);
    push(onnx, &onnx->outputs, new_value(onnx, name, type, rank, axes));
}

static json_t *port_to_json(const Onnx__Value *value) {
    const Onnx__TensorType *tensor = value->type->tensor_type;
    json_t *shape = json_array();
    for (size_t i = 0; i < tensor->shape->n_dim; i++) {
        const Onnx__Dimension *side = tensor->shape->dim[i];
        if (json_array_append_new(shape, side->dim_param ? json_string(side->dim_param)
                                                         : json_integer(side->dim_value)) != 0) {
            json_decref(shape);
            return NULL;
        }
    }
    const char *type = tensor->elem_type == FL_ONNX_FLOAT    ? "float32"
                       : tensor->elem_type == FL_ONNX_DOUBLE ? "float64"
                                                             : "int64";
    return json_pack("{s:s, s:s, s:o}", "name", value->name, "type", type, "shape", shape);
}

json_t *fl_onnx_ports(const fl_onnx *onnx, bool outputs) {
    const fl_text *list = outputs ? &onnx->outputs : &onnx->inputs;
    json_t *ports = onnx->failed ? NULL : json_array();
    for (size_t i = 0; ports && i < count_of(list); i++) {
        if (json_array_append_new(ports, port_to_json(item_of(list, i))) != 0) {
            json_decref(ports);
            return NULL;
        }
    }
    return ports;
}

static void set_attribute(fl_onnx *onnx, const char *name, Onnx__Attribute__Type type,
                          Onnx__Attribute *attribute) {
    attribute->name = (char *)name;
    attribute->has_type = true;
    attribute->type = type;
    Onnx__Attribute *kept = keep(onnx, attribute, sizeof *attribute);
    if (!kept)
        return;
    Onnx__Node *node = item_of(&onnx->nodes, count_of(&onnx->nodes) - 1);
    node->attribute[node->n_attribute++] = kept;
}

void fl_onnx_set_integer(fl_onnx *onnx, const char *name, int64_t value) {
    Onnx__Attribute attribute = ONNX__ATTRIBUTE__INIT;
    attribute.has_i = true;
    attribute.i = value;
    set_attribute(onnx, name, ONNX__ATTRIBUTE__TYPE__INT, &attribute);
}

void fl_onnx_set_integers(fl_onnx *onnx, const char *name, size_t count, const int64_t *values) {
    Onnx__Attribute attribute = ONNX__ATTRIBUTE__INIT;
    attribute.n_ints = count;
    attribute.ints = keep(onnx, values, count * sizeof *values);
    set_attribute(onnx, name, ONNX__ATTRIBUTE__TYPE__INTS, &attribute);
}

void fl_onnx_set_number(fl_onnx *onnx, const char *name, double value) {
    Onnx__Attribute attribute = ONNX__ATTRIBUTE__INIT;
    attribute.has_f = true;
    attribute.f = (float)value;
    set_attribute(onnx, name, ONNX__ATTRIBUTE__TYPE__FLOAT, &attribute);
}

static const char *add_tensor(fl_onnx *onnx, const char *name, fl_onnx_type type, size_t rank,
                              const int64_t *shape, const void *values) {
    Onnx__Tensor tensor = ONNX__TENSOR__INIT;
    tensor.name = name ? (char *)name : new_name(onnx, "Constant");
    tensor.n_dims = rank;
    tensor.dims = keep(onnx, shape, rank * sizeof *shape);
    tensor.has_data_type = tensor.has_raw_data = true;
    tensor.data_type = (int32_t)type;
    tensor.raw_data.data = (uint8_t *)values;
    tensor.raw_data.len = type == FL_ONNX_FLOAT ? sizeof(float) : sizeof(int64_t);
    for (size_t i = 0; i < rank; i++)
        tensor.raw_data.len *= (size_t)shape[i];
    push(onnx, &onnx->tensors, keep(onnx, &tensor, sizeof tensor));
    return tensor.name;
}

const char *fl_onnx_tensor(fl_onnx *onnx, const char *name, fl_onnx_type type, size_t rank,
                           const int64_t *shape, const void *values) {
    for (size_t i = 0; name && !onnx->failed && i < count_of(&onnx->tensors); i++)
        if (strcmp(((Onnx__Tensor *)item_of(&onnx->tensors, i))->name, name) == 0)
            return name;
    return add_tensor(onnx, name, type, rank, shape, values);
}

void *fl_onnx_room(fl_onnx *onnx, int64_t count, size_t size) {
    return keep(onnx, NULL, (size_t)count * size);
}

const char *fl_onnx_number(fl_onnx *onnx, double value) {
    return add_tensor(onnx, NULL, FL_ONNX_FLOAT, 0, NULL, keep(onnx, &(float){(float)value}, sizeof(float)));
}

const char *fl_onnx_double(fl_onnx *onnx, double value) {
    return add_tensor(onnx, NULL, FL_ONNX_DOUBLE, 0, NULL, keep(onnx, &value, sizeof value));
}

const char *fl_onnx_integer(fl_onnx *onnx, int64_t value) {
    return add_tensor(onnx, NULL, FL_ONNX_INT64, 0, NULL, keep(onnx, &value, sizeof value));
}

const char *fl_onnx_integers(fl_onnx *onnx, size_t count, const int64_t *values) {
    return add_tensor(onnx, NULL, FL_ONNX_INT64, 1, &(int64_t){(int64_t)count},
                      keep(onnx, values, count * sizeof *values));
}

const char *fl_onnx_cast(fl_onnx *onnx, const char *value, fl_onnx_type type) {
    const char *output = FL_NODE(onnx, "Cast", value);
    fl_onnx_set_integer(onnx, "to", type);
    return output;
}

const char *fl_onnx_reshape(fl_onnx *onnx, const char *value, size_t rank, const int64_t *shape) {
    return FL_NODE(onnx, "Reshape", value, fl_onnx_integers(onnx, rank, shape));
}

const char *fl_onnx_transpose(fl_onnx *onnx, const char *value, size_t rank, const int64_t *order) {
    const char *output = FL_NODE(onnx, "Transpose", value);
    fl_onnx_set_integers(onnx, "perm", rank, order);
    return output;
}

const char *fl_onnx_along(fl_onnx *onnx, const char *type, int64_t axis, size_t count,
                          const char *const *inputs) {
    const char *output = fl_onnx_node(onnx, type, count, inputs);
    fl_onnx_set_integer(onnx, "axis", axis);
    return output;
}

static Onnx__Entry *new_size_entry(fl_onnx *onnx, const char *key, size_t size) {
    char text[24];
    fl_format(text, sizeof text, "%zu", size);
    return new_entry(onnx, key, keep_text(onnx, text));
}

/* Moves the large tensors to a file beside the model, each from the start of a page. */
static fl_status write_apart(fl_onnx *onnx, const char *path, fl_error *error) {
    static const char zeros[DATA_ALIGNMENT];
    fl_path data;
    FL_TRY(fl_path_format(&data, error, "%s.data", path));
    const char *location = keep_text(onnx, fl_path_name(data.text));
    fl_span *spans = keep(onnx, NULL, 2 * count_of(&onnx->tensors) * sizeof *spans);
    size_t count = 0, offset = 0;
    for (size_t i = 0; spans && i < count_of(&onnx->tensors); i++) {
        Onnx__Tensor *tensor = item_of(&onnx->tensors, i);
        const size_t size = tensor->raw_data.len,
                     gap = (DATA_ALIGNMENT - offset % DATA_ALIGNMENT) % DATA_ALIGNMENT;
        if (size < LARGE_TENSOR)
            continue;
        spans[count++] = (fl_span){zeros, gap};
        spans[count++] = (fl_span){tensor->raw_data.data, size};
        Onnx__Entry *place[] = {new_entry(onnx, "location", location),
                                new_size_entry(onnx, "offset", offset + gap),
                                new_size_entry(onnx, "length", size)};
        tensor->n_external_data = FL_COUNT(place);
        tensor->external_data = (Onnx__Entry **)keep(onnx, (const void *)place, sizeof place);
        tensor->has_is_external = tensor->is_external = true;
        tensor->has_raw_data = false;
        offset += gap + size;
    }
    return onnx->failed ? FL_NO_MEMORY(error) : fl_file_write_spans(data.text, spans, count, 0666, error);
}

/* protobuf-c counts a nested message's length in 32 bits, so its own measure may not be asked of a huge one.
 */
static bool is_too_large(const fl_onnx *onnx, const Onnx__Model *model) {
    size_t bytes = 0;
    for (size_t i = 0; i < count_of(&onnx->tensors); i++) {
        const Onnx__Tensor *tensor = item_of(&onnx->tensors, i);
        bytes += tensor->has_raw_data ? tensor->raw_data.len : 0;
    }
    return bytes > MAX_MESSAGE || onnx__model__get_packed_size(model) > MAX_MESSAGE;
}

fl_status fl_onnx_save(fl_onnx *onnx, const char *path, bool *apart, fl_error *error) {
    if (onnx->failed)
        return FL_NO_MEMORY(error);
    Onnx__Graph graph = ONNX__GRAPH__INIT;
    graph.name = "flurry";
    graph.n_node = count_of(&onnx->nodes);
    graph.node = (Onnx__Node **)onnx->nodes.data;
    graph.n_initializer = count_of(&onnx->tensors);
    graph.initializer = (Onnx__Tensor **)onnx->tensors.data;
    graph.n_input = count_of(&onnx->inputs);
    graph.input = (Onnx__Value **)onnx->inputs.data;
    graph.n_output = count_of(&onnx->outputs);
    graph.output = (Onnx__Value **)onnx->outputs.data;
    Onnx__OperatorSet operators = ONNX__OPERATOR_SET__INIT, *sets[] = {&operators};
    operators.domain = "";
    operators.has_version = true;
    operators.version = OPERATOR_SET;
    Onnx__Model model = ONNX__MODEL__INIT;
    model.has_ir_version = true;
    model.ir_version = IR_VERSION;
    model.producer_name = "Flurry";
    model.producer_version = FL_VERSION;
    model.graph = &graph;
    model.n_opset_import = FL_COUNT(sets);
    model.opset_import = sets;
    model.n_metadata_props = count_of(&onnx->metadata);
    model.metadata_props = (Onnx__Entry **)onnx->metadata.data;

    *apart = *apart || is_too_large(onnx, &model);
    if (*apart)
        FL_TRY(write_apart(onnx, path, error));
    uint8_t *bytes = keep(onnx, NULL, onnx__model__get_packed_size(&model));
    return bytes ? fl_file_write(path, bytes, onnx__model__pack(&model, bytes), error) : FL_NO_MEMORY(error);
}
