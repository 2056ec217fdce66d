/* Any convolution, as the product of gathered patches and the weights.
 *
 * The way back is a convolution too, with each tap's weights transposed. With a stride, input pixels fall
 * into stride x stride phases, each of which meets only some of the taps; so no zero is multiplied. */
#include "nn/cpu/vector/convolution/parts.h"

enum { BLOCK_ROWS = 264, BLOCK_DEPTH = 384, BLOCK_COLUMNS = 1024 };

/* Weights up to this many stay in the cache, so blocks can be small, and stay there too. */
enum { FEW_WEIGHTS = 16384, SMALL_BLOCK_ROWS = 72 };

enum {
    PATCH_ROOM = BLOCK_ROWS * (BLOCK_DEPTH + 2 * FL_LINE),
    WEIGHT_ROOM = BLOCK_DEPTH * FL_PANEL,
    SUM_ROOM = BLOCK_ROWS * BLOCK_COLUMNS
};

typedef struct {
    const fl_pass_part *pass;
    fl_patches patches;
    int64_t depth;        /* the values in a patch */
    fl_pictures result;   /* only its size */
    int64_t top, left;    /* the result's pixel for the first patch */
    int64_t stride;       /* between the results of patches */
    int64_t tap_y, tap_x; /* on the way back, the weights' tap for a patch's first */
    float *gathered, *transposed, *sums;
    int64_t places[BLOCK_ROWS]; /* in the result, of the block's rows */
    fl_wishes wishes;
} phase;

static void find_places(phase *work, fl_range rows) {
    const fl_patches *grid = &work->patches;
    for (int64_t row = rows.begin; row < rows.end;) {
        const int64_t line = row / grid->width, x = row % grid->width;
        const int64_t y = line / grid->height * work->result.height + line % grid->height * work->stride;
        int64_t pixel = (y + work->top) * work->result.width + x * work->stride + work->left;
        for (const int64_t end = FL_MIN(row + grid->width - x, rows.end); row < end; pixel += work->stride)
            work->places[row++ - rows.begin] = pixel * work->result.pitch;
    }
}

/* On the way back, transposes the weights that lead from some values of a patch to a panel of input channels.
 */
static void transpose_panel(phase *work, fl_range depths, int64_t column, int64_t slabs, bool more) {
    const int64_t channels = work->pass->convolution->input.channels, outputs = work->patches.channels;
    const int64_t kernel = work->pass->convolution->window.kernel, count = depths.end - depths.begin;
    for (int64_t tap = depths.begin / outputs; tap * outputs < depths.end; tap++) {
        const int64_t y = work->tap_y - tap / work->patches.taps_x * work->stride;
        const int64_t x = work->tap_x - tap % work->patches.taps_x * work->stride;
        const int64_t first = tap * outputs - depths.begin, end = FL_MIN(first + outputs, count);
        for (int64_t i = FL_MAX(first, 0); i < end; i += FL_LINE) {
            const float *weights =
                work->pass->weights +
                fl_convolution_weight_index(channels, kernel, i - first, y * kernel + x, column);
            for (int64_t slab = 0; slab < slabs; slab++)
                fl_transpose_weights(work->transposed + (slab * count + i) * FL_LINE,
                                     weights + slab * FL_LINE * FL_LINE, channels - column - slab * FL_LINE);
            if (more)
                fl_wish_for(&work->wishes, weights + FL_PANEL * FL_LINE, FL_PANEL * FL_LINE);
        }
    }
}

/* Makes a panel of weights the product's second factor, and wishes for the next panel if there is one. */
static void choose_weights(phase *work, fl_range depths, int64_t column, bool more,
                           fl_slab_product *product) {
    fl_wishes_clear(&work->wishes);
    if (work->pass->backward) {
        transpose_panel(work, depths, column, product->slabs, more);
        product->b = work->transposed;
        product->b_slab_step = product->depth * FL_LINE;
        return;
    }
    product->b = work->pass->weights + column * work->depth + depths.begin * FL_LINE;
    product->b_slab_step = work->depth * FL_LINE;
    if (more)
        fl_wish_for_next_panel(&work->wishes, product->b, product->b_slab_step, product->depth,
                               work->result.pitch - column);
}

static void finish_strip(const phase *work, const fl_slab_product *strip, int64_t row, int64_t column) {
    const fl_epilogue epilogue = work->pass->epilogue;
    float *result = work->pass->result;
    const int64_t rows = strip->rows;
    for (int64_t i = 0; i < strip->slabs * FL_LINE; i += FL_LANES) {
        const float *sums = strip->c + i / FL_LINE * strip->c_slab_step + i % FL_LINE;
        for (int64_t r = 0; r < rows; r++)
            fl_finish(&epilogue, fl_load(sums + r * FL_LINE), column + i, result,
                      work->places[row + r] + column + i);
    }
}

/* Asks for the lines that finish_strip will use. */
static void prefetch_strip(const phase *work, const fl_slab_product *strip, int64_t row, int64_t column) {
    const fl_epilogue *epilogue = &work->pass->epilogue;
    for (int64_t r = 0; r < strip->rows; r++) {
        for (int64_t slab = 0; slab < strip->slabs; slab++) {
            const int64_t at = work->places[row + r] + column + slab * FL_LINE;
            __builtin_prefetch(work->pass->result + at, 1);
            if (epilogue->residual)
                __builtin_prefetch(epilogue->residual + at);
        }
    }
}

/* The last product for a panel goes strip by strip, so that results leave while others are computed. */
static void multiply_and_finish(const phase *work, fl_slab_product strip, int64_t column) {
    for (int64_t row = 0, rows = strip.rows; row < rows; row += strip.rows) {
        strip.rows = fl_even_piece(rows - row, FL_STRIP);
        prefetch_strip(work, &strip, row, column);
        fl_multiply_slabs(&strip);
        finish_strip(work, &strip, row, column);
        strip.a += strip.rows * strip.a_row_step;
        strip.c += strip.adds ? strip.rows * FL_LINE : 0;
    }
}

static void run_block(phase *work, fl_range rows, fl_range columns) {
    const int64_t count = rows.end - rows.begin, step = fl_block_size(work->depth, BLOCK_DEPTH, FL_LINE);
    const int64_t pitch = fl_gathered_pitch(step);
    for (int64_t depth = 0; depth < work->depth; depth += step) {
        const fl_range depths = {depth, FL_MIN(depth + step, work->depth)};
        fl_gather_patches(&work->patches, rows, depths, work->gathered, pitch);
        for (int64_t column = columns.begin; column < columns.end; column += FL_PANEL) {
            fl_slab_product product = {.rows = count,
                                       .depth = depths.end - depth,
                                       .slabs = FL_MIN(columns.end - column, FL_PANEL) / FL_LINE,
                                       .a = work->gathered,
                                       .a_row_step = pitch,
                                       .a_depth_step = 1,
                                       .c = work->sums +
                                            (step < work->depth ? (column - columns.begin) * count : 0),
                                       .c_slab_step = count * FL_LINE,
                                       .adds = depth > 0,
                                       .wishes = &work->wishes};
            choose_weights(work, depths, column, column + FL_PANEL < columns.end, &product);
            if (depths.end < work->depth)
                fl_multiply_slabs(&product);
            else
                multiply_and_finish(work, product, column);
        }
    }
}

/* For a phase that meets no tap. */
static void finish_zeros(const phase *work, int64_t count, fl_range columns) {
    const fl_epilogue epilogue = work->pass->epilogue;
    float *result = work->pass->result;
    if (epilogue.residual == result && !epilogue.shift && !epilogue.relu)
        return;
    for (int64_t r = 0; r < count; r++)
        for (int64_t column = columns.begin; column < columns.end; column += FL_LANES)
            fl_finish(&epilogue, fl_splat(0), column, result, work->places[r] + column);
}

static void run_phase(phase *work) {
    const fl_pass_part *pass = work->pass;
    const fl_patches *grid = &work->patches;
    work->depth = grid->taps_y * grid->taps_x * grid->channels;
    const fl_share share = fl_share_out(pass->part, pass->convolution->rows * grid->height * grid->width, 1,
                                        work->result.pitch, 8, 24);
    const bool small = !pass->backward && work->depth * work->result.pitch <= FEW_WEIGHTS;
    const int64_t step =
        fl_block_size(share.rows.end - share.rows.begin, small ? SMALL_BLOCK_ROWS : BLOCK_ROWS, FL_STRIP);
    for (int64_t row = share.rows.begin; row < share.rows.end; row += step) {
        const fl_range rows = {row, FL_MIN(row + step, share.rows.end)};
        find_places(work, rows);
        if (work->depth == 0)
            finish_zeros(work, rows.end - row, share.columns);
        for (int64_t column = share.columns.begin; column < share.columns.end; column += BLOCK_COLUMNS)
            run_block(work, rows, (fl_range){column, FL_MIN(column + BLOCK_COLUMNS, share.columns.end)});
    }
}

/* Along one axis, the input pixels at `offset`, offset + stride and so on. */
typedef struct {
    int64_t pixels, taps;
    int64_t last_tap, origin; /* the first pixel meets this output pixel through this tap */
} axis;

static axis axis_of_phase(fl_window window, int64_t side, int64_t offset) {
    const int64_t first_tap = (offset + window.padding) % window.stride;
    const int64_t taps = fl_divide_up(window.kernel - first_tap, window.stride);
    return (axis){fl_divide_up(side - offset, window.stride), taps, first_tap + (taps - 1) * window.stride,
                  (offset + window.padding) / window.stride - (taps - 1)};
}

static void run_phases_back(phase *work) {
    const fl_convolution *convolution = work->pass->convolution;
    const fl_pictures gradient = fl_output_pictures(convolution, work->pass->source);
    work->result = fl_input_pictures(convolution, NULL);
    work->stride = convolution->window.stride;
    for (work->top = 0; work->top < FL_MIN(work->stride, work->result.height); work->top++) {
        for (work->left = 0; work->left < FL_MIN(work->stride, work->result.width); work->left++) {
            const axis y = axis_of_phase(convolution->window, work->result.height, work->top);
            const axis x = axis_of_phase(convolution->window, work->result.width, work->left);
            work->patches = (fl_patches){gradient, gradient.pitch, y.pixels, x.pixels, y.origin, x.origin,
                                         1,        y.taps,         x.taps};
            work->tap_y = y.last_tap;
            work->tap_x = x.last_tap;
            run_phase(work);
        }
    }
}

static void run_pass(const fl_pass_part *pass) {
    phase work = {.pass = pass,
                  .stride = 1,
                  .gathered = pass->room,
                  .transposed = pass->room + PATCH_ROOM,
                  .sums = pass->room + PATCH_ROOM + WEIGHT_ROOM};
    if (pass->backward) {
        run_phases_back(&work);
        return;
    }
    work.patches = fl_input_patches(pass->convolution, pass->source);
    work.result = fl_output_pictures(pass->convolution, NULL);
    run_phase(&work);
}

static int64_t room(const fl_convolution *convolution) {
    (void)convolution;
    return FL_MAX(PATCH_ROOM + WEIGHT_ROOM + SUM_ROOM, fl_direct_gradient_room());
}

const fl_convolution_method fl_direct_method = {room, run_pass, fl_direct_weight_gradient};
