/* Batch norm or group norm, with the add and the ReLU that may follow. Each direction sweeps the pixels
 * twice: for two sums of each channel, and then to apply what those give.
 *
 * A "run" is the pixels whose channels are summed together: one row for group norm, and all for batch norm.
 * Runs are cut into pieces, which threads share. */
#include "nn/cpu/normalisation.h"
#include "nn/cpu/vector/pixels/pixels.h"

/* So many pixels are summed in float, and those sums in double. */
enum { BLOCK_PIXELS = 32 };

typedef struct {
    const fl_operation *operation;
    int64_t runs, run_pixels, cuts; /* of this pass; the last is the pieces in a run */
    int parts;
    int64_t pitch;
    bool relu;
    const float *input, *added, *biases, *output_gradient; /* the second is NULL without an add */
    float *output;
    fl_sink to_input, to_added;
    double *firsts, *seconds; /* pieces x pitch: the two sums */

    /* Each is runs x pitch. With d = x - mean, the output is gain * d + bias, and the input's gradient is
     * gain * the output's + slope * d + offset. */
    float *means, *gains, *slopes, *offsets;
    fl_norm_figures *figures; /* by set */
} norm;

typedef struct {
    int64_t begin, end; /* in the activations */
    int64_t run, sums;  /* in what is by run, and by piece */
} piece;

static size_t match(const fl_engine *engine, const fl_node *chain, size_t length) {
    (void)engine;
    return fl_is_norm(chain) ? fl_match_tail(chain, length, 1) : 0;
}

static void divide_work(norm *self) {
    const fl_activation *input = self->operation->input;
    const int64_t pixels = input->rows * fl_activation_pixels(input);
    self->runs = self->operation->nodes->layer.kind == FL_LAYER_GROUP_NORM ? input->rows : 1;
    self->run_pixels = pixels / self->runs;
    self->parts = fl_team_parts(self->operation->engine->team, pixels, input->pitch * FL_MOVE_COST);
    self->cuts = (self->parts + self->runs - 1) / self->runs;
}

static fl_status plan(fl_operation *operation, fl_error *error) {
    fl_memory *memory = &operation->engine->memory;
    norm *self = operation->state = fl_memory_reserve(memory, 1, sizeof *self);
    if (!self)
        return FL_OK;
    self->operation = operation;
    divide_work(self);
    self->relu = fl_ends_in_relu(operation);
    const int64_t pitch = self->pitch = operation->input->pitch;
    self->firsts = fl_memory_reserve(memory, (self->runs + self->parts) * pitch, sizeof(double));
    self->seconds = fl_memory_reserve(memory, (self->runs + self->parts) * pitch, sizeof(double));
    self->means = fl_memory_floats(memory, self->runs * pitch);
    self->gains = fl_memory_floats(memory, self->runs * pitch);
    self->slopes = fl_memory_floats(memory, self->runs * pitch);
    self->offsets = fl_memory_floats(memory, self->runs * pitch);
    self->figures = fl_memory_reserve(memory, fl_norm_count_sets(operation), sizeof *self->figures);
    fl_operation_keep_nothing(operation);
    operation->keeps_inputs[0] = true;
    operation->keeps_output = self->relu && fl_residual_of(operation);
    return fl_operation_plan_plain(operation, error);
}

typedef struct {
    const norm *self;
    void (*visit)(const norm *self, piece at);
} sweep;

static void sweep_part(void *context, fl_part part) {
    const sweep *job = context;
    const norm *self = job->self;
    const int64_t pitch = self->pitch;
    const fl_range pieces = fl_part_range(part, self->runs * self->cuts, 1);
    for (int64_t i = pieces.begin; i < pieces.end; i++) {
        const fl_range pixels =
            fl_part_range((fl_part){(int)(i % self->cuts), (int)self->cuts}, self->run_pixels, 1);
        const int64_t run = i / self->cuts, start = run * self->run_pixels;
        job->visit(self, (piece){(start + pixels.begin) * pitch, (start + pixels.end) * pitch, run * pitch,
                                 i * pitch});
    }
}

static void sweep_pieces(const norm *self, void (*visit)(const norm *, piece)) {
    fl_team_run(self->operation->engine->team, self->parts, sweep_part, &(sweep){self, visit});
}

FL_INLINE fl_vector scale_and_shift(const norm *self, piece at, int64_t channel, fl_vector deviation) {
    return fl_fma(deviation, fl_load(self->gains + at.run + channel), fl_load(self->biases + channel));
}

/* The output's gradient before the ReLU. Unless a residual was added, working out again what the ReLU saw is
 * quicker than fetching it. */
FL_INLINE fl_vector gradient_at(const norm *self, piece at, int64_t channel, int64_t i, fl_vector deviation) {
    const fl_vector gradient = fl_load(self->output_gradient + i);
    if (!self->relu)
        return gradient;
    return fl_gate(self->added ? fl_load(self->output + i) : scale_and_shift(self, at, channel, deviation),
                   gradient);
}

/* Sums w and w * d, where w is d itself, or else the output's gradient. */
FL_INLINE void add_up(const norm self, piece at, const bool of_gradient) {
    double *firsts = self.firsts + at.sums, *seconds = self.seconds + at.sums;
    memset(firsts, 0, (size_t)self.pitch * sizeof *firsts);
    memset(seconds, 0, (size_t)self.pitch * sizeof *seconds);
    for (int64_t block = at.begin; block < at.end; block += BLOCK_PIXELS * self.pitch) {
        const int64_t end = FL_MIN(block + BLOCK_PIXELS * self.pitch, at.end);
        for (int64_t channel = 0; channel < self.pitch; channel += FL_LANES) {
            const fl_vector mean = fl_load(self.means + at.run + channel);
            fl_vector first = fl_splat(0), second = fl_splat(0);
            for (int64_t i = block + channel; i < end; i += self.pitch) {
                const fl_vector deviation = fl_load(self.input + i) - mean;
                const fl_vector weight =
                    of_gradient ? gradient_at(&self, at, channel, i, deviation) : deviation;
                first += weight;
                second = fl_fma(weight, deviation, second);
            }
            fl_add_to_doubles(firsts + channel, first);
            fl_add_to_doubles(seconds + channel, second);
        }
    }
}

static void add_up_values(const norm *self, piece at) {
    add_up(*self, at, false);
}

static void add_up_gradients(const norm *self, piece at) {
    add_up(*self, at, true);
}

static double sum_pieces(const norm *self, const double *sums, int64_t run, int64_t channel) {
    double sum = 0;
    for (int64_t i = run * self->cuts; i < (run + 1) * self->cuts; i++)
        sum += sums[i * self->pitch + channel];
    return sum;
}

/* Until the means are known, each channel's first value stands in, so that squares keep their digits. */
static void find_sums(const norm *self) {
    const fl_activation *input = self->operation->input;
    for (int64_t run = 0; run < self->runs; run++)
        memcpy(self->means + run * input->pitch, input->values + run * input->stride,
               fl_float_bytes(input->pitch));
    sweep_pieces(self, add_up_values);
}

static fl_norm_figures measure(const norm *self, fl_norm_set set) {
    const int64_t run = set.rows.begin;
    const float *origins = self->means + run * self->pitch;
    const double pixels = (double)self->run_pixels;
    double mean = 0, squares = 0;
    for (int64_t i = set.channels.begin; i < set.channels.end; i++)
        mean += sum_pieces(self, self->firsts, run, i) + pixels * origins[i];
    mean /= (double)set.size;
    for (int64_t i = set.channels.begin; i < set.channels.end; i++) {
        const double gap = origins[i] - mean;
        squares += sum_pieces(self, self->seconds, run, i) +
                   gap * (2 * sum_pieces(self, self->firsts, run, i) + pixels * gap);
    }
    return fl_norm_adopt(self->operation, set, mean, squares < 0 ? 0 : squares / (double)set.size);
}

static void normalise(const norm *shared, piece at) {
    const norm self = *shared;
    for (int64_t i = at.begin; i < at.end;) {
        for (int64_t channel = 0; channel < self.pitch; channel += FL_LANES, i += FL_LANES) {
            const fl_vector deviation = fl_load(self.input + i) - fl_load(self.means + at.run + channel);
            fl_vector value = scale_and_shift(&self, at, channel, deviation);
            if (self.added)
                value += fl_load(self.added + i);
            fl_store(self.output + i, self.relu ? fl_relu(value) : value);
        }
    }
}

static void find_buffers(norm *self) {
    const fl_operation *operation = self->operation;
    const fl_activation *residual = fl_residual_of(operation);
    self->input = operation->input->values;
    self->added = residual ? residual->values : NULL;
    self->biases = operation->bias->planes[FL_WEIGHTS];
    self->output = operation->output->values;
    self->output_gradient = operation->output->gradient;
}

static void forward(fl_operation *operation) {
    norm *self = operation->state;
    const bool measures = fl_norm_measures(operation);
    divide_work(self);
    find_buffers(self);
    if (measures)
        find_sums(self);
    for (int64_t s = 0; s < fl_norm_count_sets(operation); s++) {
        const fl_norm_set set = fl_norm_set_at(operation, s);
        const int64_t run = set.rows.begin * self->pitch;
        self->figures[s] =
            measures ? measure(self, set) : fl_norm_running_figures(operation->engine, operation->nodes, s);
        for (int64_t i = set.channels.begin; i < set.channels.end; i++) {
            self->means[run + i] = (float)self->figures[s].mean;
            self->gains[run + i] = (float)(self->figures[s].scale * operation->weight->planes[FL_WEIGHTS][i]);
        }
    }
    sweep_pieces(self, normalise);
}

/* Adds the set's share to the gradients of the weight and bias, and finds its slopes and offsets. */
static void differentiate(const norm *self, fl_norm_set set, double scale) {
    const fl_operation *operation = self->operation;
    const float *weights = operation->weight->planes[FL_WEIGHTS];
    double by_mean = 0, by_variance = 0;
    for (int64_t i = set.channels.begin; i < set.channels.end; i++) {
        const double first = sum_pieces(self, self->firsts, set.rows.begin, i);
        const double second = sum_pieces(self, self->seconds, set.rows.begin, i) * scale;
        operation->bias->gradient[i] += (float)first;
        operation->weight->gradient[i] += (float)second;
        by_mean += first * weights[i];
        by_variance += second * weights[i];
    }
    const int64_t run = set.rows.begin * self->pitch;
    for (int64_t i = set.channels.begin; fl_norm_measures(operation) && i < set.channels.end; i++) {
        self->slopes[run + i] = (float)(-scale * scale * by_variance / (double)set.size);
        self->offsets[run + i] = (float)(-scale * by_mean / (double)set.size);
    }
}

static void pass_back(const norm *shared, piece at) {
    const norm self = *shared;
    const float *means = self.means + at.run, *gains = self.gains + at.run;
    const float *slopes = self.slopes + at.run, *offsets = self.offsets + at.run;
    for (int64_t i = at.begin; i < at.end;) {
        for (int64_t channel = 0; channel < self.pitch; channel += FL_LANES, i += FL_LANES) {
            const fl_vector deviation = fl_load(self.input + i) - fl_load(means + channel);
            const fl_vector gradient = gradient_at(&self, at, channel, i, deviation);
            const fl_vector indirect =
                fl_fma(deviation, fl_load(slopes + channel), fl_load(offsets + channel));
            fl_sink_put(self.to_input, i, fl_fma(fl_load(gains + channel), gradient, indirect));
            fl_sink_put(self.to_added, i, gradient);
        }
    }
}

static void backward(fl_operation *operation) {
    norm *self = operation->state;
    memset(operation->weight->gradient, 0, fl_float_bytes(operation->weight->size));
    memset(operation->bias->gradient, 0, fl_float_bytes(operation->bias->size));
    sweep_pieces(self, add_up_gradients);
    for (int64_t s = 0; s < fl_norm_count_sets(operation); s++)
        differentiate(self, fl_norm_set_at(operation, s), self->figures[s].scale);
    self->to_input = fl_sink_open(operation->input);
    self->to_added = fl_sink_open(fl_residual_of(operation));
    if (self->to_input.values || self->to_added.values)
        sweep_pieces(self, pass_back);
}

const fl_operation_type fl_pixel_normalisation = {match, plan, forward, backward, NULL};
