/* A convolution with any window and groups, in either order of a row: for each group, the patches that some
 * pixels read are gathered and multiplied by its filters. Threads share the samples. */
#include "nn/cpu/vector/kernels.h"
#include "nn/cpu/view.h"
#include "nn/cpu/window.h"

enum { BLOCK_PIXELS = 48 };

/* One thread's. */
typedef struct {
    float *patches;                         /* BLOCK_PIXELS x span */
    float *sums;                            /* BLOCK_PIXELS x filter_stride, or their gradient */
    float *weight_gradient, *bias_gradient; /* its samples' share; the first thread's are the parameters' */
} room;

typedef struct {
    const fl_operation *operation;
    int64_t channels, filters;          /* of a group */
    int64_t depth, span, filter_stride; /* a patch without and with its padding, and `filters` with theirs */
    float *transposed;                  /* groups x depth x filter_stride */
    uint64_t version;                   /* of the weights in it */
    int64_t *span_rows, *filter_rows;   /* offsets of rows of `span` and of `filter_stride` */
    room *rooms;
} unfolded;

/* Some pixels of a sample's output, in one group. */
typedef struct {
    int64_t sample, group, first, count;
} block;

static size_t match(const fl_engine *engine, const fl_node *chain, size_t length) {
    (void)length;
    return chain->layer.kind == FL_LAYER_CONVOLUTION && (chain->irregular || !engine->channels_last) &&
           !fl_shares_tensors(engine->graph, chain);
}

static int count_parts(const fl_operation *operation) {
    return fl_team_parts(operation->engine->team, operation->output->rows,
                         fl_activation_pixels(operation->output) * operation->weight->tensor->size);
}

static void reserve_rooms(const fl_operation *operation, unfolded *self) {
    fl_memory *memory = &operation->engine->memory;
    self->rooms = fl_memory_reserve(memory, count_parts(operation), sizeof *self->rooms);
    for (int i = 0; self->rooms && i < count_parts(operation); i++) {
        room *own = &self->rooms[i];
        own->patches = fl_memory_floats(memory, BLOCK_PIXELS * self->span);
        own->sums = fl_memory_floats(memory, BLOCK_PIXELS * self->filter_stride);
        if (operation->goes_back)
            own->weight_gradient =
                i ? fl_memory_floats(memory, operation->weight->size) : operation->weight->gradient;
        if (operation->goes_back && operation->bias)
            own->bias_gradient =
                i ? fl_memory_floats(memory, operation->bias->size) : operation->bias->gradient;
    }
}

static fl_status plan(fl_operation *operation, fl_error *error) {
    (void)error;
    fl_engine *engine = operation->engine;
    const int64_t groups = operation->nodes->layer.groups, outputs = operation->output->shape.channels;
    unfolded *self = operation->state = fl_memory_reserve(&engine->memory, 1, sizeof *self);
    if (!self)
        return FL_OK;
    *self = (unfolded){.operation = operation,
                       .channels = operation->input->shape.channels / groups,
                       .filters = outputs / groups,
                       .depth = operation->weight->tensor->size / outputs};
    self->span = fl_round_up(self->depth, FL_LINE);
    self->filter_stride = fl_round_up(self->filters, FL_LANES);
    fl_engine_reserve(engine, operation->weight, fl_packing_by_rows(outputs, self->depth, 1, self->span),
                      true);
    if (operation->bias)
        fl_engine_reserve(engine, operation->bias, fl_packing_plain(operation->bias->tensor), true);
    self->transposed = fl_memory_floats(&engine->memory, groups * self->depth * self->filter_stride);
    self->span_rows = fl_memory_steps(&engine->memory, FL_MAX(self->filters, BLOCK_PIXELS), self->span);
    self->filter_rows =
        fl_memory_steps(&engine->memory, FL_MAX(self->depth, BLOCK_PIXELS), self->filter_stride);
    reserve_rooms(operation, self);
    operation->keeps_output = false;
    return FL_OK;
}

/* Copies one pixel's patch from the input's values, or adds it to the input's gradient. */
FL_INLINE void move_patch(const unfolded *self, fl_view input, int64_t pixel, float *patch, const bool adds) {
    const fl_slide slide = self->operation->nodes->slide;
    const fl_shape shape = self->operation->input->shape;
    const int64_t width = self->operation->output->shape.width,
                  taps = slide.down.kernel * slide.across.kernel;
    const int64_t top = fl_travel_start(slide.down, pixel / width), step = input.steps[FL_AXIS_CHANNELS];
    const int64_t left = fl_travel_start(slide.across, pixel % width), channels = self->channels;
    const fl_range rows = fl_travel_cells(slide.down, pixel / width, shape.height);
    const fl_range columns = fl_travel_cells(slide.across, pixel % width, shape.width);
    for (int64_t y = rows.begin; y < rows.end; y++) {
        for (int64_t x = columns.begin; x < columns.end; x++) {
            float *cell = fl_view_at(input, 0, y, x),
                  *tap = patch + (y - top) * slide.across.kernel + x - left;
            for (int64_t channel = 0; channel < channels; channel++) {
                if (adds)
                    cell[channel * step] += tap[channel * taps];
                else
                    tap[channel * taps] = cell[channel * step];
            }
        }
    }
}

FL_INLINE void move_patches(const unfolded *self, block at, float *patches, const bool adds) {
    const fl_activation *input = self->operation->input;
    fl_view view = fl_view_row(fl_view_of(input, adds ? input->gradient : input->values), at.sample);
    view.values = fl_view_at(view, at.group * self->channels, 0, 0);
    if (!adds)
        memset(patches, 0, fl_float_bytes(at.count * self->span));
    for (int64_t i = 0; i < at.count; i++)
        move_patch(self, view, at.first + i, patches + i * self->span, adds);
}

/* The block's part of the output's values or gradient, as one line of pixels. */
static fl_view view_block(const unfolded *self, block at, float *buffer) {
    fl_view view = fl_view_row(fl_view_of(self->operation->output, buffer), at.sample);
    view.values = fl_view_at(view, at.group * self->filters, 0, at.first);
    return view;
}

static fl_view view_sums(const unfolded *self, const room *own) {
    return (fl_view){own->sums, 0, {1, 0, self->filter_stride}};
}

static void forward_block(const unfolded *self, const room *own, block at) {
    const fl_operation *operation = self->operation;
    move_patches(self, at, own->patches, false);
    fl_multiply(&(fl_product){.rows = at.count,
                              .depth = self->depth,
                              .columns = self->filter_stride,
                              .a = own->patches,
                              .a_row_step = self->span,
                              .a_depth_step = 1,
                              .b = self->transposed + at.group * self->depth * self->filter_stride,
                              .b_rows = self->filter_rows,
                              .c = own->sums,
                              .c_rows = self->filter_rows});
    const fl_shape box = {self->filters, 1, at.count};
    if (operation->bias) {
        const fl_view biases = {operation->bias->planes[FL_WEIGHTS] + at.group * self->filters, 0, {1, 0, 0}};
        fl_view_move(view_sums(self, own), biases, 1, box, true);
    }
    fl_view_move(view_block(self, at, operation->output->values), view_sums(self, own), 1, box, false);
}

static void backward_block(const unfolded *self, const room *own, block at) {
    const fl_operation *operation = self->operation;
    const fl_shape box = {self->filters, 1, at.count};
    const int64_t filter = at.group * self->filters;
    fl_view_move(view_sums(self, own), view_block(self, at, operation->output->gradient), 1, box, false);
    if (own->bias_gradient)
        fl_view_move((fl_view){own->bias_gradient + filter, 0, {1, 0, 0}}, view_sums(self, own), 1, box,
                     true);
    move_patches(self, at, own->patches, false);
    fl_multiply(&(fl_product){.rows = self->filters,
                              .depth = at.count,
                              .columns = self->span,
                              .a = own->sums,
                              .a_row_step = 1,
                              .a_depth_step = self->filter_stride,
                              .b = own->patches,
                              .b_rows = self->span_rows,
                              .c = own->weight_gradient + filter * self->span,
                              .c_rows = self->span_rows,
                              .adds = true,
                              .scale = 1});
    if (!operation->input->gradient)
        return;
    fl_multiply(&(fl_product){.rows = at.count,
                              .depth = self->filters,
                              .columns = self->span,
                              .a = own->sums,
                              .a_row_step = self->filter_stride,
                              .a_depth_step = 1,
                              .b = fl_parameter_row(operation->weight, filter),
                              .b_rows = self->span_rows,
                              .c = own->patches,
                              .c_rows = self->span_rows});
    move_patches(self, at, own->patches, true);
}

static void visit_blocks(const unfolded *self, fl_part part,
                         void (*visit)(const unfolded *, const room *, block)) {
    const fl_activation *output = self->operation->output;
    const fl_range samples = fl_part_range(part, output->rows, 1);
    const int64_t pixels = fl_activation_pixels(output);
    for (int64_t sample = samples.begin; sample < samples.end; sample++)
        for (int64_t group = 0; group < self->operation->nodes->layer.groups; group++)
            for (int64_t first = 0; first < pixels; first += BLOCK_PIXELS)
                visit(self, &self->rooms[part.index],
                      (block){sample, group, first, FL_MIN(BLOCK_PIXELS, pixels - first)});
}

static void forward_part(void *context, fl_part part) {
    visit_blocks(context, part, forward_block);
}

static void forward(fl_operation *operation) {
    unfolded *self = operation->state;
    const fl_engine *engine = operation->engine;
    for (int64_t group = 0;
         self->version != engine->weights_version && group < operation->nodes->layer.groups; group++)
        fl_transpose(self->transposed + group * self->depth * self->filter_stride, self->filter_stride,
                     fl_parameter_row(operation->weight, group * self->filters), self->span, self->filters,
                     self->depth);
    self->version = engine->weights_version;
    fl_activation_clear_padding(operation->output);
    fl_team_run(engine->team, count_parts(operation), forward_part, self);
}

static void backward_part(void *context, fl_part part) {
    const unfolded *self = context;
    const room *own = &self->rooms[part.index];
    memset(own->weight_gradient, 0, fl_float_bytes(self->operation->weight->size));
    if (own->bias_gradient)
        memset(own->bias_gradient, 0, fl_float_bytes(self->operation->bias->size));
    visit_blocks(self, part, backward_block);
}

static void backward(fl_operation *operation) {
    unfolded *self = operation->state;
    fl_activation_begin_gradient(operation->input);
    fl_team_run(operation->engine->team, count_parts(operation), backward_part, self);
    for (int i = 1; i < count_parts(operation); i++) {
        fl_add_floats(operation->weight->gradient, self->rooms[i].weight_gradient, operation->weight->size);
        if (operation->bias)
            fl_add_floats(operation->bias->gradient, self->rooms[i].bias_gradient, operation->bias->size);
    }
}

const fl_operation_type fl_unfolded_convolution = {match, plan, forward, backward, NULL};
