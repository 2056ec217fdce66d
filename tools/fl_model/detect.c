/* fl_model predict for detectors. */
#include "commands.h"
#include "drawing.h"

#include "base/log.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static void print_input(const fl_saved_model *model) {
    const fl_framing framing = fl_graph_framing(model->graph);
    printf("%-14s pictures, resized to a shorter side of %" PRId64 " and a longer of at most %" PRId64 "\n",
           "Input", framing.short_side, framing.long_side);
    char names[400] = "";
    bool whole = true;
    for (int64_t i = 0; whole && i < model->shape.classes; i++)
        whole = fl_append(names, sizeof names, "%s%s", i ? ", " : "",
                          fl_vocabulary_id(model->shape.vocabulary, (size_t)i));
    fl_make_printable(names);
    printf("%-14s %" PRId64 ": %s%s\n", "Classes", model->shape.classes, names, whole ? "" : "...");
}

static json_t *describe(const fl_saved_model *model, const fl_findings *findings) {
    json_t *objects = json_array();
    for (const fl_detection *one = findings->items; one < findings->items + findings->count; one++) {
        json_t *object = json_pack("{s:s, s:i, s:f, s:[f, f, f, f]}", "label",
                                   fl_vocabulary_id(model->shape.vocabulary, (size_t)one->label), "class",
                                   one->label, "score", (double)one->score, "box", (double)one->box.left,
                                   (double)one->box.top, (double)one->box.right, (double)one->box.bottom);
        if (json_array_append_new(objects, object) != 0) {
            json_decref(objects);
            return NULL;
        }
    }
    return objects;
}

static void print_findings(const fl_saved_model *model, const char *path, const fl_findings *findings) {
    char input[PATH_MAX];
    fl_format(input, sizeof input, "%s", path);
    fl_make_printable(input);
    for (const fl_detection *one = findings->items; one < findings->items + findings->count; one++) {
        char label[256];
        fl_format(label, sizeof label, "%s", fl_vocabulary_id(model->shape.vocabulary, (size_t)one->label));
        fl_make_printable(label);
        printf("%s\t%s\t%.4f\t%.1f\t%.1f\t%.1f\t%.1f\n", input, label, (double)one->score,
               (double)one->box.left, (double)one->box.top, (double)one->box.right, (double)one->box.bottom);
    }
}

/* Where drawings go. No drawing replaces an input, or another drawing of the same run. */
typedef struct {
    const char *folder;
    json_t *taken; /* an object, with a key for each such file's device and inode */
} gallery;

/* The key of an existing file in `taken`. */
static bool identify(const char *path, char key[48]) {
    struct stat about;
    return stat(path, &about) == 0 &&
           fl_format(key, 48, "%jx %jx", (uintmax_t)about.st_dev, (uintmax_t)about.st_ino);
}

static fl_status protect(gallery *self, const char *path, fl_error *error) {
    char key[48];
    return !identify(path, key) || json_object_set_new(self->taken, key, json_true()) == 0
               ? FL_OK
               : FL_NO_MEMORY(error);
}

static fl_status name_drawing(const gallery *self, const char *input, fl_path *path, fl_error *error) {
    const char *name = fl_path_name(input), *dot = strrchr(name, '.');
    const int stem = (int)(dot && dot > name ? (size_t)(dot - name) : strlen(name));
    char key[48];
    FL_TRY(fl_path_format(path, error, "%s/%.*s.png", self->folder, stem, name));
    for (int copy = 2; identify(path->text, key) && json_object_get(self->taken, key); copy++)
        FL_TRY(fl_path_format(path, error, "%s/%.*s-%d.png", self->folder, stem, name, copy));
    return FL_OK;
}

static fl_status draw(const fl_saved_model *model, gallery *drawings, const char *input,
                      const fl_findings *findings, fl_path *path, fl_error *error) {
    fl_image image;
    FL_TRY(name_drawing(drawings, input, path, error));
    FL_TRY(fl_image_read(input, &image, error));
    fl_status status = fl_draw_findings(&image, findings, model->shape.vocabulary, path->text, error);
    fl_image_free(&image);
    return status == FL_OK ? protect(drawings, path->text, error) : status;
}

static fl_status detect(const fl_saved_model *model, const fl_model_settings *settings, gallery *drawings,
                        const char *input, fl_error *error) {
    const fl_framing framing = fl_graph_framing(model->graph);
    fl_framed_picture picture;
    fl_findings findings;
    fl_status status = fl_framed_picture_read(input, &framing, &picture, error);
    const int32_t height = picture.height, width = picture.width;
    if (status == FL_OK)
        status = fl_find_objects(model->network, &picture.batch, height, width, &findings, error);
    fl_framed_picture_free(&picture);
    FL_TRY(status);
    while (findings.count > 0 && findings.items[findings.count - 1].score < settings->min_score)
        findings.count--;
    fl_path drawing;
    if (settings->draw)
        FL_TRY(draw(model, drawings, input, &findings, &drawing, error));
    if (settings->json)
        return fl_json_print(json_pack("{s:o, s:i, s:i, s:o, s:o*}", "input", fl_json_text(input), "width",
                                       width, "height", height, "objects", describe(model, &findings),
                                       "drawing", settings->draw ? fl_json_text(drawing.text) : NULL),
                             error);
    if (findings.count == 0)
        fl_log("%s: no object scores %g or more", input, settings->min_score);
    print_findings(model, input, &findings);
    return FL_OK;
}

static fl_status predict(fl_saved_model *model, const fl_model_settings *settings, fl_words inputs,
                         fl_error *error) {
    FL_TRY(fl_saved_model_start(model, settings, 1, error));
    if (settings->draw)
        FL_TRY(fl_folder_make(settings->draw, error));
    gallery drawings = {settings->draw, json_object()};
    fl_status status = FL_OK;
    for (size_t i = 0; status == FL_OK && settings->draw && i < inputs.count; i++)
        status = protect(&drawings, inputs.items[i], error);
    for (size_t i = 0; status == FL_OK && i < inputs.count; i++)
        status = detect(model, settings, &drawings, inputs.items[i], error);
    json_decref(drawings.taken);
    if (settings->draw)
        fl_drawing_finish();
    return status;
}

const fl_presenter fl_detector = {.print_input = print_input,
                                  .batch = 1,
                                  .evaluate = fl_eval_detector,
                                  .predict = predict,
                                  .finds_boxes = true};
