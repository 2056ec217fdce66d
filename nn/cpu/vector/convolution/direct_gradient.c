/* Any convolution's weight gradient: the transposed patches times the output's gradient. */
#include "nn/cpu/vector/convolution/parts.h"

enum { BLOCK_PIXELS = 256, BLOCK_ROWS = 192, BLOCK_COLUMNS = 512 };
enum {
    PATCH_ROOM = BLOCK_PIXELS * (BLOCK_ROWS + 2 * FL_LINE),
    SLAB_ROOM = (BLOCK_PIXELS + 1) * BLOCK_COLUMNS
};

int64_t fl_direct_gradient_room(void) {
    return PATCH_ROOM + SLAB_ROOM;
}

static void cut_into_slabs(const float *from, int64_t pitch, int64_t pixels, fl_range columns, float *to,
                           int64_t slab_step) {
    for (int64_t pixel = 0; pixel < pixels; pixel++, from += pitch, to += FL_LINE)
        for (int64_t i = 0; i < columns.end - columns.begin; i += FL_LANES)
            fl_store(to + i / FL_LINE * slab_step + i % FL_LINE, fl_load(from + columns.begin + i));
}

static void add_block(const fl_gradient_part *part, fl_range pixels, fl_share share, bool adds) {
    const fl_patches patches = fl_input_patches(part->convolution, part->input);
    const int64_t output_pitch = fl_round_up(part->convolution->outputs, FL_LINE);
    const int64_t count = pixels.end - pixels.begin, slab_step = (count | 1) * FL_LINE;
    const float *slabs = part->gradient + pixels.begin * output_pitch;
    if (output_pitch > FL_LINE) {
        cut_into_slabs(slabs, output_pitch, count, share.columns, part->room + PATCH_ROOM, slab_step);
        slabs = part->room + PATCH_ROOM;
    }
    const int64_t depth = patches.taps_y * patches.taps_x * patches.channels;
    const int64_t step = fl_block_size(share.rows.end - share.rows.begin, BLOCK_ROWS, 3 * FL_LINE);
    fl_wishes wishes;
    for (int64_t row = share.rows.begin; row < share.rows.end; row += step) {
        const fl_range rows = {row, FL_MIN(row + step, share.rows.end)};
        fl_gather_patches(&patches, pixels, rows, part->room, fl_gathered_pitch(step));
        for (int64_t column = share.columns.begin; column < share.columns.end; column += FL_PANEL) {
            const fl_slab_product product = {.rows = rows.end - row,
                                             .depth = count,
                                             .slabs = FL_MIN(share.columns.end - column, FL_PANEL) / FL_LINE,
                                             .a = part->room,
                                             .a_row_step = 1,
                                             .a_depth_step = fl_gathered_pitch(step),
                                             .b =
                                                 slabs + (column - share.columns.begin) / FL_LINE * slab_step,
                                             .b_slab_step = slab_step,
                                             .c = part->result + column * depth + row * FL_LINE,
                                             .c_slab_step = depth * FL_LINE,
                                             .adds = adds,
                                             .wishes = &wishes};
            fl_wishes_clear(&wishes);
            fl_wish_for_next_panel(&wishes, product.c, product.c_slab_step, product.rows,
                                   share.columns.end - column);
            fl_multiply_slabs(&product);
        }
    }
}

void fl_direct_weight_gradient(const fl_gradient_part *part) {
    const fl_convolution *convolution = part->convolution;
    const fl_pictures output = fl_output_pictures(convolution, NULL);
    const fl_range pixels =
        fl_part_range(part->of_pixels, convolution->rows * output.height * output.width, 1);
    const fl_share share =
        fl_share_out(part->of_weights, fl_convolution_weight_count(convolution) / output.pitch, FL_LINE,
                     output.pitch, 8, 8);
    const int64_t step = fl_block_size(pixels.end - pixels.begin, BLOCK_PIXELS, 1);
    for (int64_t column = share.columns.begin; column < share.columns.end; column += BLOCK_COLUMNS) {
        const fl_share block = {share.rows, {column, FL_MIN(column + BLOCK_COLUMNS, share.columns.end)}};
        for (int64_t pixel = pixels.begin; pixel < pixels.end; pixel += step)
            add_block(part, (fl_range){pixel, FL_MIN(pixel + step, pixels.end)}, block,
                      part->adds || pixel > pixels.begin);
    }
}
