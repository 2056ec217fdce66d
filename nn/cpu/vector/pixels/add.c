/* Add and upsample-add, with the ReLU that may follow. Threads share lines of pixels. */
#include "nn/cpu/vector/pixels/pixels.h"

typedef struct {
    const fl_operation *operation;
    fl_sink sink; /* the first input's */
} job;

static size_t match(const fl_engine *engine, const fl_node *chain, size_t length) {
    (void)engine;
    if (chain->layer.kind != FL_LAYER_ADD && chain->layer.kind != FL_LAYER_UPSAMPLE_ADD)
        return 0;
    return length > 1 && chain[1].layer.kind == FL_LAYER_RELU ? 2 : 1;
}

static fl_status plan(fl_operation *operation, fl_error *error) {
    (void)error;
    fl_operation_keep_nothing(operation);
    operation->keeps_output = fl_ends_in_relu(operation);
    return FL_OK;
}

/* A part takes some lines of the second input, and these lines of the output, which read them. */
static fl_range share_lines(const fl_operation *operation, fl_part part) {
    const int64_t small = operation->inputs[1]->shape.height, large = operation->output->shape.height;
    const fl_range lines = fl_part_range(part, operation->output->rows * small, 1);
    return (fl_range){(lines.begin * large + small - 1) / small, (lines.end * large + small - 1) / small};
}

/* Where the second input has what goes into this pixel of the output. Lines count through all rows. */
static int64_t find_source(const fl_activation *input, fl_shape output, int64_t line, int64_t x) {
    const fl_shape shape = input->shape;
    return (line * shape.height / output.height * shape.width + x * shape.width / output.width) *
           input->pitch;
}

static void forward_part(void *context, fl_part part) {
    const fl_operation *operation = context;
    const fl_activation output = *operation->output, other = *operation->inputs[1];
    const float *one = operation->input->values;
    const bool relu = fl_ends_in_relu(operation);
    const fl_range lines = share_lines(operation, part);
    for (int64_t line = lines.begin; line < lines.end; line++) {
        for (int64_t x = 0; x < output.shape.width; x++) {
            const int64_t at = (line * output.shape.width + x) * output.pitch;
            const float *source = other.values + find_source(&other, output.shape, line, x);
            for (int64_t i = 0; i < output.pitch; i += FL_LANES) {
                const fl_vector sum = fl_load(one + at + i) + fl_load(source + i);
                fl_store(output.values + at + i, relu ? fl_relu(sum) : sum);
            }
        }
    }
}

static void run(const fl_operation *operation, fl_task task, void *context) {
    const fl_activation *output = operation->output;
    fl_run_sweep(operation, output->rows * output->shape.height, output->shape.width * output->pitch, task,
                 context);
}

static void forward(fl_operation *operation) {
    run(operation, forward_part, operation);
}

static void backward_part(void *context, fl_part part) {
    const job self = *(const job *)context;
    const fl_activation output = *self.operation->output, other = *self.operation->inputs[1];
    const fl_sink other_sink = {other.gradient, true};
    const bool relu = fl_ends_in_relu(self.operation);
    const fl_range lines = share_lines(self.operation, part);
    for (int64_t line = lines.begin; line < lines.end; line++) {
        for (int64_t x = 0; x < output.shape.width; x++) {
            const int64_t at = (line * output.shape.width + x) * output.pitch;
            const int64_t source = find_source(&other, output.shape, line, x);
            for (int64_t i = 0; i < output.pitch; i += FL_LANES) {
                fl_vector gradient = fl_load(output.gradient + at + i);
                if (relu)
                    gradient = fl_gate(fl_load(output.values + at + i), gradient);
                fl_sink_put(self.sink, at + i, gradient);
                fl_sink_put(other_sink, source + i, gradient);
            }
        }
    }
}

static void backward(fl_operation *operation) {
    fl_activation_begin_gradient(operation->inputs[1]);
    run(operation, backward_part, &(job){operation, fl_sink_open(operation->input)});
}

const fl_operation_type fl_pixel_add = {match, plan, forward, backward, NULL};
