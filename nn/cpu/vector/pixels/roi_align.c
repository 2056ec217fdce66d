/* Forward, threads share the regions. Backward they share channels, as regions overlap. */
#include "nn/cpu/roi.h"
#include "nn/cpu/vector/pixels/pixels.h"

enum { MAX_TAPS = FL_ROI_TAPS * FL_ROI_TAPS, MAX_VECTORS = 4 };

/* The pixels of a map that go into one bin. */
typedef struct {
    int64_t offsets[MAX_TAPS];
    float weights[MAX_TAPS];
    int count;
} blend;

static size_t match(const fl_engine *engine, const fl_node *chain, size_t length) {
    (void)engine, (void)length;
    return chain->layer.kind == FL_LAYER_ROI_ALIGN;
}

static fl_status plan(fl_operation *operation, fl_error *error) {
    (void)error;
    fl_operation_keep_nothing(operation);
    return FL_OK;
}

static void combine(blend *bin, const fl_activation *map, int64_t picture, const fl_roi_taps *down,
                    const fl_roi_taps *across) {
    int count = 0;
    for (int y = 0; y < down->count; y++) {
        for (int x = 0; x < across->count; x++, count++) {
            bin->offsets[count] =
                picture * map->stride + (down->cells[y] * map->shape.width + across->cells[x]) * map->pitch;
            bin->weights[count] = down->weights[y] * across->weights[x];
        }
    }
    bin->count = count;
}

FL_INLINE void gather(const blend *bin, const float *map, float *out, const int vectors) {
    fl_vector sums[MAX_VECTORS];
    FL_UNROLL
    for (int v = 0; v < vectors; v++)
        sums[v] = fl_splat(0);
    for (int i = 0; i < bin->count; i++) {
        FL_UNROLL
        for (int v = 0; v < vectors; v++)
            sums[v] =
                fl_fma(fl_splat(bin->weights[i]), fl_load(map + bin->offsets[i] + v * FL_LANES), sums[v]);
    }
    FL_UNROLL
    for (int v = 0; v < vectors; v++)
        fl_store(out + v * FL_LANES, sums[v]);
}

FL_INLINE void scatter(const blend *bin, float *map, const float *out, const int vectors) {
    fl_vector gradients[MAX_VECTORS];
    FL_UNROLL
    for (int v = 0; v < vectors; v++)
        gradients[v] = fl_load(out + v * FL_LANES);
    for (int i = 0; i < bin->count; i++) {
        const fl_vector weight = fl_splat(bin->weights[i]);
        float *to = map + bin->offsets[i];
        FL_UNROLL
        for (int v = 0; v < vectors; v++)
            fl_store(to + v * FL_LANES, fl_fma(weight, gradients[v], fl_load(to + v * FL_LANES)));
    }
}

FL_INLINE void align_region(const fl_operation *operation, int64_t row, fl_range channels,
                            const bool is_backward) {
    const fl_region *region = &operation->engine->pass->targets->regions[row];
    const fl_activation *map = operation->inputs[region->level], *output = operation->output;
    const int64_t side = output->shape.width;
    const fl_box box = region->box;
    if (is_backward && !map->gradient)
        return;
    for (int64_t y = 0; y < side; y++) {
        const fl_roi_taps down = fl_roi_bin(box.top, box.bottom, y, side, map->shape.height);
        for (int64_t x = 0; x < side; x++) {
            const fl_roi_taps across = fl_roi_bin(box.left, box.right, x, side, map->shape.width);
            const int64_t at = row * output->stride + (y * side + x) * output->pitch;
            blend bin;
            combine(&bin, map, region->picture, &down, &across);
            for (int64_t i = channels.begin, vectors; i < channels.end; i += vectors * FL_LANES) {
                vectors = FL_MIN((channels.end - i) / FL_LANES, MAX_VECTORS);
                if (is_backward)
                    FL_CALL_WITH_CONSTANT(vectors, MAX_VECTORS, scatter, &bin, map->gradient + i,
                                          output->gradient + at + i);
                else
                    FL_CALL_WITH_CONSTANT(vectors, MAX_VECTORS, gather, &bin, map->values + i,
                                          output->values + at + i);
            }
        }
    }
}

static void forward_part(void *context, fl_part part) {
    const fl_operation *operation = context;
    const fl_range rows = fl_part_range(part, operation->output->rows, 1);
    for (int64_t row = rows.begin; row < rows.end; row++)
        align_region(operation, row, (fl_range){0, operation->output->pitch}, false);
}

static void forward(fl_operation *operation) {
    fl_run_sweep(operation, operation->output->rows, operation->output->stride * FL_ROI_TAPS, forward_part,
                 operation);
}

static void backward_part(void *context, fl_part part) {
    const fl_operation *operation = context;
    const fl_range channels = fl_part_range(part, operation->output->pitch, FL_LINE);
    for (int64_t row = 0; row < operation->output->rows; row++)
        align_region(operation, row, channels, true);
}

static void backward(fl_operation *operation) {
    const fl_activation *output = operation->output;
    for (size_t i = 0; i < operation->input_count; i++)
        fl_activation_begin_gradient(operation->inputs[i]);
    fl_run_sweep(operation, output->pitch / FL_LINE,
                 FL_LINE * output->rows * fl_activation_pixels(output) * FL_ROI_TAPS, backward_part,
                 operation);
}

const fl_operation_type fl_pixel_roi_align = {match, plan, forward, backward, NULL};
