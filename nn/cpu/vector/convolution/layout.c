/* Copies that bring weights and pictures into the form of a product's factors. */
#include "nn/cpu/vector/convolution/parts.h"

void fl_transpose_weights(float *to, const float *from, int64_t lines) {
    float padded[FL_LINE * FL_LINE];
    if (lines < FL_LINE) {
        memset(padded, 0, sizeof padded);
        from = memcpy(padded, from, fl_float_bytes(lines * FL_LINE));
    }
    for (int line = 0; line < FL_LINE; line += FL_LANES) {
        for (int lane = 0; lane < FL_LINE; lane += FL_LANES) {
            fl_vector square[FL_LANES];
            FL_UNROLL
            for (int i = 0; i < FL_LANES; i++)
                square[i] = fl_load(from + (line + i) * FL_LINE + lane);
            fl_transpose_vectors(square);
            FL_UNROLL
            for (int i = 0; i < FL_LANES; i++)
                fl_store(to + (lane + i) * FL_LINE + line, square[i]);
        }
    }
}

/* `count` pieces of `length` values from one line of pixels, which has `size` values amid zeros. */
typedef struct {
    const float *line;
    int64_t size, first, step, length, count;
} pieces;

static void copy_clipped_piece(const pieces *from, int64_t at, float *to) {
    const int64_t begin = FL_MAX(at, 0), end = FL_MIN(at + from->length, from->size);
    memset(to, 0, fl_float_bytes(from->length));
    if (begin < end)
        memcpy(to + (begin - at), from->line + begin, fl_float_bytes(end - begin));
}

FL_INLINE void copy_pieces_of(const pieces *from, float *to, int64_t pitch, const int64_t vectors) {
    const float *line = from->line, *end = to + from->count * pitch;
    const int64_t step = from->step, last_whole = from->size - vectors * FL_LANES;
    for (int64_t at = from->first; to != end; at += step, to += pitch) {
        if (__builtin_expect(at < 0 || at > last_whole, 0)) {
            copy_clipped_piece(from, at, to);
            continue;
        }
        for (int64_t i = 0; i < vectors * FL_LANES; i += FL_LANES)
            fl_store(to + i, fl_load(fl_pin(line + at) + i));
    }
}

static void copy_pieces(const pieces *from, float *to, int64_t pitch) {
    enum { FEW = 6 };
    const int64_t vectors = fl_divide_up(from->length, FL_LANES);
    FL_CALL_WITH_CONSTANT(vectors, FEW, copy_pieces_of, from, to, pitch);
    if (vectors > FEW)
        copy_pieces_of(from, to, pitch, vectors);
}

/* Gathers `count` patches that are neighbours in one line of the grid. */
static void gather_line(const fl_patches *patches, int64_t row, int64_t count, fl_range columns, float *to,
                        int64_t pitch) {
    const fl_pictures *source = &patches->source;
    const int64_t grid_line = row / patches->width, channels = patches->channels;
    const int64_t top = grid_line % patches->height * patches->stride + patches->top;
    const int64_t left = row % patches->width * patches->stride + patches->left;
    const int64_t size = source->width * source->pitch;
    const float *picture = source->values + grid_line / patches->height * source->height * size;
    for (int64_t column = columns.begin, length; column < columns.end; column += length) {
        const int64_t tap = column / channels, channel = column % channels;
        const int64_t y = top + tap / patches->taps_x, x = tap % patches->taps_x;
        const int64_t adjoining = source->pitch == channels ? patches->taps_x - x : 1;
        const bool inside = y >= 0 && y < source->height;
        length = FL_MIN(adjoining * channels - channel, columns.end - column);
        copy_pieces(&(pieces){.line = picture + (inside ? y * size : 0),
                              .size = inside ? size : 0,
                              .first = (left + x) * source->pitch + channel,
                              .step = patches->stride * source->pitch,
                              .length = length,
                              .count = count},
                    to + (column - columns.begin), pitch);
    }
}

void fl_gather_patches(const fl_patches *patches, fl_range rows, fl_range columns, float *to, int64_t pitch) {
    for (int64_t row = rows.begin, count; row < rows.end; row += count) {
        count = FL_MIN(patches->width - row % patches->width, rows.end - row);
        gather_line(patches, row, count, columns, to + (row - rows.begin) * pitch, pitch);
    }
}
