/* The three passes by Winograd's method: for a block of tiles, a matrix product at each of the 36 points.
 *
 * Weights are transformed a chunk at a time, just before they are used, and again for each block. That costs
 * a few per cent of a full block's products. Keeping their points would take four times their memory, and
 * reading those back is no faster. */
#include "nn/cpu/vector/convolution/winograd.h"

/* A chunk is the channels of a patch that are transformed and multiplied together. */
enum { BLOCK_TILES = 84, CHUNK = 32 };

/* An odd number of lines between points spreads them over the cache's sets. */
enum {
    WEIGHT_STEP = CHUNK * FL_PANEL + FL_LINE,
    WEIGHT_ROOM = FL_POINTS * WEIGHT_STEP,
    TILE_ROOM = FL_POINTS * (BLOCK_TILES * FL_PANEL + FL_LINE),
    CHUNK_ROOM = FL_POINTS * (BLOCK_TILES * CHUNK + FL_LINE)
};

typedef struct {
    int64_t tiles;
    fl_corner corners[BLOCK_TILES];
    float *weights;                  /* points x slabs x CHUNK x FL_LINE */
    float *results;                  /* points x slabs x tiles x FL_LINE */
    float *patches;                  /* chunks x points x tiles x CHUNK */
    int64_t result_step, patch_step; /* between points */
    fl_wishes wishes;
} block;

static void start_block(block *work, const fl_pictures *size, fl_range tiles, float *room) {
    const int64_t across = fl_divide_up(size->width, FL_TILE), down = fl_divide_up(size->height, FL_TILE);
    fl_corner corner = {tiles.begin / across / down, tiles.begin / across % down * FL_TILE,
                        tiles.begin % across * FL_TILE};
    work->tiles = tiles.end - tiles.begin;
    for (int64_t i = 0; i < work->tiles; i++) {
        work->corners[i] = corner;
        corner.x += FL_TILE;
        if (corner.x >= size->width)
            corner = (fl_corner){corner.picture, corner.y + FL_TILE, 0};
        if (corner.y >= size->height)
            corner = (fl_corner){corner.picture + 1, 0, 0};
    }
    work->weights = room;
    work->results = room + WEIGHT_ROOM;
    work->patches = room + WEIGHT_ROOM + TILE_ROOM;
    work->result_step = work->tiles * FL_PANEL + FL_LINE;
    work->patch_step = work->tiles * CHUNK + FL_LINE;
}

static float *chunk_of_patches(const block *work, int64_t channel) {
    return work->patches + channel / CHUNK * FL_POINTS * work->patch_step;
}

/* A tile's pixels are too scattered for the hardware to foresee, so they are asked for a little ahead. */
enum { TILES_AHEAD = 2 };

FL_INLINE void prefetch_pixels(const float *corner, const fl_pictures *size, const int height,
                               int64_t channels) {
    for (int64_t channel = 0; channel < channels; channel += FL_LINE) {
        FL_UNROLL
        for (int y = 0; y < height; y++) {
            FL_UNROLL
            for (int x = 0; x < FL_TILE; x++)
                __builtin_prefetch(corner + (y * size->width + x) * size->pitch + channel, 0, 2);
        }
    }
}

static void prefetch_tile(const block *work, int64_t tile, const float *values, const fl_pictures *size,
                          int64_t column) {
    if (values && tile < work->tiles)
        prefetch_pixels(values + fl_place(size, work->corners[tile]) + column, size, FL_TILE, FL_LINE);
}

static void transform_patches(block *work, const fl_pictures *source, int64_t padding, fl_range channels) {
    for (int64_t i = 0; i < work->tiles; i++) {
        const fl_corner tile = work->corners[i], corner = {tile.picture, tile.y - padding, tile.x - padding};
        const float *next = source->values + fl_place(source, corner) + FL_PATCH * source->pitch;
        for (int64_t first = channels.begin; first < channels.end; first += CHUNK) {
            const int64_t count = FL_MIN(channels.end - first, CHUNK);
            prefetch_pixels(next + first, source, FL_PATCH, count);
            fl_patch_to_points(source, corner, first, count,
                               chunk_of_patches(work, first - channels.begin) + i * CHUNK, work->patch_step);
        }
    }
}

static int64_t weight_index(const fl_convolution *convolution, int64_t output, int64_t tap, int64_t channel) {
    return fl_convolution_weight_index(convolution->input.channels, 3, output, tap, channel);
}

/* The weights, or gradients, of a panel of outputs and a chunk of channels. */
typedef struct {
    const fl_convolution *convolution;
    const float *values;
    int64_t output, channel;
} weight_block;

/* Takes the product at every point. Each wishes for the next one's patches, and for a piece of `needed`. */
static void multiply_points(block *work, fl_slab_product product, int64_t b_step, int64_t c_step,
                            weight_block needed) {
    const fl_convolution *convolution = needed.convolution;
    product.wishes = &work->wishes;
    for (int point = 0; point < FL_POINTS; point++) {
        const int64_t slab = needed.output + point / 2 / FL_TAPS * FL_LINE;
        fl_wishes_clear(&work->wishes);
        if (point % 2 == 0 && slab < convolution->outputs && needed.channel < convolution->input.channels)
            fl_wish_for(&work->wishes,
                        needed.values + weight_index(convolution, slab, point / 2 % FL_TAPS, needed.channel),
                        CHUNK * FL_LINE);
        fl_wish_for(&work->wishes, product.a + work->patch_step, work->tiles * CHUNK);
        fl_multiply_slabs(&product);
        product.a += work->patch_step;
        product.b += b_step;
        product.c += c_step;
    }
}

/* The points of the weights that lead from `depth` channels of the source to a slab of the result. */
static void transform_weights(const fl_pass_part *pass, int64_t first, int64_t depth, int64_t column,
                              float *points) {
    const fl_convolution *convolution = pass->convolution;
    const int64_t channels = convolution->input.channels;
    if (!pass->backward) {
        fl_weights_to_points(pass->weights + weight_index(convolution, column, 0, first), channels * FL_LINE,
                             depth * FL_LINE, points, WEIGHT_STEP);
        return;
    }
    enum { SQUARE = FL_LINE * FL_LINE };
    _Alignas(fl_vector) float turned[FL_TAPS * SQUARE];
    for (int64_t i = 0; i < depth; i += FL_LINE) {
        for (int tap = 0; tap < FL_TAPS; tap++)
            fl_transpose_weights(turned + (FL_TAPS - 1 - tap) * SQUARE,
                                 pass->weights + weight_index(convolution, first + i, tap, column),
                                 channels - column);
        fl_weights_to_points(turned, SQUARE, SQUARE, points + i * FL_LINE, WEIGHT_STEP);
    }
}

static void run_panel(const fl_pass_part *pass, block *work, const fl_pictures *size, int64_t column) {
    const fl_convolution *convolution = pass->convolution;
    const int64_t depth =
        pass->backward ? fl_round_up(convolution->outputs, FL_LINE) : convolution->input.channels;
    fl_slab_product product = {.rows = work->tiles,
                               .slabs = FL_MIN(size->pitch - column, FL_PANEL) / FL_LINE,
                               .a_row_step = CHUNK,
                               .a_depth_step = 1,
                               .b_slab_step = CHUNK * FL_LINE,
                               .c_slab_step = work->tiles * FL_LINE,
                               .b = work->weights,
                               .c = work->results};
    for (int64_t first = 0; first < depth; first += CHUNK) {
        product.depth = FL_MIN(depth - first, CHUNK);
        product.adds = first > 0;
        for (int64_t slab = 0; slab < product.slabs; slab++)
            transform_weights(pass, first, product.depth, column + slab * FL_LINE,
                              work->weights + slab * product.b_slab_step);
        const int64_t next_first = first + CHUNK < depth ? first + CHUNK : 0;
        const int64_t next_column = next_first ? column : column + FL_PANEL;
        product.a = chunk_of_patches(work, first);
        multiply_points(work, product, WEIGHT_STEP, work->result_step,
                        (weight_block){convolution, pass->weights, pass->backward ? next_first : next_column,
                                       pass->backward ? next_column : next_first});
    }
    for (int64_t i = 0; i < work->tiles; i++) {
        for (int64_t slab = 0; slab < product.slabs; slab++) {
            const int64_t first = column + slab * FL_LINE;
            prefetch_tile(work, i + TILES_AHEAD, pass->result, size, first);
            prefetch_tile(work, i + TILES_AHEAD, pass->epilogue.residual, size, first);
            fl_points_to_tile(work->results + slab * product.c_slab_step + i * FL_LINE, work->result_step,
                              pass, size, work->corners[i], first);
        }
    }
}

static void run_pass(const fl_pass_part *pass) {
    const fl_convolution *convolution = pass->convolution;
    const fl_pictures input = fl_input_pictures(convolution, pass->source);
    const fl_pictures output = fl_output_pictures(convolution, pass->source);
    const fl_pictures *source = pass->backward ? &output : &input, *size = pass->backward ? &input : &output;
    const int64_t padding = pass->backward ? 2 - convolution->window.padding : convolution->window.padding;
    const fl_share share = fl_share_out(pass->part, fl_count_tiles(convolution, size), 1, size->pitch, 8, 6);
    const int64_t step = fl_block_size(share.rows.end - share.rows.begin, BLOCK_TILES, FL_STRIP);
    block work;
    for (int64_t tile = share.rows.begin; tile < share.rows.end; tile += step) {
        start_block(&work, size, (fl_range){tile, FL_MIN(tile + step, share.rows.end)}, pass->room);
        transform_patches(&work, source, padding, (fl_range){0, source->pitch});
        for (int64_t column = share.columns.begin; column < share.columns.end; column += FL_PANEL)
            run_panel(pass, &work, size, column);
    }
}

static void add_panel_gradient(const fl_gradient_part *part, block *work, fl_range channels, int64_t column,
                               bool adds) {
    const fl_convolution *convolution = part->convolution;
    const fl_pictures gradient = fl_output_pictures(convolution, part->gradient);
    fl_slab_product product = {.depth = work->tiles,
                               .slabs = FL_MIN(gradient.pitch - column, FL_PANEL) / FL_LINE,
                               .a_row_step = 1,
                               .a_depth_step = CHUNK,
                               .b_slab_step = work->tiles * FL_LINE,
                               .c_slab_step = CHUNK * FL_LINE,
                               .b = work->results,
                               .c = work->weights};
    for (int64_t i = 0; i < work->tiles; i++) {
        for (int64_t slab = 0; slab < product.slabs; slab++) {
            prefetch_tile(work, i + TILES_AHEAD, gradient.values, &gradient, column + slab * FL_LINE);
            fl_tile_to_points(&gradient, work->corners[i], column + slab * FL_LINE,
                              work->results + slab * product.b_slab_step + i * FL_LINE, work->result_step);
        }
    }
    for (int64_t first = channels.begin; first < channels.end; first += CHUNK) {
        product.rows = FL_MIN(convolution->input.channels - first, CHUNK);
        product.a = chunk_of_patches(work, first - channels.begin);
        multiply_points(work, product, work->result_step, WEIGHT_STEP,
                        (weight_block){convolution, part->result, column, first});
        for (int64_t slab = 0; slab < product.slabs; slab++)
            fl_points_to_weights(work->weights + slab * product.c_slab_step, WEIGHT_STEP,
                                 product.rows * FL_LINE, adds,
                                 part->result + weight_index(convolution, column + slab * FL_LINE, 0, first),
                                 convolution->input.channels * FL_LINE);
    }
}

static void weight_gradient(const fl_gradient_part *part) {
    const fl_convolution *convolution = part->convolution;
    const fl_pictures input = fl_input_pictures(convolution, part->input);
    const fl_pictures size = fl_output_pictures(convolution, NULL);
    const fl_range tiles = fl_part_range(part->of_pixels, fl_count_tiles(convolution, &size), 1);
    const fl_share share = fl_share_out(part->of_weights, input.pitch, CHUNK, size.pitch, 8, 6);
    const int64_t step = fl_block_size(tiles.end - tiles.begin, BLOCK_TILES, 1);
    block work;
    for (int64_t tile = tiles.begin; tile < tiles.end; tile += step) {
        start_block(&work, &size, (fl_range){tile, FL_MIN(tile + step, tiles.end)}, part->room);
        transform_patches(&work, &input, convolution->window.padding, share.rows);
        for (int64_t column = share.columns.begin; column < share.columns.end; column += FL_PANEL)
            add_panel_gradient(part, &work, share.rows, column, part->adds || tile > tiles.begin);
    }
}

static int64_t room(const fl_convolution *convolution) {
    const int64_t channels = FL_MAX(convolution->input_pitch, convolution->outputs);
    return WEIGHT_ROOM + TILE_ROOM + fl_divide_up(channels, CHUNK) * CHUNK_ROOM;
}

const fl_convolution_method fl_winograd_method = {room, run_pass, weight_gradient};
