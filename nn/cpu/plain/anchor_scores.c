/* The end of a detector's first stage, in either layout. Forward it sets out the scores for the host, and
 * backward it finds the two losses of the sampled anchors. */
#include "nn/cpu/loss.h"
#include "nn/cpu/plain/plain.h"

/* The inputs come in these pairs, one for each level. */
enum { OBJECTNESS, DELTAS, PAIR };

typedef struct {
    float *scores[FL_MAX_NODE_INPUTS]; /* by input: rows x pixels x channels */
} copies;

static size_t match(const fl_engine *engine, const fl_node *chain, size_t length) {
    (void)engine, (void)length;
    return chain->layer.kind == FL_LAYER_ANCHOR_SCORES;
}

static fl_status plan(fl_operation *operation, fl_error *error) {
    (void)error;
    fl_engine *engine = operation->engine;
    copies *self = operation->state = fl_memory_reserve(&engine->memory, 1, sizeof *self);
    fl_operation_keep_nothing(operation);
    for (size_t i = 0; self && i < operation->input_count; i++)
        self->scores[i] =
            fl_memory_floats(&engine->memory, operation->inputs[i]->rows * operation->inputs[i]->size);
    for (size_t i = 0; self && i < operation->input_count; i += PAIR)
        engine->levels[i / PAIR] = (fl_level_outputs){self->scores[i + OBJECTNESS], self->scores[i + DELTAS]};
    return FL_OK;
}

static void forward(fl_operation *operation) {
    const copies *self = operation->state;
    for (size_t i = 0; i < operation->input_count; i++) {
        const fl_activation input = *operation->inputs[i];
        float *to = self->scores[i];
        for (int64_t row = 0; row < input.rows; row++)
            for (int64_t pixel = 0; pixel < fl_activation_pixels(&input); pixel++)
                for (int64_t channel = 0; channel < input.shape.channels; channel++)
                    *to++ = input.values[row * input.stride + fl_activation_at(&input, channel, pixel)];
    }
}

/* Among those of all pictures. */
static int64_t pixel_of(const fl_activation *objectness, const fl_anchor_sample *sample) {
    return sample->picture * fl_activation_pixels(objectness) + sample->index / objectness->shape.channels;
}

static void list_pixels(const fl_operation *operation, size_t input) {
    const fl_detector_targets *targets = operation->engine->pass->targets;
    fl_pixel_set *set = operation->inputs[input]->support;
    set->count = 0;
    for (int64_t i = 0; i < targets->anchor_count; i++) {
        if ((size_t)targets->anchors[i].level != input / PAIR)
            continue;
        const int64_t pixel = pixel_of(operation->inputs[input / PAIR * PAIR], &targets->anchors[i]);
        if (set->count == 0 || set->pixels[set->count - 1] != pixel)
            set->pixels[set->count++] = pixel;
    }
}

static void add_gradient(const fl_activation *to, int64_t pixel, int64_t channel, float value) {
    const int64_t pixels = fl_activation_pixels(to);
    if (to->support)
        to->gradient[fl_pixel_set_find(to->support, pixel) * to->pitch + channel] += value;
    else if (to->gradient)
        to->gradient[pixel / pixels * to->stride + fl_activation_at(to, channel, pixel % pixels)] += value;
}

static void backward(fl_operation *operation) {
    fl_engine *engine = operation->engine;
    const fl_detector_targets *targets = engine->pass->targets;
    for (size_t i = 0; i < operation->input_count; i++)
        if (operation->inputs[i]->support)
            list_pixels(operation, i);
    fl_plain_begin_gradients(operation);

    const double share = 1 / (double)targets->anchor_count;
    double objectness = 0, box = 0;
    for (int64_t i = 0; i < targets->anchor_count; i++) {
        const fl_anchor_sample *sample = &targets->anchors[i];
        const fl_level_outputs *level = &engine->levels[sample->level];
        fl_activation *const *pair = &operation->inputs[(size_t)sample->level * PAIR];
        const int64_t pixel = pixel_of(pair[OBJECTNESS], sample);
        const int64_t kind = sample->index % pair[OBJECTNESS]->shape.channels;
        const int64_t anchor = sample->picture * pair[OBJECTNESS]->size + sample->index;
        float slope;
        objectness += fl_binary_cross_entropy(level->objectness[anchor], sample->is_object, &slope);
        add_gradient(pair[OBJECTNESS], pixel, kind, (float)(slope * share));
        for (int64_t d = 0; sample->is_object && d < FL_BOX_DELTAS; d++) {
            box += fl_box_loss(level->deltas[anchor * FL_BOX_DELTAS + d] - sample->deltas[d], &slope);
            add_gradient(pair[DELTAS], pixel, kind * FL_BOX_DELTAS + d, (float)(slope * share));
        }
    }
    fl_totals_add_part(&engine->totals, FL_LOSS_OBJECTNESS, objectness * share, engine->pass->batch->size);
    fl_totals_add_part(&engine->totals, FL_LOSS_PROPOSAL_BOX, box * share, engine->pass->batch->size);
}

const fl_operation_type fl_plain_anchor_scores = {match, plan, forward, backward, NULL};
