/* The four input layers. */
#include "tools/dlmdl/translate.h"

static fl_dlmdl_input *start(fl_dlmdl_node *node, fl_dlmdl_input input) {
    fl_dlmdl *file = node->attributes.reading->file;
    file->input = input;
    file->input.name = node->name;
    fl_field_flag(&node->attributes, "shuffle", false); /* every pass is shuffled */
    return &file->input;
}

static fl_flow add_images(fl_dlmdl_node *node, const fl_dlmdl_input *data) {
    const int64_t *size = data->shape.size;
    return fl_flow_join(node, NULL, "input", NULL, 0, data->shape,
                        json_pack("{s:s, s:[III], s:f}", "kind", "images", "shape", (json_int_t)size[0],
                                  (json_int_t)size[1], (json_int_t)size[2], "divide_by", data->divide_by));
}

FL_TRANSLATOR(mnist) {
    (void)input;
    fl_dlmdl_input *data = start(
        node, (fl_dlmdl_input){
                  .source = FL_DLMDL_MNIST, .shape = {3, {1, 28, 28}}, .classes = 10, .divide_by = 255});
    data->steps = fl_field_integer(&node->attributes, "num_steps", 0, 1, FL_DLMDL_MAX_SIZE);
    data->hidden_size = fl_field_integer(&node->attributes, "hidden_size", 0, 1, FL_DLMDL_MAX_SIZE);
    if (data->steps != 0 && data->steps != 28)
        fl_fields_reject(&node->attributes, "num_steps must be 28, since the steps are an image's rows");
    return add_images(node, data);
}

FL_TRANSLATOR(cifar10) {
    (void)input;
    fl_dlmdl_input data = {
        .source = FL_DLMDL_CIFAR10, .shape = {3, {3, 32, 32}}, .classes = 10, .divide_by = 1};
    return add_images(node, start(node, data));
}

FL_TRANSLATOR(jpeg) {
    (void)input;
    int64_t size[3] = {0};
    if (fl_field_integers(&node->attributes, "image_size", size, 3, 1, 4096) != 3 ||
        (size[2] != 1 && size[2] != 3))
        fl_fields_reject(&node->attributes,
                         "image_size must be [height, width, channels], with 1 or 3 channels");
    fl_dlmdl_input data = {
        .source = FL_DLMDL_JPEG, .shape = {3, {size[2], size[0], size[1]}}, .divide_by = 255};
    data.classes = fl_field_integer(&node->attributes, "num_class", FL_NO_DEFAULT, 2, 65536);
    return add_images(node, start(node, data));
}

/* TensorFlow starts a variable as `xavier` does with both fans. */
FL_TRANSLATOR(ptb) {
    fl_dlmdl_input *data = start(node, (fl_dlmdl_input){.source = FL_DLMDL_PTB, .classes = FL_DLMDL_WORDS});
    data->steps = fl_field_integer(&node->attributes, "num_steps", FL_NO_DEFAULT, 1, 255);
    data->hidden_size =
        fl_field_integer(&node->attributes, "hidden_size", FL_NO_DEFAULT, 1, FL_DLMDL_MAX_SIZE);
    data->shape = (fl_dlmdl_shape){1, {data->steps}};
    input = fl_flow_join(node, "words", "input", NULL, 0, data->shape, json_pack("{s:s}", "kind", "text"));
    return fl_flow_then(node, NULL, "embedding", input, (fl_dlmdl_shape){2, {data->steps, data->hidden_size}},
                        json_pack("{s:I, s:i, s:{s:s, s:s}}", "outputs", (json_int_t)data->hidden_size,
                                  "items", FL_DLMDL_WORDS, "init", "type", "xavier", "mode", "avg"));
}
