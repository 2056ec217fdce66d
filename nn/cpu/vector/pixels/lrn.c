/* Local response normalisation. What is to be summed over windows is laid on a "sheet" with margins of zeros,
 * so that a window is a list of offsets. A sheet holds a line of pixels, or within channels a whole picture.
 * Threads share those. */
#include "nn/cpu/vector/pixels/pixels.h"

typedef struct {
    const fl_operation *operation;
    int64_t lines, width, pitch;           /* of what a sheet holds */
    int64_t origin, line_step, pixel_step; /* in a sheet */
    int64_t sheet_size, tap_count;
    int64_t *taps;
    float *sheets; /* two for each part: the squares, and what passes back through them */
    float share, bias, beta;
    fl_sink sink;
} lrn;

typedef enum { LAY_SQUARES, NORMALISE, LAY_RETURNS, GATHER_RETURNS } stage;

static size_t match(const fl_engine *engine, const fl_node *chain, size_t length) {
    (void)engine, (void)length;
    return chain->layer.kind == FL_LAYER_LRN;
}

static int64_t count_pieces(const lrn *self) {
    const fl_activation *input = self->operation->input;
    return input->rows * input->shape.height / self->lines;
}

static int count_parts(const lrn *self) {
    return fl_team_parts(self->operation->engine->team, count_pieces(self),
                         self->lines * self->width * self->pitch * (self->tap_count + FL_MOVE_COST));
}

static fl_status plan(fl_operation *operation, fl_error *error) {
    (void)error;
    fl_memory *memory = &operation->engine->memory;
    const fl_activation *input = operation->input;
    const fl_lrn given = operation->nodes->layer.lrn;
    const int64_t reach = given.size / 2, margin = given.within_channel ? reach : 0;
    const int64_t gap = given.within_channel ? 0 : fl_round_up(reach, FL_LINE);
    lrn *self = operation->state = fl_memory_reserve(memory, 1, sizeof *self);
    if (!self)
        return FL_OK;
    *self = (lrn){.operation = operation,
                  .lines = given.within_channel ? input->shape.height : 1,
                  .width = input->shape.width,
                  .pitch = input->pitch,
                  .pixel_step = input->pitch + gap,
                  .tap_count = given.size * (given.within_channel ? given.size : 1),
                  .bias = (float)given.bias,
                  .beta = (float)given.beta};
    self->share = (float)(given.alpha / (double)self->tap_count);
    self->line_step = (self->width + 2 * margin) * self->pixel_step;
    self->origin = gap + margin * (self->line_step + self->pixel_step);
    self->sheet_size = gap + (self->lines + 2 * margin) * self->line_step;
    self->sheets = fl_memory_floats(memory, 2 * self->sheet_size * count_parts(self));
    self->taps = fl_memory_reserve(memory, self->tap_count, sizeof(int64_t));
    for (int64_t i = 0; self->taps && i < self->tap_count; i++)
        self->taps[i] = given.within_channel ? (i / given.size - reach) * self->line_step +
                                                   (i % given.size - reach) * self->pixel_step
                                             : i - reach;
    operation->keeps_output = false;
    return FL_OK;
}

FL_INLINE fl_vector sum_window(const lrn *self, const float *centre) {
    fl_vector sum = fl_load(centre + self->taps[0]);
    for (int64_t i = 1; i < self->tap_count; i++)
        sum += fl_load(centre + self->taps[i]);
    return sum;
}

/* base ^ -beta. Nearly every model has a beta of three quarters. */
FL_INLINE fl_vector inverse_power(fl_vector base, float beta) {
    if (beta == 0.75F) {
        const fl_vector root = fl_sqrt(base);
        return 1 / (root * fl_sqrt(root));
    }
    for (int lane = 0; lane < FL_LANES; lane++)
        base[lane] = powf(base[lane], -beta);
    return base;
}

/* `at` is the vector's place in the activations. */
FL_INLINE void visit(const lrn *self, const stage now, int64_t at, float *square, float *returned) {
    const fl_activation *output = self->operation->output;
    const fl_vector x = fl_load(self->operation->input->values + at);
    if (now == LAY_SQUARES) {
        fl_store(square, x * x);
    } else if (now == GATHER_RETURNS) {
        const fl_vector through = -2 * self->share * self->beta * x;
        fl_sink_put(self->sink, at,
                    fl_fma(through, sum_window(self, returned), fl_load(output->gradient + at)));
    } else {
        const fl_vector base = fl_fma(fl_splat(self->share), sum_window(self, square), fl_splat(self->bias));
        const fl_vector factor = inverse_power(base, self->beta);
        if (now == NORMALISE) {
            fl_store(output->values + at, x * factor);
            return;
        }
        const fl_vector direct = fl_load(output->gradient + at) * factor;
        fl_store(output->gradient + at, direct);
        fl_store(returned, direct * x / base);
    }
}

FL_INLINE void sweep(const lrn self, const stage now, int64_t piece, fl_part part) {
    float *sheet = self.sheets + 2 * self.sheet_size * part.index + self.origin;
    int64_t at = piece * self.lines * self.width * self.pitch;
    for (int64_t line = 0; line < self.lines; line++) {
        for (int64_t x = 0; x < self.width; x++) {
            float *square = sheet + line * self.line_step + x * self.pixel_step;
            for (int64_t i = 0; i < self.pitch; i += FL_LANES, at += FL_LANES)
                visit(&self, now, at, square + i, square + self.sheet_size + i);
        }
    }
}

static void forward_part(void *context, fl_part part) {
    const lrn *self = context;
    const fl_range pieces = fl_part_range(part, count_pieces(self), 1);
    for (int64_t piece = pieces.begin; piece < pieces.end; piece++) {
        sweep(*self, LAY_SQUARES, piece, part);
        sweep(*self, NORMALISE, piece, part);
    }
}

static void forward(fl_operation *operation) {
    fl_team_run(operation->engine->team, count_parts(operation->state), forward_part, operation->state);
}

static void backward_part(void *context, fl_part part) {
    const lrn *self = context;
    const fl_range pieces = fl_part_range(part, count_pieces(self), 1);
    for (int64_t piece = pieces.begin; piece < pieces.end; piece++) {
        sweep(*self, LAY_SQUARES, piece, part);
        sweep(*self, LAY_RETURNS, piece, part);
        sweep(*self, GATHER_RETURNS, piece, part);
    }
}

static void backward(fl_operation *operation) {
    lrn *self = operation->state;
    self->sink = fl_sink_open(operation->input);
    fl_team_run(operation->engine->team, count_parts(self), backward_part, self);
}

const fl_operation_type fl_pixel_lrn = {match, plan, forward, backward, NULL};
