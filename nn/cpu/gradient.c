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

static void sweep_in_parallel(fl_engine *engine, sweep job) {
    job.path = engine->path;
    for (size_t i = 0; i < engine->graph->layout.count; i++) {
        const fl_parameter *parameter = job.parameter = &engine->parameters[i];
        const int64_t size =
            parameter->sparse ? parameter->touched.count * parameter->packing.span : parameter->size;
        if (parameter->trains && parameter->gradient && size > 0)
            fl_team_run(engine->team, fl_team_parts(engine->team, size, SWEEP_COST), sweep_part, &job);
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

static void scale_values(sweep *job, int64_t offset, int64_t count) {
    float *gradient = job->parameter->gradient + offset;
    const float scale = job->scale;
    for (int64_t i = 0; i < count; i++)
        gradient[i] *= scale;
}

void fl_gradient_scale(fl_engine *engine, float scale) {
    sweep_in_parallel(engine, (sweep){.visit = scale_values, .scale = scale});
}

static void update_values(sweep *job, int64_t offset, int64_t count) {
    job->path->update(job->update, job->parameter, offset, job->parameter->gradient + offset, count);
}

void fl_gradient_apply(fl_engine *engine, const fl_update *update) {
    sweep_in_parallel(engine, (sweep){.visit = update_values, .update = update});
}
