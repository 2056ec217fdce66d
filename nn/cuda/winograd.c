#include "nn/cuda/winograd.h"

#include "nn/cuda/kernels/winograd.h"

enum { MATRICES = FL_POINTS * FL_POINTS, LEAST_CHANNELS = 32, MOST_CHANNELS = 1024 };

/* Small weights' gradients are found in parts, each from some of the tiles, or they would not fill the GPU.
 */
enum { MOST_PARTS = 8, ENOUGH_WEIGHTS = 256 * 256 };

bool fl_winograd_suits(const fl_cudnn_slide *slide) {
    const fl_window window = slide->window;
    const int64_t inputs = slide->input.shape.channels, outputs = slide->output.shape.channels;
    return (window.kernel == 3 || window.kernel == 5) && window.stride == 1 &&
           window.padding < window.kernel && FL_MIN(inputs, outputs) >= LEAST_CHANNELS &&
           FL_MAX(inputs, outputs) <= MOST_CHANNELS && inputs % FL_WIDE == 0 && outputs % FL_WIDE == 0;
}

/* A convolution that reads overlapping windows, and writes tiles that lie side by side. */
typedef struct {
    fl_tiles read, written, weights;
    int32_t tiles, slice; /* multiples of MOST_PARTS */
    int32_t parts;
    size_t weight_values, read_values, written_values; /* of their points */
} tiled;

static fl_tiles tiles_of(fl_shape shape, int32_t side, int32_t step, int64_t padding, fl_shape written) {
    return (fl_tiles){.height = (int32_t)shape.height,
                      .width = (int32_t)shape.width,
                      .channels = (int32_t)shape.channels,
                      .side = side,
                      .step = step,
                      .padding = (int32_t)padding,
                      .down = (int32_t)fl_divide_up(written.height, step),
                      .across = (int32_t)fl_divide_up(written.width, step)};
}

static int32_t round_to_parts(int64_t tiles) {
    return (int32_t)fl_divide_up(tiles, MOST_PARTS) * MOST_PARTS;
}

/* The input's gradient is a convolution of the output's, with the weights flipped. */
static tiled tile(const fl_cudnn_slide *slide, bool is_reversed) {
    const int32_t kernel = (int32_t)slide->window.kernel, step = FL_POINTS + 1 - kernel;
    const fl_shape input = slide->input.shape, output = slide->output.shape;
    const fl_shape read = is_reversed ? output : input, written = is_reversed ? input : output;
    const fl_shape weight = {input.channels, kernel, kernel};
    const int64_t padding = is_reversed ? kernel - 1 - slide->window.padding : slide->window.padding;
    tiled it = {.read = tiles_of(read, FL_POINTS, step, padding, written),
                .written = tiles_of(written, step, step, 0, written),
                .weights = tiles_of(weight, kernel, kernel, 0, weight)};
    it.read.pictures = it.written.pictures = (int32_t)slide->input.rows;
    it.weights.pictures = it.weights.count = (int32_t)output.channels;
    it.weights.is_weight = true;
    it.tiles = round_to_parts(slide->input.rows * it.written.down * it.written.across);
    it.slice =
        FL_MIN(it.tiles, round_to_parts(FL_SLICE_VALUES / MATRICES / (input.channels + output.channels)));
    for (it.parts = 1; it.parts < MOST_PARTS && it.parts * input.channels * output.channels < ENOUGH_WEIGHTS;)
        it.parts *= 2;
    it.weight_values = (size_t)(input.channels * output.channels * MATRICES * it.parts);
    it.read_values = (size_t)(MATRICES * read.channels * it.slice);
    it.written_values = (size_t)(MATRICES * written.channels * it.slice);
    return it;
}

static size_t values_of(tiled it) {
    return it.weight_values + it.read_values + it.written_values;
}

size_t fl_winograd_scratch(const fl_cudnn_slide *slide) {
    return FL_LEAST_SCRATCH +
           FL_MAX(values_of(tile(slide, false)), values_of(tile(slide, true))) * sizeof(float);
}

static int64_t blocks_of(fl_tiles tiles) {
    return fl_blocks_for((int64_t)tiles.count * tiles.channels);
}

static void to_points(fl_cuda_lane *lane, const float *pictures, fl_tiles tiles, bool flips, float *points) {
    fl_cuda_launch(lane, &fl_cuda_to_points, blocks_of(tiles),
                   &(fl_cuda_to_points_arguments){pictures, points, tiles, flips});
}

static void from_points(fl_cuda_lane *lane, const float *points, fl_tiles tiles, int32_t parts,
                        fl_cuda_sink to) {
    fl_cuda_launch(lane, &fl_cuda_from_points, blocks_of(tiles),
                   &(fl_cuda_from_points_arguments){points, to.values, tiles, parts, to.adds});
}

static fl_cuda_matrix matrix_of(const float *points, fl_tiles tiles) {
    return fl_cuda_dense(points, tiles.count, tiles.channels);
}

void fl_winograd_convolve(fl_cuda_lane *lane, fl_cudnn_direction direction, const fl_cudnn_slide *slide,
                          const float *first, const float *second, fl_cuda_sink to) {
    if (!to.values)
        return;
    const bool is_reversed = direction == FL_TO_INPUT;
    tiled it = tile(slide, is_reversed);
    float *weights = fl_cuda_spare_scratch(lane);
    float *read = weights + it.weight_values, *written = read + it.read_values;
    const fl_cuda_matrix weight_matrix = matrix_of(weights, it.weights);
    const int32_t even_slice = round_to_parts(fl_divide_up(it.tiles, fl_divide_up(it.tiles, it.slice)));
    if (direction != FL_TO_WEIGHTS)
        to_points(lane, is_reversed ? first : second, it.weights, is_reversed, weights);
    for (int32_t done = 0; done < it.tiles; done += even_slice) {
        it.read.first = it.written.first = done;
        it.read.count = it.written.count = FL_MIN(even_slice, it.tiles - done);
        to_points(lane, is_reversed ? second : first, it.read, false, read);
        if (direction == FL_TO_WEIGHTS) {
            to_points(lane, second, it.written, false, written);
            const int32_t rows = it.read.count / it.parts;
            fl_cuda_multiply_each(lane, MATRICES * it.parts,
                                  fl_cuda_transposed(fl_cuda_dense(written, rows, it.written.channels)),
                                  fl_cuda_dense(read, rows, it.read.channels),
                                  (fl_cuda_sink){weights, done > 0});
            continue;
        }
        fl_cuda_multiply_each(lane, MATRICES, matrix_of(read, it.read),
                              is_reversed ? weight_matrix : fl_cuda_transposed(weight_matrix),
                              (fl_cuda_sink){written, false});
        from_points(lane, written, it.written, 1, to);
    }
    if (direction == FL_TO_WEIGHTS)
        from_points(lane, weights, it.weights, it.parts, to);
}
