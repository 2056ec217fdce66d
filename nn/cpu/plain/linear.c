#include "nn/cpu/plain/plain.h"

static size_t match(const fl_engine *engine, const fl_node *chain, size_t length) {
    (void)engine, (void)length;
    return chain->layer.kind == FL_LAYER_LINEAR;
}

static void forward(fl_operation *operation) {
    const fl_activation *input = operation->input, *output = operation->output;
    const float *weights = operation->weight->planes[FL_WEIGHTS]; /* outputs x inputs */
    for (int64_t sample = 0; sample < operation->output->rows; sample++) {
        for (int64_t row = 0; row < output->size; row++) {
            double sum = operation->bias ? operation->bias->planes[FL_WEIGHTS][row] : 0;
            for (int64_t i = 0; i < input->size; i++)
                sum += (double)weights[row * input->size + i] * input->values[sample * input->stride + i];
            output->values[sample * output->stride + row] = (float)sum;
        }
    }
}

static void backward(fl_operation *operation) {
    const fl_activation *input = operation->input, *output = operation->output;
    const fl_parameter *weight = operation->weight;
    fl_plain_begin_gradients(operation);
    for (int64_t sample = 0; sample < operation->output->rows; sample++) {
        for (int64_t row = 0; row < output->size; row++) {
            const float gradient = output->gradient[sample * output->stride + row];
            const int64_t in = sample * input->stride, at = row * input->size;
            if (operation->bias)
                operation->bias->gradient[row] += gradient;
            for (int64_t i = 0; i < input->size; i++)
                weight->gradient[at + i] += gradient * input->values[in + i];
            for (int64_t i = 0; input->gradient && i < input->size; i++)
                input->gradient[in + i] += gradient * weight->planes[FL_WEIGHTS][at + i];
        }
    }
}

const fl_operation_type fl_plain_linear = {match, fl_operation_plan_plain, forward, backward, NULL};
