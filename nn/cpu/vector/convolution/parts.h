/* What the methods of convolution are made of. Each cuts its work into blocks that fit a second-level cache
 * of 1 MB, lays them out in its thread's room in the scratch, and multiplies them. */
#ifndef FL_NN_CPU_VECTOR_CONVOLUTION_PARTS_H
#define FL_NN_CPU_VECTOR_CONVOLUTION_PARTS_H

#include "nn/cpu/convolution.h"
#include "nn/cpu/vector/vector.h"

#define fl_multiply_slabs FL_ON_PATH(fl_multiply_slabs)
#define fl_transpose_weights FL_ON_PATH(fl_transpose_weights)
#define fl_gather_patches FL_ON_PATH(fl_gather_patches)
#define fl_direct_method FL_ON_PATH(fl_direct_method)
#define fl_direct_weight_gradient FL_ON_PATH(fl_direct_weight_gradient)
#define fl_direct_gradient_room FL_ON_PATH(fl_direct_gradient_room)
#define fl_winograd_method FL_ON_PATH(fl_winograd_method)
#define fl_share_out FL_ON_PATH(fl_share_out)

/* A panel is the columns that pass over a block together: two slabs of FL_LINE. A strip is the rows whose
 * sums stay in registers. */
enum { FL_PANEL = 2 * FL_LINE, FL_STRIP = FL_REGISTERS * 3 / 8 };

static inline int64_t fl_divide_up(int64_t value, int64_t divisor) {
    return (value + divisor - 1) / divisor;
}

/* The size of the fewest equal blocks, of at most `most` and in whole grains, that cover some items. */
static inline int64_t fl_block_size(int64_t items, int64_t most, int64_t grain) {
    return items <= most ? items : fl_round_up(fl_divide_up(items, fl_divide_up(items, most)), grain);
}

/* Memory that products ask the cache for as they go, so that it arrives while they compute. */
enum { FL_RUN = 32 * FL_LINE, FL_MOST_RUNS = 256 };

typedef struct {
    int next, count;
    const float *runs[FL_MOST_RUNS]; /* of FL_RUN values */
} fl_wishes;

static inline void fl_wishes_clear(fl_wishes *wishes) {
    wishes->next = wishes->count = 0;
}

/* What the list has no room for is left to the hardware. */
static inline void fl_wish_for(fl_wishes *wishes, const float *values, int64_t count) {
    for (int64_t i = 0; i < count && wishes->count < FL_MOST_RUNS; i += FL_RUN)
        wishes->runs[wishes->count++] = values + i;
}

/* Wishes for some lines of the slabs after `panel`, from which `columns` are left. */
static inline void fl_wish_for_next_panel(fl_wishes *wishes, const float *panel, int64_t slab_step,
                                          int64_t lines, int64_t columns) {
    for (int64_t column = FL_PANEL; column < FL_MIN(columns, 2 * FL_PANEL); column += FL_LINE)
        fl_wish_for(wishes, panel + column / FL_LINE * slab_step, lines * FL_LINE);
}

/* c = a b, or with `adds`, c += a b. `b` is slabs x depth x FL_LINE, and `c` is slabs x rows x FL_LINE. */
typedef struct {
    int64_t rows, depth, slabs;
    const float *a;
    int64_t a_row_step, a_depth_step;
    const float *b;
    int64_t b_slab_step;
    float *c;
    int64_t c_slab_step;
    bool adds;
    fl_wishes *wishes;
} fl_slab_product;

void fl_multiply_slabs(const fl_slab_product *product);

/* Turns `lines` lines of a slab of weights into FL_LINE lines, one for each of its output channels. Of more
 * than FL_LINE lines it takes the first; fewer are followed by zeros. */
void fl_transpose_weights(float *to, const float *from, int64_t lines);

/* Channels-last pictures that are read. Outside them there are zeros. */
typedef struct {
    const float *values;
    int64_t height, width, pitch;
} fl_pictures;

/* A grid of patches over each picture, as the rows of a matrix: taps_y x taps_x x channels. */
typedef struct {
    fl_pictures source;
    int64_t channels;
    int64_t height, width; /* of the grid */
    int64_t top, left;     /* where its first patch starts */
    int64_t stride;
    int64_t taps_y, taps_x;
} fl_patches;

static inline fl_pictures fl_input_pictures(const fl_convolution *convolution, const float *input) {
    return (fl_pictures){input, convolution->input.height, convolution->input.width,
                         convolution->input_pitch};
}

static inline fl_pictures fl_output_pictures(const fl_convolution *convolution, const float *output) {
    return (fl_pictures){output, fl_convolution_side(convolution->window, convolution->input.height),
                         fl_convolution_side(convolution->window, convolution->input.width),
                         fl_round_up(convolution->outputs, FL_LINE)};
}

/* What each output pixel sees. */
static inline fl_patches fl_input_patches(const fl_convolution *convolution, const float *input) {
    const fl_pictures output = fl_output_pictures(convolution, NULL);
    const fl_window window = convolution->window;
    return (fl_patches){.source = fl_input_pictures(convolution, input),
                        .channels = convolution->input.channels,
                        .height = output.height,
                        .width = output.width,
                        .top = -window.padding,
                        .left = -window.padding,
                        .stride = window.stride,
                        .taps_y = window.kernel,
                        .taps_x = window.kernel};
}

/* Room for a gathered row, in an odd number of lines so that rows spread over the cache's sets. */
static inline int64_t fl_gathered_pitch(int64_t columns) {
    return (fl_divide_up(columns + FL_LANES - 1, FL_LINE) | 1) * FL_LINE;
}

/* Copies a block of the matrix. May spoil FL_LANES - 1 values after each row. */
void fl_gather_patches(const fl_patches *patches, fl_range rows, fl_range columns, float *to, int64_t pitch);

/* Stores the sums of some channels of a pixel at `at` in the result. */
FL_INLINE void fl_finish(const fl_epilogue *epilogue, fl_vector sums, int64_t channel, float *result,
                         int64_t at) {
    if (epilogue->scale)
        sums *= fl_load(epilogue->scale + channel);
    if (epilogue->shift)
        sums += fl_load(epilogue->shift + channel);
    if (epilogue->residual)
        sums += fl_load(epilogue->residual + at);
    if (epilogue->relu)
        sums = fl_max(fl_splat(0), sums);
    fl_store(result + at, sums);
}

/* A thread's piece of a matrix of results. */
typedef struct {
    fl_range rows, columns;
} fl_share;

/* Cuts rows at multiples of `grain`, and columns into panels, in the way that ends soonest. Preparing a row
 * costs as much as `row_cost` more columns would, and preparing a column as much as `column_cost` rows. */
fl_share fl_share_out(fl_part part, int64_t rows, int64_t grain, int64_t columns, int64_t row_cost,
                      int64_t column_cost);

/* One thread's part in finding a weight gradient. */
typedef struct {
    const fl_convolution *convolution;
    const float *input, *gradient;
    fl_part of_pixels, of_weights; /* it sums over these pixels, for these weights */
    bool adds;
    float *result, *room;
} fl_gradient_part;

/* One thread's part in a pass: forward, or back to the input. */
typedef struct {
    const fl_convolution *convolution;
    bool backward;
    const float *source, *weights;
    fl_epilogue epilogue;
    float *result, *room;
    fl_part part;
} fl_pass_part;

typedef struct {
    int64_t (*room)(const fl_convolution *convolution); /* the floats that a thread needs */
    void (*pass)(const fl_pass_part *pass);
    void (*weight_gradient)(const fl_gradient_part *part);
} fl_convolution_method;

extern const fl_convolution_method fl_direct_method, fl_winograd_method;

void fl_direct_weight_gradient(const fl_gradient_part *part);
int64_t fl_direct_gradient_room(void);

#endif
