/* Gives activations their buffers. With channels last, those that are never needed at the same time share
 * one. Each starts at the start of its buffer, so a pass on a small picture touches few pages. */
#include "nn/cpu/engine.h"

#include <stdlib.h>

/* Time runs in steps: the input, each operation forward, the loss, and each operation backward. */
typedef struct {
    float **buffer; /* NULL if nothing is wanted */
    int64_t size;
    size_t first, last;
    size_t host; /* the request whose room it uses */
    float *room;
} request;

static size_t forward_step(size_t operation) {
    return 1 + operation;
}

static size_t loss_step(const fl_engine *engine) {
    return 1 + engine->operation_count;
}

static size_t backward_step(const fl_engine *engine, size_t operation) {
    return 2 * loss_step(engine) - forward_step(operation);
}

/* The request for an activation's values. That for its gradient follows it. */
static request *requests_of(const fl_engine *engine, request *requests, const fl_activation *activation) {
    return &requests[2 * (activation - engine->activations)];
}

static void use(request *wanted, float **buffer, int64_t size, size_t step) {
    if (!wanted->buffer)
        *wanted = (request){.buffer = buffer, .size = size, .first = step, .last = step};
    wanted->first = FL_MIN(wanted->first, step);
    wanted->last = FL_MAX(wanted->last, step);
}

static void use_values(const fl_engine *engine, request *requests, fl_activation *activation, size_t step) {
    use(requests_of(engine, requests, activation), &activation->values, activation->rows * activation->stride,
        step);
}

static void use_gradient(const fl_engine *engine, request *requests, fl_activation *activation, size_t step) {
    const int64_t size = activation->support ? engine->settings.max_anchors * activation->pitch
                                             : activation->rows * activation->stride;
    if (activation->needs_gradient)
        use(requests_of(engine, requests, activation) + 1, &activation->gradient, size, step);
}

static void list_uses(const fl_engine *engine, request *requests, size_t index) {
    const fl_operation *operation = &engine->operations[index];
    const size_t forth = forward_step(index), back = backward_step(engine, index);
    for (size_t i = 0; i < operation->input_count; i++) {
        use_values(engine, requests, operation->inputs[i], forth);
        use_gradient(engine, requests, operation->inputs[i], back);
        if (operation->goes_back && operation->keeps_inputs[i])
            use_values(engine, requests, operation->inputs[i], back);
    }
    if (fl_is_scores(operation->nodes->layer.kind))
        return;
    use_values(engine, requests, operation->output, forth);
    use_gradient(engine, requests, operation->output, back);
    if (operation->goes_back && operation->keeps_output)
        use_values(engine, requests, operation->output, back);
}

static int compare_sizes(const void *one, const void *other) {
    const request *a = one, *b = other;
    if (a->size != b->size)
        return a->size > b->size ? -1 : 1;
    return (a->first > b->first) - (a->first < b->first);
}

/* Whether the request overlaps with no earlier one that uses the host's room. */
static bool fits(const request *requests, size_t index, size_t host) {
    for (const request *other = requests + host; other < requests + index; other++)
        if (other->host == host && other->first <= requests[index].last &&
            requests[index].first <= other->last)
            return false;
    return true;
}

void fl_engine_reserve_activations(fl_engine *engine) {
    const size_t count = 2 * engine->graph->count;
    request *requests = fl_memory_reserve(&engine->memory, (int64_t)count, sizeof *requests);
    if (!requests)
        return;
    use_values(engine, requests, &engine->activations[0], 0);
    for (size_t i = 0; i < engine->operation_count; i++)
        list_uses(engine, requests, i);
    if (engine->graph->sample_kind == FL_SAMPLE_IMAGE || engine->graph->sample_kind == FL_SAMPLE_TABLE) {
        fl_activation *logits = &engine->activations[engine->graph->count - 1];
        use_values(engine, requests, logits, loss_step(engine));
        use_gradient(engine, requests, logits, loss_step(engine));
    }

    qsort(requests, count, sizeof *requests, compare_sizes);
    for (size_t i = 0; i < count; i++) {
        size_t host = engine->channels_last ? 0 : i;
        while (host < i && !(requests[host].host == host && fits(requests, i, host)))
            host++;
        requests[i].host = host;
        if (!requests[i].buffer)
            continue;
        if (host == i)
            requests[i].room = fl_memory_floats(&engine->memory, requests[i].size);
        *requests[i].buffer = requests[host].room;
    }
}
