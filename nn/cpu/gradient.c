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

double fl_gradient_norm(const fl_engine *engine) {
    sweep job = {.visit = add_squares, .path = engine->path};
    for (size_t i = 0; i < engine->graph->layout.count; i++) {
        job.parameter = &engine->parameters[i];
        if (job.parameter->trains)
            sweep_part(&job, (fl_part){0, 1});
    }
    return sqrt(job.squares);
}

static void update_values(sweep *job, int64_t offset, int64_t count) {
    job->path->update(job->update, job->parameter, offset, job->parameter->gradient + offset, job->scale,
                      count);
}

static void apply(fl_engine *engine, fl_parameter *parameter, const fl_update *update) {
    sweep job = {.visit = update_values,
                 .path = engine->path,
                 .parameter = parameter,
                 .update = update,
                 .scale = engine->gradient_scale};
    const int64_t size =
        parameter->sparse ? parameter->touched.count * parameter->packing.span : parameter->size;
    if (size > 0)
        fl_team_run(engine->team, fl_team_parts(engine->team, size, SWEEP_COST), sweep_part, &job);
}

void fl_gradient_apply(fl_engine *engine, const fl_update *update) {
    for (size_t i = 0; i < engine->graph->layout.count; i++)
        if (engine->parameters[i].trains && engine->parameters[i].gradient)
            apply(engine, &engine->parameters[i], update);
}

void fl_gradient_apply_now(fl_engine *engine, const fl_parameter *parameter, float *gradient) {
    fl_parameter whole = *parameter;
    whole.gradient = gradient;
    apply(engine, &whole, engine->fused_update);
}
