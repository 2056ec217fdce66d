#include "trainer/learner/task.h"

#include "datasets/framing.h"
#include "datasets/images.h"
#include "datasets/table_rows.h"
#include "nn/graph.h"

#include <math.h>
#include <string.h>

enum { PIXEL_DIVISOR = 255 };

static json_t *write_image_input(const fl_data_shape *shape) {
    const char *style = shape->style == FL_LIGHT_ON_DARK ? NULL : fl_picture_style_name(shape->style);
    return json_pack("{s:[I, I, I], s:{s:i, s:s*}}", "input", (json_int_t)shape->channels,
                     (json_int_t)shape->height, (json_int_t)shape->width, "preprocessing", "divide_by",
                     PIXEL_DIVISOR, "pictures", style);
}

/* To pass over an unknown step would feed the model other values than it was trained on. */
static fl_status refuse_preprocessing(const char *known, fl_error *error) {
    return FL_REJECT(error, "the model card's preprocessing is not %s, the only kind that Flurry %s applies",
                     known, FL_VERSION);
}

static fl_status read_vocabulary(const json_t *card, fl_data_shape *shape, fl_error *error) {
    const json_t *labels = json_object_get(card, "labels");
    shape->classes = (int64_t)json_array_size(labels);
    FL_TRY(fl_vocabulary_new(&shape->vocabulary, error));
    for (size_t i = 0; i < json_array_size(labels); i++) {
        const char *id = json_string_value(json_array_get(labels, i));
        int32_t index = 0;
        FL_TRY(fl_vocabulary_add(shape->vocabulary, id, &index, error));
        if ((size_t)index != i)
            return FL_REJECT(error, "the model card lists the item '%s' twice", id);
    }
    return FL_OK;
}

static fl_status read_image_input(const json_t *card, fl_data_shape *shape, fl_error *error) {
    json_int_t sizes[3] = {0};
    if (json_unpack(json_object_get(card, "input"), "[III!]", &sizes[0], &sizes[1], &sizes[2]) != 0)
        return FL_REJECT(error, "the model card's input is not [channels, height, width]");
    *shape = (fl_data_shape){.kind = FL_SAMPLE_IMAGE,
                             .channels = sizes[0],
                             .height = sizes[1],
                             .width = sizes[2],
                             .classes = (int64_t)json_array_size(json_object_get(card, "labels"))};
    const json_t *steps = json_object_get(card, "preprocessing");
    const json_t *style = json_object_get(steps, "pictures");
    if (json_object_size(steps) != (style ? 2 : 1) ||
        (style && fl_picture_style_find(json_string_value(style), &shape->style, error) != FL_OK) ||
        json_number_value(json_object_get(steps, "divide_by")) != PIXEL_DIVISOR)
        return refuse_preprocessing("{\"divide_by\": 255}", error);
    fl_status status = read_vocabulary(card, shape, error);
    if (status == FL_INVALID) /* labels that repeat can still be shown, though not looked up */
        fl_data_shape_free(shape);
    return status == FL_INVALID ? FL_OK : status;
}

static size_t image_figures(const fl_totals *totals, bool training, fl_figure figures[FL_MAX_FIGURES]) {
    (void)training;
    figures[0] = (fl_figure){"loss", totals->loss, (double)totals->samples};
    figures[1] = (fl_figure){"accuracy", (double)totals->correct, (double)totals->samples};
    return 2;
}

size_t fl_append_top_k(const fl_graph *graph, const fl_totals *totals, fl_figure figures[FL_MAX_FIGURES],
                       size_t count) {
    if (graph->objective.top_k > 0)
        figures[count++] = (fl_figure){"top_k_accuracy", (double)totals->in_top_k, (double)totals->samples};
    return count;
}

static json_t *write_session_input(const fl_data_shape *shape) {
    (void)shape;
    return json_pack("{s:s, s:{}}", "input", "sessions", "preprocessing");
}

static fl_status read_session_input(const json_t *card, fl_data_shape *shape, fl_error *error) {
    const char *input = json_string_value(json_object_get(card, "input"));
    if (!input || strcmp(input, "sessions") != 0)
        return FL_REJECT(error, "the model card's input is not \"sessions\"");
    const json_t *steps = json_object_get(card, "preprocessing");
    if (!json_is_object(steps) || json_object_size(steps) != 0)
        return refuse_preprocessing("{}", error);
    *shape = (fl_data_shape){.kind = FL_SAMPLE_SESSION};
    return read_vocabulary(card, shape, error);
}

static size_t session_figures(const fl_totals *totals, bool training, fl_figure figures[FL_MAX_FIGURES]) {
    _Static_assert(FL_RANK_CUTOFF == 20, "the metrics' names hold the cut-off");
    figures[0] = (fl_figure){"loss", totals->loss, (double)(totals->samples - totals->unknown)};
    figures[1] = (fl_figure){"recall_at_20", (double)totals->correct, (double)totals->samples};
    figures[2] = (fl_figure){"mrr_at_20", totals->reciprocal_ranks, (double)totals->samples};
    return training ? 1 : 3;
}

static json_t *write_text_input(const fl_data_shape *shape) {
    return json_pack("{s:s, s:{s:I}}", "input", "text", "preprocessing", "num_steps",
                     (json_int_t)shape->steps);
}

static fl_status read_text_input(const json_t *card, fl_data_shape *shape, fl_error *error) {
    const json_t *steps = json_object_get(card, "preprocessing");
    *shape = (fl_data_shape){.kind = FL_SAMPLE_TEXT,
                             .steps = json_integer_value(json_object_get(steps, "num_steps"))};
    if (json_object_size(steps) != 1 || shape->steps < 1)
        return refuse_preprocessing("{\"num_steps\": N}", error);
    return read_vocabulary(card, shape, error);
}

static size_t text_figures(const fl_totals *totals, bool training, fl_figure figures[FL_MAX_FIGURES]) {
    (void)training;
    figures[0] = (fl_figure){"loss", totals->loss, (double)totals->samples};
    figures[1] = (fl_figure){"exp:perplexity", totals->loss, (double)totals->samples};
    return 2;
}

static json_t *write_channels(const float values[3]) {
    json_t *list = json_array();
    for (int i = 0; i < 3; i++)
        json_array_append_new(list, json_real(round(values[i] * 1e6) / 1e6));
    return list;
}

static bool has_channels(const json_t *list, const float values[3]) {
    bool same = json_array_size(list) == 3;
    for (size_t i = 0; same && i < 3; i++)
        same = fabs(json_number_value(json_array_get(list, i)) - values[i]) < 1e-6;
    return same;
}

static json_t *write_scene_input(const fl_data_shape *shape) {
    (void)shape;
    return json_pack("{s:s, s:{s:i, s:o, s:o}}", "input", "pictures", "preprocessing", "divide_by",
                     PIXEL_DIVISOR, "mean", write_channels(fl_pixel_mean), "std",
                     write_channels(fl_pixel_deviation));
}

static fl_status read_scene_input(const json_t *card, fl_data_shape *shape, fl_error *error) {
    const char *input = json_string_value(json_object_get(card, "input"));
    if (!input || strcmp(input, "pictures") != 0)
        return FL_REJECT(error, "the model card's input is not \"pictures\"");
    const json_t *steps = json_object_get(card, "preprocessing");
    if (json_object_size(steps) != 3 ||
        json_number_value(json_object_get(steps, "divide_by")) != PIXEL_DIVISOR ||
        !has_channels(json_object_get(steps, "mean"), fl_pixel_mean) ||
        !has_channels(json_object_get(steps, "std"), fl_pixel_deviation))
        return refuse_preprocessing("division by 255 with ImageNet's mean and std", error);
    return fl_scenes_shape_from_json(json_object_get(card, "labels"), shape, error);
}

static size_t scene_figures(const fl_totals *totals, bool training, fl_figure figures[FL_MAX_FIGURES]) {
    static const char *const names[FL_LOSS_PARTS] = {[FL_LOSS_OBJECTNESS] = "loss_objectness",
                                                     [FL_LOSS_PROPOSAL_BOX] = "loss_rpn_box_reg",
                                                     [FL_LOSS_CLASS] = "loss_classifier",
                                                     [FL_LOSS_BOX] = "loss_box_reg"};
    figures[0] = (fl_figure){"loss", totals->loss, (double)totals->samples};
    for (int part = 0; part < FL_LOSS_PARTS; part++)
        figures[1 + part] = (fl_figure){names[part], totals->parts[part], (double)totals->samples};
    return training ? 1 + FL_LOSS_PARTS : 0;
}

static json_t *write_table_input(const fl_data_shape *shape) {
    return json_pack("{s:s, s:o}", "input", "table", "preprocessing",
                     json_deep_copy(shape->table->description));
}

static fl_status read_table_input(const json_t *card, fl_data_shape *shape, fl_error *error) {
    const char *input = json_string_value(json_object_get(card, "input"));
    if (!input || strcmp(input, "table") != 0)
        return FL_REJECT(error, "the model card's input is not \"table\"");
    FL_TRY(fl_table_shape_from_json(json_object_get(card, "preprocessing"), shape, error));
    if (!shape->table->label || (int64_t)json_array_size(json_object_get(card, "labels")) != shape->classes)
        return FL_REJECT(error, "the model card's labels do not go with its label column");
    return FL_OK;
}

const fl_task_type *fl_task_type_of(fl_sample_kind kind) {
    static const fl_task_type types[] = {
        [FL_SAMPLE_IMAGE] = {write_image_input, read_image_input, image_figures},
        [FL_SAMPLE_SESSION] = {write_session_input, read_session_input, session_figures},
        [FL_SAMPLE_SCENE] = {write_scene_input, read_scene_input, scene_figures},
        [FL_SAMPLE_TEXT] = {write_text_input, read_text_input, text_figures},
        [FL_SAMPLE_TABLE] = {write_table_input, read_table_input, NULL},
    };
    return &types[kind];
}
