#include "nn/cpu/plain/plain.h"
#include "nn/cpu/window.h"

/* Where one output value's window lies. */
typedef struct {
    int64_t input,
        weight;       /* indices of its corner in the first channel, perhaps in the padding, and filter */
    int64_t channels; /* of the filter's group */
    fl_range rows, columns; /* the taps that fall within the image */
} placement;

static size_t match(const fl_engine *engine, const fl_node *chain, size_t length) {
    (void)engine, (void)length;
    return chain->layer.kind == FL_LAYER_CONVOLUTION;
}

static placement place(const fl_operation *operation, int64_t sample, int64_t filter, int64_t pixel) {
    const fl_slide slide = operation->nodes->slide;
    const fl_shape shape = operation->input->shape, output = operation->output->shape;
    const int64_t top = fl_travel_start(slide.down, pixel / output.width);
    const int64_t left = fl_travel_start(slide.across, pixel % output.width);
    const int64_t groups = operation->nodes->layer.groups, channels = shape.channels / groups;
    const int64_t first = filter / (output.channels / groups) * channels;
    return (placement){
        .input = sample * operation->input->stride + (first * shape.height + top) * shape.width + left,
        .weight = filter * channels * slide.down.kernel * slide.across.kernel,
        .channels = channels,
        .rows = {FL_MAX(0, -top), FL_MIN(slide.down.kernel, shape.height - top)},
        .columns = {FL_MAX(0, -left), FL_MIN(slide.across.kernel, shape.width - left)},
    };
}

static double convolve(const fl_operation *operation, placement at) {
    const fl_shape shape = operation->input->shape;
    const int64_t tall = operation->nodes->slide.down.kernel, wide = operation->nodes->slide.across.kernel;
    const float *weights = operation->weight->planes[FL_WEIGHTS] + at.weight;
    double sum = 0;
    for (int64_t channel = 0; channel < at.channels; channel++)
        for (int64_t y = at.rows.begin; y < at.rows.end; y++)
            for (int64_t x = at.columns.begin; x < at.columns.end; x++)
                sum += (double)weights[(channel * tall + y) * wide + x] *
                       operation->input->values[at.input + (channel * shape.height + y) * shape.width + x];
    return sum;
}

static void spread(const fl_operation *operation, placement at, float gradient) {
    const fl_activation *input = operation->input;
    const int64_t tall = operation->nodes->slide.down.kernel, wide = operation->nodes->slide.across.kernel;
    for (int64_t channel = 0; channel < at.channels; channel++) {
        for (int64_t y = at.rows.begin; y < at.rows.end; y++) {
            const int64_t in = at.input + (channel * input->shape.height + y) * input->shape.width;
            const int64_t tap = at.weight + (channel * tall + y) * wide;
            for (int64_t x = at.columns.begin; x < at.columns.end; x++) {
                operation->weight->gradient[tap + x] += gradient * input->values[in + x];
                if (input->gradient)
                    input->gradient[in + x] += gradient * operation->weight->planes[FL_WEIGHTS][tap + x];
            }
        }
    }
}

static void forward(fl_operation *operation) {
    const fl_activation *output = operation->output;
    const int64_t pixels = output->shape.height * output->shape.width;
    for (int64_t sample = 0; sample < operation->output->rows; sample++) {
        for (int64_t i = 0; i < output->size; i++) {
            const double sum = convolve(operation, place(operation, sample, i / pixels, i % pixels));
            const float bias = operation->bias ? operation->bias->planes[FL_WEIGHTS][i / pixels] : 0;
            output->values[sample * output->stride + i] = (float)(sum + bias);
        }
    }
}

static void backward(fl_operation *operation) {
    const fl_activation *output = operation->output;
    const int64_t pixels = output->shape.height * output->shape.width;
    fl_plain_begin_gradients(operation);
    for (int64_t sample = 0; sample < operation->output->rows; sample++) {
        for (int64_t i = 0; i < output->size; i++) {
            const float gradient = output->gradient[sample * output->stride + i];
            if (gradient == 0)
                continue;
            if (operation->bias)
                operation->bias->gradient[i / pixels] += gradient;
            spread(operation, place(operation, sample, i / pixels, i % pixels), gradient);
        }
    }
}

const fl_operation_type fl_plain_convolution = {match, fl_operation_plan_plain, forward, backward, NULL};
