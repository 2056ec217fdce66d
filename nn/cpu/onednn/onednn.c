/* The only file that includes oneDNN. It builds with versions 2.6 and 3. */
#include "nn/cpu/onednn/onednn.h"

#include <dnnl.h>
#include <dnnl_debug.h>
#include <omp.h>
#include <stdlib.h>

#define CHECK(call)                                                                                          \
    do {                                                                                                     \
        const dnnl_status_t checked = (call);                                                                \
        if (checked != dnnl_success)                                                                         \
            return checked;                                                                                  \
    } while (0)

enum { INPUT = FL_PASS_INPUT, WEIGHT = FL_PASS_WEIGHT, BIAS = FL_PASS_BIAS, OUTPUT = FL_PASS_OUTPUT };

#if DNNL_VERSION_MAJOR >= 3

typedef dnnl_memory_desc_t format;
#define REFER(held) (held)
#define make_format dnnl_memory_desc_create_with_tag

static void free_format(format *held) {
    dnnl_memory_desc_destroy(*held);
}

static dnnl_status_t describe(dnnl_primitive_desc_t *made, dnnl_engine_t engine, fl_pass_kind kind,
                              const format *f, const dnnl_dims_t stride, const dnnl_dims_t padding,
                              const_dnnl_primitive_desc_t forward, const_dnnl_primitive_attr_t attributes) {
    const dnnl_alg_kind_t direct = dnnl_convolution_direct;
    if (kind == FL_PASS_FORWARD)
        return dnnl_convolution_forward_primitive_desc_create(made, engine, dnnl_forward_training, direct,
                                                              f[INPUT], f[WEIGHT], f[BIAS], f[OUTPUT], stride,
                                                              NULL, padding, padding, attributes);
    if (kind == FL_PASS_TO_WEIGHTS)
        return dnnl_convolution_backward_weights_primitive_desc_create(
            made, engine, direct, f[INPUT], f[WEIGHT], f[BIAS], f[OUTPUT], stride, NULL, padding, padding,
            forward, attributes);
    return dnnl_convolution_backward_data_primitive_desc_create(made, engine, direct, f[INPUT], f[WEIGHT],
                                                                f[OUTPUT], stride, NULL, padding, padding,
                                                                forward, attributes);
}

#else

typedef dnnl_memory_desc_t format;
typedef const dnnl_memory_desc_t *const_dnnl_memory_desc_t;
#define REFER(held) (&(held))
#define make_format dnnl_memory_desc_init_by_tag

static void free_format(format *held) {
    (void)held;
}

static dnnl_status_t describe(dnnl_primitive_desc_t *made, dnnl_engine_t engine, fl_pass_kind kind,
                              const format *f, const dnnl_dims_t stride, const dnnl_dims_t padding,
                              const_dnnl_primitive_desc_t forward, const_dnnl_primitive_attr_t attributes) {
    const dnnl_alg_kind_t direct = dnnl_convolution_direct;
    dnnl_convolution_desc_t what;
    if (kind == FL_PASS_FORWARD)
        CHECK(dnnl_convolution_forward_desc_init(&what, dnnl_forward_training, direct, &f[INPUT], &f[WEIGHT],
                                                 &f[BIAS], &f[OUTPUT], stride, padding, padding));
    else if (kind == FL_PASS_TO_WEIGHTS)
        CHECK(dnnl_convolution_backward_weights_desc_init(&what, direct, &f[INPUT], &f[WEIGHT], &f[BIAS],
                                                          &f[OUTPUT], stride, padding, padding));
    else
        CHECK(dnnl_convolution_backward_data_desc_init(&what, direct, &f[INPUT], &f[WEIGHT], &f[OUTPUT],
                                                       stride, padding, padding));
    return dnnl_primitive_desc_create(made, &what, attributes, engine, forward);
}

#endif

/* What each operand is to each pass; zero if it takes no part. */
static const struct role {
    int argument;
    bool is_result;
} roles[FL_PASS_COUNT][FL_PASS_OPERANDS] = {
    [FL_PASS_FORWARD] = {{DNNL_ARG_SRC, false},
                         {DNNL_ARG_WEIGHTS, false},
                         {DNNL_ARG_BIAS, false},
                         {DNNL_ARG_DST, true}},
    [FL_PASS_TO_WEIGHTS] = {{DNNL_ARG_SRC, false},
                            {DNNL_ARG_DIFF_WEIGHTS, true},
                            {DNNL_ARG_DIFF_BIAS, true},
                            {DNNL_ARG_DIFF_DST, false}},
    [FL_PASS_TO_INPUT] = {{DNNL_ARG_DIFF_SRC, true},
                          {DNNL_ARG_WEIGHTS, false},
                          {0, false},
                          {DNNL_ARG_DIFF_DST, false}},
};

/* A primitive with scratch memory of its own. oneDNN's shared kind ties a primitive to one thread. */
typedef struct {
    dnnl_primitive_desc_t description;
    dnnl_primitive_t primitive;
    dnnl_exec_arg_t arguments[FL_PASS_OPERANDS + 1];
    int count;
    dnnl_memory_t scratch;
} step;

struct fl_pass {
    fl_pass_kind kind;
    fl_memory *memory;
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    dnnl_primitive_attr_t attributes;
    dnnl_primitive_desc_t forward; /* guides a backward pass's choice of layouts */
    format plain_formats[FL_PASS_OPERANDS], open_formats[FL_PASS_OPERANDS];
    dnnl_memory_t plain[FL_PASS_OPERANDS], packed[FL_PASS_OPERANDS];
    step convolution, reorders[FL_PASS_OPERANDS];
};

static dnnl_status_t add_buffer(fl_pass *pass, step *to, int argument, dnnl_memory_t *buffer) {
    const_dnnl_memory_desc_t layout =
        dnnl_primitive_desc_query_md(to->description, dnnl_query_exec_arg_md, argument);
    /* oneDNN's kernels may load a whole vector at the last value. */
    const size_t bytes = dnnl_memory_desc_get_size(layout) + fl_float_bytes(FL_LINE);
    void *room = fl_memory_reserve(pass->memory, (int64_t)bytes, 1);
    CHECK(room ? dnnl_memory_create(buffer, layout, pass->engine, room) : dnnl_out_of_memory);
    to->arguments[to->count++] = (dnnl_exec_arg_t){argument, *buffer};
    return dnnl_success;
}

static dnnl_status_t compile(fl_pass *pass, step *described) {
    CHECK(add_buffer(pass, described, DNNL_ARG_SCRATCHPAD, &described->scratch));
    return dnnl_primitive_create(&described->primitive, described->description);
}

/* Gives the operand a buffer in the convolution's layout, and a reorder between that and PyTorch's. */
static dnnl_status_t add_operand(fl_pass *pass, int operand, struct role role) {
    CHECK(add_buffer(pass, &pass->convolution, role.argument, &pass->packed[operand]));
    CHECK(dnnl_memory_create(&pass->plain[operand], REFER(pass->plain_formats[operand]), pass->engine,
                             DNNL_MEMORY_NONE));
    dnnl_memory_t from = role.is_result ? pass->packed[operand] : pass->plain[operand];
    dnnl_memory_t to = role.is_result ? pass->plain[operand] : pass->packed[operand];
    const_dnnl_memory_desc_t from_layout, to_layout;
    CHECK(dnnl_memory_get_memory_desc(from, &from_layout));
    CHECK(dnnl_memory_get_memory_desc(to, &to_layout));
    step *reorder = &pass->reorders[operand];
    *reorder = (step){.arguments = {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}}, .count = 2};
    CHECK(dnnl_reorder_primitive_desc_create(&reorder->description, from_layout, pass->engine, to_layout,
                                             pass->engine, pass->attributes));
    return compile(pass, reorder);
}

static dnnl_status_t build(fl_pass *pass, const fl_operation *operation) {
    const fl_shape in = operation->input->shape, out = operation->output->shape;
    const fl_window window = operation->nodes->layer.window;
    const dnnl_dims_t stride = {window.stride, window.stride}, padding = {window.padding, window.padding};
    const dnnl_dims_t shapes[FL_PASS_OPERANDS] = {
        [INPUT] = {1, in.channels, in.height, in.width},
        [WEIGHT] = {out.channels, in.channels, window.kernel, window.kernel},
        [BIAS] = {out.channels},
        [OUTPUT] = {1, out.channels, out.height, out.width},
    };
    CHECK(dnnl_engine_create(&pass->engine, dnnl_cpu, 0));
    CHECK(dnnl_stream_create(&pass->stream, pass->engine, dnnl_stream_default_flags));
    CHECK(dnnl_primitive_attr_create(&pass->attributes));
    CHECK(dnnl_primitive_attr_set_scratchpad_mode(pass->attributes, dnnl_scratchpad_mode_user));
    for (int i = 0; i < FL_PASS_OPERANDS; i++) {
        const int rank = i == BIAS ? 1 : 4;
        CHECK(
            make_format(&pass->plain_formats[i], rank, shapes[i], dnnl_f32, i == BIAS ? dnnl_a : dnnl_abcd));
        CHECK(make_format(&pass->open_formats[i], rank, shapes[i], dnnl_f32, dnnl_format_tag_any));
    }
    if (pass->kind != FL_PASS_FORWARD)
        CHECK(describe(&pass->forward, pass->engine, FL_PASS_FORWARD, pass->open_formats, stride, padding,
                       NULL, pass->attributes));
    CHECK(describe(&pass->convolution.description, pass->engine, pass->kind, pass->open_formats, stride,
                   padding, pass->forward, pass->attributes));
    for (int i = 0; i < FL_PASS_OPERANDS; i++)
        if (roles[pass->kind][i].argument)
            CHECK(add_operand(pass, i, roles[pass->kind][i]));
    return compile(pass, &pass->convolution);
}

fl_status fl_pass_new(const fl_operation *operation, fl_pass_kind kind, fl_pass **pass, fl_error *error) {
    *pass = calloc(1, sizeof **pass);
    if (!*pass)
        return FL_NO_MEMORY(error);
    (*pass)->kind = kind;
    (*pass)->memory = &operation->engine->memory;
    const int threads = omp_get_max_threads();
    omp_set_num_threads(1);
    const dnnl_status_t status = build(*pass, operation);
    omp_set_num_threads(threads);
    if (status != dnnl_success)
        return FL_FAIL(error, "layer %s: oneDNN reports %s", operation->nodes->name, dnnl_status2str(status));
    return FL_OK;
}

static void free_step(step *done) {
    dnnl_primitive_destroy(done->primitive);
    dnnl_primitive_desc_destroy(done->description);
    dnnl_memory_destroy(done->scratch);
}

void fl_pass_free(fl_pass *pass) {
    if (!pass)
        return;
    free_step(&pass->convolution);
    for (int i = 0; i < FL_PASS_OPERANDS; i++) {
        free_step(&pass->reorders[i]);
        dnnl_memory_destroy(pass->plain[i]);
        dnnl_memory_destroy(pass->packed[i]);
        free_format(&pass->plain_formats[i]);
        free_format(&pass->open_formats[i]);
    }
    dnnl_primitive_desc_destroy(pass->forward);
    dnnl_primitive_attr_destroy(pass->attributes);
    dnnl_stream_destroy(pass->stream);
    if (pass->engine)
        dnnl_engine_destroy(pass->engine);
    free(pass);
}

static dnnl_status_t execute(const fl_pass *pass, const step *ready) {
    return dnnl_primitive_execute(ready->primitive, pass->stream, ready->count, ready->arguments);
}

static dnnl_status_t run(fl_pass *pass, float *const *operands, bool same_weights) {
    const struct role *role = roles[pass->kind];
    for (int i = 0; i < FL_PASS_OPERANDS; i++) {
        if (!role[i].argument)
            continue;
        CHECK(dnnl_memory_set_data_handle(pass->plain[i], operands[i]));
        if (!role[i].is_result && !(i == WEIGHT && same_weights))
            CHECK(execute(pass, &pass->reorders[i]));
    }
    CHECK(execute(pass, &pass->convolution));
    for (int i = 0; i < FL_PASS_OPERANDS; i++)
        if (role[i].is_result)
            CHECK(execute(pass, &pass->reorders[i]));
    return dnnl_stream_wait(pass->stream);
}

bool fl_pass_run(fl_pass *pass, float *const operands[FL_PASS_OPERANDS], bool same_weights) {
    const int threads = omp_get_max_threads();
    omp_set_num_threads(1);
    const dnnl_status_t status = run(pass, operands, same_weights);
    omp_set_num_threads(threads);
    return status == dnnl_success;
}
