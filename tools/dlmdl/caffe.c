/* The Caffe target. Training, testing and deployment each get a net: OpenCV's importer knows no phases. */
#include "base/file.h"
#include "datasets/text/lines.h"
#include "tools/dlmdl/prototxt.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

typedef struct {
    const char *net_ending, *list_ending;
    const char *data_path, *label_path;
    int64_t batch_size;
} phase;

static fl_status put_path(const fl_prototxt *to, const char *key, const char *start, const char *ending) {
    fl_path path;
    FL_TRY(fl_path_format(&path, to->error, "%s%s", start, ending));
    fl_prototxt_text(to, key, path.text);
    return FL_OK;
}

/* ImageData wants a file's whole name and then its class. */
static fl_status add_to_list(const fl_dlmdl *file, const phase *use, fl_line *line, fl_text *list,
                             fl_error *error) {
    char *stem = line->text + strspn(line->text, " \t");
    char *end = stem + strlen(stem);
    while (end > stem && isspace((unsigned char)end[-1]))
        *--end = '\0';
    if (end == stem)
        return FL_OK;
    while (end > stem && !isspace((unsigned char)end[-1]))
        end--;
    int64_t class = -1;
    if (end == stem || !fl_parse_integer(end, &class) || class < 0 || class >= file->input.classes)
        return FL_REJECT(
            error, "%s:%" PRId64 ": a line must hold an image's stem and, last, a class from 0 to %" PRId64,
            use->label_path, line->number, file->input.classes - 1);
    int length = (int)strcspn(stem, " \t");
    static const char *const endings[] = {".jpg", ".jpeg", ".JPG", ".JPEG", ".png", ""};
    for (size_t i = 0; i < FL_COUNT(endings); i++) {
        fl_path image;
        FL_TRY(fl_path_format(&image, error, "%s/%.*s%s", use->data_path, length, stem, endings[i]));
        if (fl_exists(image.text)) {
            fl_text_printf(list, "%.*s%s %" PRId64 "\n", length, stem, endings[i], class);
            return FL_OK;
        }
    }
    return FL_REJECT(error, "%s:%" PRId64 ": %s holds no image %.*s", use->label_path, line->number,
                     use->data_path, length, stem);
}

static fl_status write_list(const fl_dlmdl *file, const phase *use, fl_text *list, fl_error *error) {
    fl_lines *lines = NULL;
    fl_line line = {0};
    FL_TRY(fl_lines_open(use->label_path, &lines, error));
    fl_status status = fl_lines_next(lines, &line, error);
    while (status == FL_OK && line.text) {
        status = add_to_list(file, use, &line, list, error);
        if (status == FL_OK)
            status = fl_lines_next(lines, &line, error);
    }
    fl_lines_close(lines);
    return status;
}

static fl_status put_data(const fl_prototxt *to, const char *name, const phase *use, const char *prefix) {
    const fl_dlmdl_input *input = &to->file->input;
    bool jpeg = input->source == FL_DLMDL_JPEG;
    fl_prototxt_open(to, name, jpeg ? "ImageData" : "Data", NULL);
    fl_prototxt_text(to, "  top", name);
    fl_prototxt_text(to, "  top", fl_prototxt_name(to, name, "label").text);
    PUT("  transform_param { scale: %.9g }\n  %sdata_param {\n    batch_size: %" PRId64 "\n",
        1 / input->divide_by, jpeg ? "image_" : "", use->batch_size);
    if (jpeg) {
        FL_TRY(put_path(to, "    source", prefix, use->list_ending));
        FL_TRY(put_path(to, "    root_folder", use->data_path, "/"));
        PUT("    new_height: %" PRId64 "\n    new_width: %" PRId64 "\n    is_color: %s\n    shuffle: true\n",
            input->shape.size[1], input->shape.size[2], input->shape.size[0] == 3 ? "true" : "false");
    } else {
        fl_prototxt_text(to, "    source", use->data_path);
        PUT("    backend: LMDB\n");
    }
    PUT("  }\n}\n");
    return FL_OK;
}

static void open_score(const fl_prototxt *to, const char *name, const char *type,
                       const fl_target_entry *loss) {
    fl_prototxt_open(to, name, type, json_string_value(json_array_get(loss->inputs, 0)));
    fl_prototxt_text(to, "  bottom",
                     fl_prototxt_name(to, fl_target_entry_at(to->file, 0).name, "label").text);
    fl_prototxt_text(to, "  top", name);
}

/* Without a phase, the net takes one image and gives its logits. */
static fl_status put_net(fl_prototxt *to, const phase *use, const char *prefix) {
    fl_target_entry input = fl_target_entry_at(to->file, 0);
    fl_target_entry loss = fl_target_entry_at(to->file, json_array_size(to->file->layers) - 1);
    fl_prototxt_text(to, "name", fl_path_name(prefix));
    if (!use) {
        fl_prototxt_open(to, input.name, "Input", NULL);
        fl_prototxt_text(to, "  top", input.name);
        PUT("  input_param { shape { dim: 1 dim: %" PRId64 " dim: %" PRId64 " dim: %" PRId64 " } }\n}\n",
            input.output.size[0], input.output.size[1], input.output.size[2]);
        return fl_prototxt_layers(to);
    }
    FL_TRY(put_data(to, input.name, use, prefix));
    FL_TRY(fl_prototxt_layers(to));
    if (strcmp(fl_target_text(loss.settings, "function"), "cross_entropy") != 0)
        return fl_prototxt_refuse(to, loss.name,
                                  "one-hot labels, which every loss but softmaxwithloss needs");
    open_score(to, loss.name, "SoftmaxWithLoss", &loss);
    PUT("}\n");
    open_score(to, fl_prototxt_name(to, loss.name, "accuracy").text, "Accuracy", &loss);
    PUT("  accuracy_param { top_k: %lld }\n}\n", fl_target_integer(loss.settings, "top_k"));
    return FL_OK;
}

static fl_status put_optimizer(const fl_prototxt *to, const fl_dlmdl_optimizer *it) {
#define NUMBER(field) fl_numeral_of(it->field).text
    if (it->clip > 0)
        return fl_prototxt_refuse(to, it->name, "clip_grad, since Caffe clips by norm and not by value");
    if (strcmp(it->type, "rmsprop") == 0 && it->momentum > 0)
        return fl_prototxt_refuse(to, it->name, "momentum for rmsprop");
    if (strcmp(it->type, "adam") == 0)
        PUT("type: \"Adam\"\nmomentum: %s\nmomentum2: %s\n", NUMBER(beta1), NUMBER(beta2));
    else if (strcmp(it->type, "adagrad") == 0)
        PUT("type: \"AdaGrad\"\n");
    else if (strcmp(it->type, "adadelta") == 0)
        PUT("type: \"AdaDelta\"\nmomentum: %s\n", NUMBER(decay));
    else if (strcmp(it->type, "rmsprop") == 0)
        PUT("type: \"RMSProp\"\nrms_decay: %s\n", NUMBER(decay));
    else
        PUT("type: \"%s\"\nmomentum: %s\n", strcmp(it->type, "nesterov") == 0 ? "Nesterov" : "SGD",
            NUMBER(momentum));
    if (it->epsilon > 0)
        PUT("delta: %s\n", NUMBER(epsilon));
    PUT("base_lr: %s\n", NUMBER(lr));
    if (strcmp(it->schedule, "step") == 0)
        PUT("lr_policy: \"step\"\ngamma: %s\nstepsize: %" PRId64 "\n", NUMBER(factor), it->step);
    else if (strcmp(it->schedule, "inv") == 0)
        PUT("lr_policy: \"inv\"\ngamma: %s\npower: %s\n", NUMBER(factor), NUMBER(power));
    else
        PUT("lr_policy: \"fixed\"\n");
    return FL_OK;
}

static fl_status put_solver(const fl_prototxt *to, const phase phases[2], const char *prefix) {
    const fl_dlmdl_options *options = &to->file->options;
    FL_TRY(put_path(to, "net", prefix, phases[0].net_ending));
    if (phases[1].data_path) {
        FL_TRY(put_path(to, "test_net", prefix, phases[1].net_ending));
        PUT("test_iter: %" PRId64 "\ntest_interval: %" PRId64 "\n",
            options->test_iteration ? options->test_iteration : 100,
            options->test_interval ? options->test_interval : options->iteration);
    }
    FL_TRY(put_optimizer(to, &to->file->optimizer));
    if (to->norm)
        PUT("weight_decay: 1\nregularization_type: \"%s\"\n", to->norm);
    PUT("max_iter: %" PRId64 "\ndisplay: %" PRId64 "\nsnapshot: %" PRId64 "\n", options->iteration,
        options->train_display, options->checkpoint_interval);
    fl_prototxt_text(to, "snapshot_prefix", options->checkpoint_path ? options->checkpoint_path : prefix);
    PUT("solver_mode: CPU\n");
    return FL_OK;
}

fl_status fl_target_caffe(const fl_dlmdl *file, const fl_target_paths *paths, fl_target_files *out,
                          fl_error *error) {
    const fl_dlmdl_options *it = &file->options;
    const phase phases[] = {
        {"_net.prototxt", "_train.txt", it->data_path, it->label_path, it->batch_size},
        {"_test.prototxt", "_test.txt", it->test_data_path, it->test_label_path, it->test_batch_size}};
    fl_prototxt to = {.file = file, .error = error};
    if (file->input.source == FL_DLMDL_PTB)
        return fl_prototxt_refuse(&to, file->input.name, "ptb_input");
    if (!it->data_path)
        return FL_REJECT(error, "%s: learning_option.data_path is missing, and Caffe's net needs it",
                         file->path);
    for (const phase *use = phases; use < phases + 2 && use->data_path; use++) {
        to.out = fl_target_file_start(out, use->net_ending);
        FL_TRY(put_net(&to, use, paths->prefix));
        if (file->input.source == FL_DLMDL_JPEG && use->label_path && fl_exists(use->label_path))
            FL_TRY(write_list(file, use, fl_target_file_start(out, use->list_ending), error));
    }
    to.out = fl_target_file_start(out, "_deploy.prototxt");
    FL_TRY(put_net(&to, NULL, paths->prefix));
    to.out = fl_target_file_start(out, "_sol.prototxt");
    return put_solver(&to, phases, paths->prefix);
}
