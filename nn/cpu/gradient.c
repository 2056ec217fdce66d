#include "nn/cpu/gradient.h"

#include <math.h>

/* A pass over one weight in memory takes about as long as this many multiply-adds in registers. */
enum { SWEEP_COST = 16 };

typedef struct sweep sweep;

struct sweep {
    void (*visit)(sweep *job, int64_t offset, int64_t count);
    const fl_cpu_path *path;
    fl_parameter *parameter;
    const fl_update *update;
    float scale;
    double squares;
};

static void sweep_part(void *context, fl_part part) {
    sweep *job = context;
    const fl_parameter *parameter = job->parameter;
    if (!parameter->sparse) {
        const fl_range range = fl_part_range(part, parameter->size, FL_LINE);
        job->visit(job, range.begin, range.end - range.begin);
        return;
    }
    const fl_range range = fl_part_range(part, parameter->touched.count, 1);
    for (int64_t i = range.begin; i < range.end; i++) {
        if (job->update && i + FL_ROWS_AHEAD < range.end)
            fl_parameter_prefetch_row(parameter, parameter->touched.rows[i + FL_ROWS_AHEAD], FL_PLANE_COUNT);
        job->visit(job, parameter->touched.rows[i] * parameter->packing.span, parameter->packing.span);
    }
}

static void add_squares(sweep *job, int64_t offset, int64_t count) {
    job->squares += job->path->sum_squares(job->parameter->gradient + offset, count);
}

/* How many values of its gradient are stored and count. */
static int64_t count_values(const fl_parameter *parameter) {
    if (!parameter->trains || !parameter->gradient)
        return 0;
    return parameter->sparse ? parameter->touched.count * parameter->packing.span : parameter->size;
}

static int64_t count_all_values(const fl_engine *engine) {
    int64_t count = 0;
    for (size_t i = 0; i < engine->graph->layout.count; i++)
        count += count_values(&engine->parameters[i]);
    return count;
}

/* A part takes the parameters whose middles lie in its share, so no sum depends on the number of threads. */
static void measure_part(void *context, fl_part part) {
    const fl_engine *engine = context;
    const fl_range share = fl_part_range(part, count_all_values(engine), 1);
    int64_t before = 0;
    for (size_t i = 0; i < engine->graph->layout.count; i++) {
        sweep job = {.visit = add_squares, .path = engine->path, .parameter = &engine->parameters[i]};
        const int64_t count = count_values(job.parameter), middle = before + count / 2;
        before += count;
        if (count > 0 && middle >= share.begin && middle < share.end) {
            sweep_part(&job, (fl_part){0, 1});
            job.parameter->squares = job.squares;
        }
    }
}

double fl_gradient_norm(fl_engine *engine) {
    fl_team_run(engine->team, fl_team_parts(engine->team, count_all_values(engine), 1), measure_part, engine);
    double squares = 0;
    for (size_t i = 0; i < engine->graph->layout.count; i++)
        if (count_values(&engine->parameters[i]) > 0)
            squares += engine->parameters[i].squares;
    return sqrt(squares);
}

static void run_sweep(fl_engine *engine, sweep job) {
    const int64_t size = count_values(job.parameter);
    job.path = engine->path;
    if (size > 0)
        fl_team_run(engine->team, fl_team_parts(engine->team, size, SWEEP_COST), sweep_part, &job);
}

static void add_values(sweep *job, int64_t offset, int64_t count) {
    job->path->add_scaled(job->parameter->sum + offset, job->parameter->gradient + offset, job->scale, count);
}

void fl_gradient_add_to_sum(fl_engine *engine, fl_parameter *parameter, float scale) {
    run_sweep(engine, (sweep){.visit = add_values, .parameter = parameter, .scale = scale});
}

static void update_values(sweep *job, int64_t offset, int64_t count) {
    job->path->update(job->update, job->parameter, offset, job->parameter->gradient + offset, job->scale,
                      count);
}

static void apply(fl_engine *engine, fl_parameter *parameter, const fl_update *update) {
    run_sweep(engine, (sweep){.visit = update_values,
                              .parameter = parameter,
                              .update = update,
                              .scale = engine->gradient_scale});
}

void fl_gradient_apply(fl_engine *engine, const fl_update *update) {
    for (size_t i = 0; i < engine->graph->layout.count; i++) {
        if (engine->parameters[i].planes[FL_OFFSETS])
            fl_parameter_touch_all(&engine->parameters[i]);
        apply(engine, &engine->parameters[i], update);
    }
}

void fl_gradient_apply_now(fl_engine *engine, const fl_parameter *parameter, float *gradient) {
    fl_parameter whole = *parameter;
    whole.gradient = gradient;
    apply(engine, &whole, engine->fused_update);
}
