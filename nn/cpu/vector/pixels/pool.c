/* Max-pooling and average pooling. Forward, threads share lines of the output. Backward they share channels,
 * as windows may overlap. */
#include "nn/cpu/vector/pixels/pixels.h"
#include "nn/cpu/window.h"

/* The part of a window that lies within the input: its first value, and its size in pixels. */
typedef struct {
    int64_t corner, height, width;
    float share; /* of each pixel in an average */
} placement;

static size_t match(const fl_engine *engine, const fl_node *chain, size_t length) {
    (void)engine, (void)length;
    return chain->layer.kind == FL_LAYER_MAX_POOL || chain->layer.kind == FL_LAYER_AVERAGE_POOL;
}

static bool averages(const fl_operation *operation) {
    return operation->nodes->layer.kind == FL_LAYER_AVERAGE_POOL;
}

static fl_status plan(fl_operation *operation, fl_error *error) {
    (void)error;
    if (averages(operation))
        fl_operation_keep_nothing(operation);
    return FL_OK;
}

/* Lines count through all rows. */
static placement place(const fl_operation *operation, int64_t line, int64_t x) {
    const fl_activation *input = operation->input;
    const fl_slide *slide = &operation->nodes->slide;
    const int64_t lines = operation->output->shape.height;
    const fl_range rows = fl_travel_cells(slide->down, line % lines, input->shape.height);
    const fl_range columns = fl_travel_cells(slide->across, x, input->shape.width);
    return (placement){
        line / lines * input->stride + (rows.begin * input->shape.width + columns.begin) * input->pitch,
        rows.end - rows.begin, columns.end - columns.begin,
        averages(operation) ? 1 / (float)fl_slide_divisor(slide, input->shape, line % lines, x) : 0};
}

FL_INLINE fl_vector find_average(const float *values, placement at, int64_t line_step, int64_t pitch) {
    fl_vector sum = fl_splat(0);
    for (int64_t y = 0; y < at.height; y++)
        for (int64_t x = 0; x < at.width; x++)
            sum += fl_load(values + y * line_step + x * pitch);
    return sum * at.share;
}

/* A NaN wins. */
FL_INLINE fl_vector find_largest(const float *values, placement at, int64_t line_step, int64_t pitch) {
    fl_vector largest = fl_load(values);
    fl_integers invalid = {0};
    for (int64_t y = 0; y < at.height; y++) {
        for (int64_t x = 0; x < at.width; x++) {
            const fl_vector value = fl_load(values + y * line_step + x * pitch);
            largest = fl_max(value, largest);
            invalid |= ~(value >= fl_splat(-INFINITY));
        }
    }
    return (fl_vector)((fl_integers)largest | invalid);
}

static void forward_part(void *context, fl_part part) {
    const fl_operation *operation = context;
    const fl_activation input = *operation->input, output = *operation->output;
    const fl_range lines = fl_part_range(part, output.rows * output.shape.height, 1);
    const int64_t line_step = input.shape.width * input.pitch;
    float *to = output.values + lines.begin * output.shape.width * output.pitch;
    for (int64_t line = lines.begin; line < lines.end; line++) {
        for (int64_t x = 0; x < output.shape.width; x++) {
            const placement at = place(operation, line, x);
            for (int64_t i = 0; i < output.pitch; i += FL_LANES, to += FL_LANES)
                fl_store(to, at.share > 0
                                 ? find_average(input.values + at.corner + i, at, line_step, input.pitch)
                                 : find_largest(input.values + at.corner + i, at, line_step, input.pitch));
        }
    }
}

static int64_t count_taps(const fl_operation *operation) {
    return operation->nodes->slide.down.kernel * operation->nodes->slide.across.kernel;
}

static void forward(fl_operation *operation) {
    const fl_activation *output = operation->output;
    fl_run_sweep(operation, output->rows * output->shape.height,
                 output->shape.width * output->pitch * count_taps(operation), forward_part, operation);
}

/* The first value that is not below the largest takes the gradient. */
FL_INLINE void pass_back(const fl_activation *input, placement at, int64_t channel, fl_vector largest,
                         fl_vector gradient) {
    fl_integers left = (fl_integers)gradient;
    for (int64_t y = 0; y < at.height; y++) {
        for (int64_t x = 0; x < at.width; x++) {
            const int64_t index = at.corner + (y * input->shape.width + x) * input->pitch + channel;
            const fl_integers loses = fl_load(input->values + index) < largest;
            fl_store(input->gradient + index, fl_load(input->gradient + index) + (fl_vector)(left & ~loses));
            left &= loses;
        }
    }
}

FL_INLINE void spread(const fl_activation *input, placement at, int64_t channel, fl_vector gradient) {
    for (int64_t y = 0; y < at.height; y++) {
        for (int64_t x = 0; x < at.width; x++) {
            float *to = input->gradient + at.corner + (y * input->shape.width + x) * input->pitch + channel;
            fl_store(to, fl_load(to) + gradient);
        }
    }
}

static void backward_part(void *context, fl_part part) {
    const fl_operation *operation = context;
    const fl_activation input = *operation->input, output = *operation->output;
    const fl_range channels = fl_part_range(part, output.pitch, FL_LINE);
    for (int64_t line = 0, out = 0; line < output.rows * output.shape.height; line++) {
        for (int64_t x = 0; x < output.shape.width; x++, out += output.pitch) {
            const placement at = place(operation, line, x);
            for (int64_t i = channels.begin; i < channels.end; i += FL_LANES) {
                const fl_vector gradient = fl_load(output.gradient + out + i);
                if (at.share > 0)
                    spread(&input, at, i, gradient * at.share);
                else
                    pass_back(&input, at, i, fl_load(output.values + out + i), gradient);
            }
        }
    }
}

static void backward(fl_operation *operation) {
    const fl_activation *output = operation->output;
    const int64_t pixels = output->rows * fl_activation_pixels(output);
    fl_activation_begin_gradient(operation->input);
    fl_run_sweep(operation, output->pitch / FL_LINE, FL_LINE * pixels * count_taps(operation), backward_part,
                 operation);
}

const fl_operation_type fl_pixel_pool = {match, plan, forward, backward, NULL};
