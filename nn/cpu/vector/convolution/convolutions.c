/* The path's table of convolutions: chooses a method, and shares the work among threads. */
#include "nn/cpu/vector/convolution/winograd.h"

#include <limits.h>

/* With up to this many weights, threads may each sum a gradient over their own pixels. */
enum { FEW_WEIGHTS = 1 << 18 };

/* A bias's gradient is summed in blocks of pixels, which keeps its rounding errors small. */
enum { BIAS_BLOCK = 64 };

fl_share fl_share_out(fl_part part, int64_t rows, int64_t grain, int64_t columns, int64_t row_cost,
                      int64_t column_cost) {
    int across = 1;
    int64_t least = INT64_MAX;
    for (int cuts = 1; cuts <= part.count; cuts++) {
        const int64_t height = FL_MIN(fl_round_up(fl_divide_up(rows, part.count / cuts), grain), rows);
        const int64_t width = FL_MIN(fl_round_up(fl_divide_up(columns, cuts), FL_PANEL), columns);
        const int64_t cost = (height + column_cost) * (width + row_cost);
        if (cost < least) {
            least = cost;
            across = cuts;
        }
    }
    const fl_share share = {fl_part_range((fl_part){part.index / across, part.count / across}, rows, grain),
                            fl_part_range((fl_part){part.index % across, across}, columns, FL_PANEL)};
    const bool idle = share.rows.begin == share.rows.end || share.columns.begin == share.columns.end;
    return idle ? (fl_share){{0, 0}, {0, 0}} : share;
}

static bool fits_winograd(const fl_convolution *convolution) {
    return convolution->window.kernel == 3 && convolution->window.stride == 1 &&
           convolution->input.channels >= FL_LINE / 2 &&
           convolution->input_pitch == fl_round_up(convolution->input.channels, FL_LINE);
}

typedef struct {
    const fl_convolution_method *method;
    int64_t items; /* tiles or pixels of the output */
    int parts;
} plan;

static plan make_plan(const fl_convolution *convolution) {
    /* Transforming the weights takes about as long as this many more tiles. */
    enum { WEIGHT_COST = 3 };
    const fl_pictures output = fl_output_pictures(convolution, NULL);
    const int64_t pixels = convolution->rows * output.height * output.width;
    const int64_t tiles = fl_count_tiles(convolution, &output);
    const int parts = fl_team_parts(convolution->team, pixels * fl_divide_up(output.pitch, FL_PANEL),
                                    fl_convolution_weight_count(convolution) / output.pitch * FL_LINE);
    if (fits_winograd(convolution) && (tiles + WEIGHT_COST) * FL_POINTS < pixels * FL_TAPS)
        return (plan){&fl_winograd_method, tiles, parts};
    return (plan){&fl_direct_method, pixels, parts};
}

/* A thread's room starts with its own weight gradient, if it may have one. */
static int64_t own_gradient_size(const fl_convolution *convolution) {
    const int64_t count = fl_convolution_weight_count(convolution);
    return count <= FEW_WEIGHTS ? count : 0;
}

static int64_t room_size(const fl_convolution *convolution) {
    const int64_t winograd = fits_winograd(convolution) ? fl_winograd_method.room(convolution) : 0;
    return own_gradient_size(convolution) + FL_MAX(fl_direct_method.room(convolution), winograd);
}

static float *room_of(const fl_convolution *convolution, int part) {
    return convolution->scratch + part * room_size(convolution);
}

static int64_t scratch_size(const fl_convolution *convolution) {
    return fl_team_parts(convolution->team, INT_MAX, INT_MAX) * room_size(convolution);
}

typedef struct {
    plan plan;
    fl_pass_part pass;
} pass_job;

static void run_pass_part(void *context, fl_part part) {
    const pass_job *job = context;
    fl_pass_part pass = job->pass;
    pass.part = part;
    pass.room = room_of(pass.convolution, part.index);
    job->plan.method->pass(&pass);
}

static void run_pass(fl_pass_part pass) {
    pass_job job = {make_plan(pass.convolution), pass};
    fl_team_run(pass.convolution->team, job.plan.parts, run_pass_part, &job);
}

/* Where each output pixel sees just its own, all pixels may as well be one line. */
static fl_convolution simplify(const fl_convolution *convolution) {
    fl_convolution simple = *convolution;
    if (simple.window.kernel == 1 && simple.window.stride == 1 && simple.window.padding == 0) {
        simple.input.width *= simple.rows * simple.input.height;
        simple.rows = simple.input.height = 1;
    }
    return simple;
}

static void forward(const fl_convolution *convolution, const float *input, const float *weights,
                    const fl_epilogue *epilogue, float *output) {
    const fl_convolution simple = simplify(convolution);
    run_pass((fl_pass_part){&simple, false, input, weights, *epilogue, .result = output});
}

static void input_gradient(const fl_convolution *convolution, const float *gradient, const float *weights,
                           const fl_epilogue *epilogue, float *result) {
    const fl_convolution simple = simplify(convolution);
    run_pass((fl_pass_part){&simple, true, gradient, weights, *epilogue, .result = result});
}

typedef struct {
    plan plan;
    fl_gradient_part whole;
    bool by_pixels;
    float *bias_gradient;
} gradient_job;

static void sum_bias_gradient(const gradient_job *job, fl_part part) {
    const fl_pictures output = fl_output_pictures(job->whole.convolution, job->whole.gradient);
    const int64_t pixels = job->whole.convolution->rows * output.height * output.width;
    const fl_range columns = fl_part_range(part, output.pitch, FL_LINE);
    if (!job->whole.adds)
        memset(job->bias_gradient + columns.begin, 0, fl_float_bytes(columns.end - columns.begin));
    for (int64_t first = 0; first < pixels; first += BIAS_BLOCK) {
        for (int64_t column = columns.begin; column < columns.end; column += FL_LANES) {
            fl_vector sums = fl_splat(0);
            for (int64_t pixel = first; pixel < FL_MIN(first + BIAS_BLOCK, pixels); pixel++)
                sums += fl_load(output.values + pixel * output.pitch + column);
            fl_store(job->bias_gradient + column, fl_load(job->bias_gradient + column) + sums);
        }
    }
}

static void run_gradient_part(void *context, fl_part part) {
    const gradient_job *job = context;
    fl_gradient_part mine = job->whole;
    float *room = room_of(mine.convolution, part.index);
    mine.room = room + own_gradient_size(mine.convolution);
    *(job->by_pixels ? &mine.of_pixels : &mine.of_weights) = part;
    if (job->by_pixels && part.index > 0) {
        mine.result = room;
        mine.adds = false;
    }
    job->plan.method->weight_gradient(&mine);
    if (job->bias_gradient)
        sum_bias_gradient(job, part);
}

static void add_own_gradients(void *context, fl_part part) {
    const gradient_job *job = context;
    const fl_range range = fl_part_range(part, own_gradient_size(job->whole.convolution), FL_LINE);
    float *total = job->whole.result;
    for (int other = 1; other < job->plan.parts; other++) {
        const float *own = room_of(job->whole.convolution, other);
        for (int64_t i = range.begin; i < range.end; i += FL_LANES)
            fl_store(total + i, fl_load(total + i) + fl_load(own + i));
    }
}

static void weight_gradient(const fl_convolution *convolution, const float *input, const float *gradient,
                            bool adds, float *result, float *bias_gradient) {
    /* With fewer items for each thread, adding up their gradients would outweigh finding them. */
    enum { ENOUGH_ITEMS = 32 };
    const fl_convolution simple = simplify(convolution);
    const int64_t own_size = own_gradient_size(&simple);
    gradient_job job = {.plan = make_plan(&simple),
                        .whole = {&simple, input, gradient, {0, 1}, {0, 1}, adds, .result = result},
                        .bias_gradient = bias_gradient};
    job.by_pixels = own_size > 0 && job.plan.parts > 1 && job.plan.items >= ENOUGH_ITEMS * job.plan.parts;
    fl_team_run(simple.team, job.plan.parts, run_gradient_part, &job);
    if (job.by_pixels)
        fl_team_run(simple.team, fl_team_parts(simple.team, own_size, FL_LINE), add_own_gradients, &job);
}

const fl_convolution_kernels FL_ON_PATH(fl_convolutions) = {scratch_size, forward, input_gradient,
                                                            weight_gradient};
