/* The layers that join, cut and reduce. Axes count as Caffe's do, from the batch: N, C, H, W. What only
 * IDLE's TensorFlow target has (`slice`, and a list of axes) counts as it does there: N, H, W, C. */
#include "tools/dlmdl/translate.h"

#include <inttypes.h>
#include <string.h>

static bool is_failed(const fl_dlmdl_node *node) {
    return node->attributes.reading->status != FL_OK;
}

/* Gives an axis from 1 to the shape's rank. */
static int check_axis(fl_dlmdl_node *node, fl_dlmdl_shape shape, int64_t given) {
    int64_t axis = given < 0 ? given + shape.rank + 1 : given;
    if (axis >= 1 && axis <= shape.rank)
        return (int)axis;
    fl_fields_reject(&node->attributes,
                     "axis must be from 1 to %d, since 0 is the batch and a sample is %s; not %" PRId64,
                     shape.rank, fl_dlmdl_shape_text(shape).text, given);
    return 1;
}

static int read_axis(fl_dlmdl_node *node, fl_dlmdl_shape shape) {
    return check_axis(node, shape, fl_field_integer(&node->attributes, "axis", FL_NO_DEFAULT, -4, 3));
}

/* A description holds a sequence as 1 x steps x features, but takes text a step at a time. */
static int described_axis(fl_dlmdl_node *node, fl_dlmdl_shape shape, int axis) {
    if (node->attributes.reading->file->input.source != FL_DLMDL_PTB)
        return axis + (shape.rank == 2);
    if (axis != 2)
        fl_fields_reject(&node->attributes, "in a model of text, only axis 2, the features, can change");
    return 1;
}

static int from_channels_last(fl_dlmdl_shape shape, int axis) {
    return shape.rank == 3 ? axis % 3 + 1 : axis;
}

/* The inputs must be alike, except along `axis`, where the result has their sum. */
static fl_dlmdl_shape gather(fl_dlmdl_node *node, fl_flow *inputs, int axis) {
    fl_dlmdl_shape sum = {0};
    for (size_t i = 0; i < node->link_count; i++) {
        inputs[i] = fl_flow_of(node, i);
        bool alike = inputs[i].shape.rank == inputs[0].shape.rank;
        for (int d = 0; d < inputs[i].shape.rank; d++)
            alike &= d + 1 == axis || inputs[i].shape.size[d] == inputs[0].shape.size[d];
        if (!alike)
            fl_fields_reject(&node->attributes, "%s gives %s, but %s gives %s%s", node->links[0].from->name,
                             fl_dlmdl_shape_text(inputs[0].shape).text, node->links[i].from->name,
                             fl_dlmdl_shape_text(inputs[i].shape).text,
                             axis > 1 && sum.rank == 3 ? "; the channels are axis 1" : "");
        if (i == 0)
            sum = inputs[0].shape;
        else if (axis > 0)
            sum.size[axis - 1] += inputs[i].shape.size[axis - 1];
    }
    return sum;
}

FL_TRANSLATOR(concat) {
    fl_flow inputs[FL_DLMDL_MAX_PARTS];
    int axis = read_axis(node, input.shape);
    fl_dlmdl_shape shape = gather(node, inputs, axis);
    return fl_flow_join(node, NULL, "concat", inputs, node->link_count, shape,
                        json_pack("{s:i}", "axis", described_axis(node, shape, axis)));
}

static fl_flow scale(fl_dlmdl_node *node, fl_flow input) {
    double factor = fl_field_number(&node->attributes, "scale", 1, -1e6, 1e6);
    return factor == 1 ? input
                       : fl_flow_then(node, "scale", "scale", input, input.shape,
                                      json_pack("{s:f}", "factor", factor));
}

FL_TRANSLATOR(eltwise) {
    fl_flow inputs[FL_DLMDL_MAX_PARTS];
    int operation =
        fl_field_choice(&node->attributes, "operation", -1, FL_CHOICES("SUM", "MAX", "MUL", "PROD"));
    const char *type = FL_CHOICES("add", "maximum", "multiply", "multiply")[operation];
    fl_dlmdl_shape shape = gather(node, inputs, 0);
    input = fl_flow_join(node, NULL, type, inputs, node->link_count, shape, json_object());
    return operation == 0 ? scale(node, input) : input;
}

static fl_flow reshape(fl_dlmdl_node *node, const char *suffix, fl_flow input, fl_dlmdl_shape shape) {
    described_axis(node, input.shape, 1);
    json_t *sizes = json_array();
    for (int i = 0; i < shape.rank; i++)
        fl_reading_check(node->attributes.reading,
                         json_array_append_new(sizes, json_integer(shape.size[i])) == 0);
    return fl_flow_then(node, suffix, "reshape", input, shape, json_pack("{s:o}", "shape", sizes));
}

/* The first size is the batch's, whatever it says. As in Caffe, 0 keeps a size and -1 takes what is left. */
FL_TRANSLATOR(reshape) {
    int64_t given[4] = {0};
    int count = fl_field_integers(&node->attributes, "shape", given, 4, -1, INT32_MAX);
    if (count < 2)
        fl_fields_reject(&node->attributes,
                         "shape must list 2 to 4 sizes, the first for the batch, such as [-1, 784]");
    if (is_failed(node))
        return input;
    fl_dlmdl_shape shape = {.rank = count - 1};
    int open = -1;
    for (int i = 0; i < shape.rank; i++) {
        shape.size[i] = given[i + 1] == 0 && i < input.shape.rank ? input.shape.size[i] : given[i + 1];
        if (shape.size[i] == -1 && open < 0)
            shape.size[open = i] = 1;
        shape.size[i] = FL_MAX(shape.size[i], 0);
    }
    int64_t values = fl_dlmdl_count(input.shape);
    int64_t known = fl_dlmdl_count(shape);
    if (open >= 0 && known > 0)
        shape.size[open] = FL_MAX(values / known, 1);
    if (fl_dlmdl_count(shape) != values)
        fl_fields_reject(&node->attributes, "a sample is %s, which cannot become %s",
                         fl_dlmdl_shape_text(input.shape).text, fl_dlmdl_shape_text(shape).text);
    return reshape(node, NULL, input, shape);
}

/* Bit d is set for each axis d to reduce. On an image, one axis stands for those after it too. */
static unsigned read_reduced_axes(fl_dlmdl_node *node, fl_dlmdl_shape shape) {
    if (!json_is_array(fl_field(&node->attributes, "axis"))) {
        int axis = read_axis(node, shape);
        return shape.rank == 3 ? 16U - (1U << axis) : 1U << axis;
    }
    int64_t axes[3];
    unsigned reduced = 0;
    for (int i = fl_field_integers(&node->attributes, "axis", axes, 3, -4, 3); i-- > 0;)
        reduced |= 1U << from_channels_last(shape, check_axis(node, shape, axes[i]));
    return reduced;
}

FL_TRANSLATOR(reduction) {
    int operation =
        fl_field_choice(&node->attributes, "operation", -1, FL_CHOICES("SUM", "MEAN", "ASUM", "SUMSQ"));
    unsigned reduced = read_reduced_axes(node, input.shape);
    bool keep = fl_field_flag(&node->attributes, "keep_dim", false);
    fl_dlmdl_shape kept = input.shape;
    fl_dlmdl_shape left = {.size = {1}};
    json_t *axes = json_array();
    for (int axis = 1; axis <= kept.rank; axis++) {
        if (reduced & 1U << axis) {
            kept.size[axis - 1] = 1;
            fl_reading_check(node->attributes.reading,
                             json_array_append_new(axes, json_integer(described_axis(node, kept, axis))) ==
                                 0);
        } else {
            left.size[left.rank++] = kept.size[axis - 1];
        }
    }
    left.rank = FL_MAX(left.rank, 1);
    input =
        fl_flow_then(node, NULL, "reduce", input, kept,
                     json_pack("{s:s, s:o}", "operation",
                               FL_CHOICES("sum", "mean", "abs_sum", "square_sum")[operation], "axis", axes));
    return scale(node, keep || kept.rank == 1 ? input : reshape(node, "shape", input, left));
}

static fl_flow cut(fl_dlmdl_node *node, const char *suffix, fl_flow input, int axis, int64_t start,
                   int64_t size) {
    fl_dlmdl_shape shape = input.shape;
    shape.size[axis - 1] = size;
    return fl_flow_then(node, suffix, "slice", input, shape,
                        json_pack("{s:i, s:I, s:I}", "axis", described_axis(node, shape, axis), "start",
                                  (json_int_t)start, "end", (json_int_t)start + size));
}

/* Only the parts that some layer reads become entries. */
FL_TRANSLATOR(split) {
    int axis = read_axis(node, input.shape);
    int64_t whole = input.shape.size[axis - 1];
    int64_t sizes[FL_DLMDL_MAX_PARTS];
    int listed = fl_field_integers(&node->attributes, "size_split", sizes, FL_DLMDL_MAX_PARTS, 1, INT32_MAX);
    int count = (int)fl_field_integer(&node->attributes, "num_split", listed ? listed : FL_NO_DEFAULT, 1,
                                      FL_DLMDL_MAX_PARTS);
    if (listed && listed != count)
        fl_fields_reject(&node->attributes, "num_split is %d, but size_split lists %d sizes", count, listed);
    int64_t start = 0;
    for (int i = 0; i < count && !is_failed(node); i++) {
        char suffix[16];
        fl_format(suffix, sizeof suffix, "%d", i);
        int64_t size = listed ? sizes[i] : whole / count;
        node->outputs[i] = node->read_outputs >> i & 1 ? cut(node, suffix, input, axis, start, size) : input;
        start += size;
    }
    if (start != whole)
        fl_fields_reject(&node->attributes, "its parts add up to %" PRId64 ", but axis %d of %s has %" PRId64,
                         start, axis, fl_dlmdl_shape_text(input.shape).text, whole);
    node->output_count = count;
    return node->outputs[0];
}

/* The batch is taken whole. A size of -1 reaches the end. */
FL_TRANSLATOR(slice) {
    int64_t begin[4] = {0};
    int64_t size[4] = {0};
    int count = input.shape.rank + 1;
    if (fl_field_integers(&node->attributes, "begin", begin, 4, 0, INT32_MAX) != count ||
        fl_field_integers(&node->attributes, "size", size, 4, -1, INT32_MAX) != count || begin[0] != 0)
        fl_fields_reject(
            &node->attributes,
            "begin and size must each list %d numbers, and begin must start with 0, for the batch", count);
    for (int i = 1; i < count && !is_failed(node); i++) {
        int axis = from_channels_last(input.shape, i);
        int64_t whole = input.shape.size[axis - 1];
        int64_t wanted = size[i] < 0 ? whole - begin[i] : size[i];
        if (wanted < 1 || begin[i] + wanted > whole)
            fl_fields_reject(&node->attributes,
                             "begin %" PRId64 " and size %" PRId64 " do not fit axis %d, which has %" PRId64,
                             begin[i], size[i], i, whole);
        else if (wanted < whole)
            input = cut(node, NULL, input, axis, begin[i], wanted);
    }
    return input;
}
