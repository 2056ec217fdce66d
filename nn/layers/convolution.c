/* torch.nn.Conv2d with zero padding. */
#include "nn/layers/layer.h"

#include <inttypes.h>

static fl_status declare(fl_node *node, const fl_shape *inputs, fl_layout *layout, fl_error *error) {
    fl_layer *layer = &node->layer;
    if (layer->fit == FL_FIT_CEIL || layer->fit == FL_FIT_GLOBAL)
        return FL_REJECT(error, "only pooling can round up or be global");
    FL_TRY(fl_layer_declare_window(node, inputs[0], error));
    node->shape.channels = layer->outputs;
    layer->groups += layer->groups == 0;
    if (layer->groups < 0 || inputs[0].channels % layer->groups != 0 || layer->outputs % layer->groups != 0)
        return FL_REJECT(error, "the channels of %s and of %s must each make %" PRId64 " equal groups",
                         fl_shape_words(inputs[0]).text, fl_shape_words(node->shape).text, layer->groups);
    const int64_t shape[] = {layer->outputs, inputs[0].channels / layer->groups, node->slide.down.kernel,
                             node->slide.across.kernel};
    return layer->borrows ? FL_OK : fl_layer_add_weight_and_bias(node, 4, shape, layout, error);
}

const fl_layer_type fl_convolution_layer = {.input_count = 1,
                                            .declare = declare,
                                            .measure = fl_layer_slide_window,
                                            .initialise = fl_layer_initialise};
