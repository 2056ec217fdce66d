#include "tools/fl_jobgen/weights_file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

/* Finding the file. */

typedef struct {
    size_t count; /* of safetensors files */
    char found[NAME_MAX + 1], names[256], pickle[NAME_MAX + 1];
    bool sharded;
} listing;

static fl_status note_entry(void *context, const char *name, fl_error *error) {
    (void)error;
    static const char *const pickles[] = {".pth", ".pt", ".bin", ".ckpt"};
    listing *list = context;
    const char *suffix = strrchr(name, '.');
    if (!suffix || name[0] == '.') /* such as the ._ files that macOS adds */
        return FL_OK;
    if (strcasecmp(suffix, ".safetensors") == 0) {
        fl_append(list->names, sizeof list->names, "%s%s", list->count++ > 0 ? ", " : "", name);
        if (strcmp(list->found, "model.safetensors") != 0)
            fl_format(list->found, sizeof list->found, "%s", name);
    }
    list->sharded |= fl_ends_with(name, ".safetensors.index.json");
    for (size_t i = 0; i < FL_COUNT(pickles); i++)
        if (strcasecmp(suffix, pickles[i]) == 0)
            fl_format(list->pickle, sizeof list->pickle, "%s", name);
    return FL_OK;
}

static fl_status find_in_folder(fl_path *path, fl_error *error) {
    listing list = {0};
    FL_TRY(fl_folder_each(path->text, note_entry, &list, error));
    if (strcmp(list.found, "model.safetensors") == 0 || (list.count == 1 && !list.sharded))
        return fl_path_join(path, path->text, list.found, error);
    if (list.sharded)
        return FL_REJECT(error, "%s holds a model in several shards; save it as one safetensors file",
                         path->text);
    if (list.count > 1)
        return FL_REJECT(error, "%s holds several safetensors files; name one of them: %s", path->text,
                         list.names);
    if (list.pickle[0])
        return FL_REJECT(error,
                         "%s holds no safetensors file, and Flurry loads no pickle such as %s; load that in "
                         "PyTorch, and write it with safetensors.torch.save_file",
                         path->text, list.pickle);
    return FL_REJECT(error, "%s holds no safetensors file", path->text);
}

fl_status fl_weights_file_open(fl_weights_file *weights, const char *given, fl_error *error) {
    *weights = (fl_weights_file){0};
    FL_TRY(fl_path_absolute(&weights->path, given, error));
    if (fl_is_folder(weights->path.text))
        FL_TRY(find_in_folder(&weights->path, error));
    struct stat about;
    if (!fl_exists(weights->path.text) && lstat(weights->path.text, &about) == 0)
        return FL_REJECT(error, "%s is a link to a file that is not there; copy a snapshot with `cp -L`",
                         weights->path.text);
    if (!fl_exists(weights->path.text) && errno == ENOENT)
        return FL_REJECT(
            error,
            "model.weights names %s, which does not exist; Flurry fetches nothing, so download the "
            "safetensors file, and name it or its folder",
            weights->path.text);
    return fl_safetensors_open(weights->path.text, &weights->file, error);
}

void fl_weights_file_close(fl_weights_file *weights) {
    fl_safetensors_close(weights->file);
    free((void *)weights->sources);
    *weights = (fl_weights_file){0};
}

/* Matching its tensors. */

static const char backbone[] = "backbone.body.";
static const char predictor[] = "roi_heads.box_predictor.";

/* How a file spells the model's names: without `dropped`, and after `wrapper`. */
typedef struct {
    const char *wrapper, *dropped;
} spelling;

static const fl_tensor *find_source(const fl_safetensors *file, spelling names, const char *name) {
    if (!fl_starts_with(name, names.dropped))
        return NULL;
    char spelt[2 * FL_MAX_TENSOR_NAME];
    fl_format(spelt, sizeof spelt, "%s%s", names.wrapper, name + strlen(names.dropped));
    const fl_tensor *found = fl_safetensors_find(file, spelt);
    /* torchvision's published detectors date from before these convolutions were put in containers. */
    const char *levels = fl_starts_with(name, "backbone.fpn.")    ? ".0."
                         : fl_starts_with(name, "rpn.head.conv.") ? ".0.0."
                                                                  : NULL;
    char *last = strrchr(spelt, '.');
    if (found || !levels || !fl_starts_with(last + 1 - strlen(levels), levels))
        return found;
    memmove(last + 1 - strlen(levels), last, strlen(last) + 1);
    return fl_safetensors_find(file, spelt);
}

/* The spelling that finds the most. The wrappers are those of DataParallel, torch.compile and Lightning. */
static fl_status choose_spelling(const fl_weights_file *weights, const fl_layout *model, spelling *best,
                                 fl_error *error) {
    static const char *const wrappers[] = {"", "module.", "_orig_mod.", "model."};
    size_t most = 0;
    for (size_t i = 0; i < 2 * FL_COUNT(wrappers); i++) {
        spelling names = {wrappers[i / 2], i % 2 ? backbone : ""};
        size_t found = 0;
        for (size_t j = 0; j < model->count; j++)
            found += find_source(weights->file, names, model->tensors[j].name) != NULL;
        if (found > most)
            *best = names;
        most = FL_MAX(most, found);
    }
    if (most > 0)
        return FL_OK;
    const fl_layout *stored = fl_safetensors_layout(weights->file);
    return FL_REJECT(error, "%s has no tensor %s, nor any other of this model's; its first is %s",
                     weights->path.text, model->tensors[0].name,
                     stored->count > 0 ? stored->tensors[0].name : "missing, since it is empty");
}

/* Only a file that Flurry saved names its classes. */
static bool has_other_labels(const fl_weights_file *weights, const fl_job *job) {
    const char *text = fl_safetensors_metadata(weights->file, "flurry.model");
    json_t *card = text ? json_loads(text, 0, NULL) : NULL;
    const json_t *labels = json_object_get(card, "labels");
    bool other = labels && !json_equal(labels, json_object_get(job->card, "labels"));
    json_decref(card);
    return other;
}

/* Finds out whether the file is a backbone alone, or a detector of other classes. */
static void survey(fl_weights_file *weights, const fl_job *job) {
    bool has_predictor = false;
    weights->backbone_only = true;
    for (size_t i = 0; i < job->layout.count; i++) {
        const fl_tensor *wanted = &job->layout.tensors[i];
        const fl_tensor *source = weights->sources[i];
        weights->backbone_only &= !source || fl_starts_with(wanted->name, backbone);
        if (fl_starts_with(wanted->name, predictor)) {
            has_predictor = true;
            weights->other_classes |= !source || !fl_same_shape(source, wanted);
        }
    }
    weights->other_classes = !weights->backbone_only && has_predictor &&
                             (weights->other_classes || has_other_labels(weights, job));
}

/* A shallower ResNet's tensors are all in a deeper one of its family, so what is left over must be looked at.
 */
static fl_status check_depth(const fl_weights_file *weights, const fl_layout *model, spelling names,
                             fl_error *error) {
    const fl_layout *stored = fl_safetensors_layout(weights->file);
    for (const fl_tensor *tensor = stored->tensors; tensor < stored->tensors + stored->count; tensor++) {
        if (fl_tensor_natural_kind(tensor) != FL_TENSOR_PARAMETER ||
            !fl_starts_with(tensor->name, names.wrapper))
            continue;
        char name[2 * FL_MAX_TENSOR_NAME];
        fl_format(name, sizeof name, "%s%s", names.dropped, tensor->name + strlen(names.wrapper));
        if (fl_starts_with(name, "backbone.body.layer") && !fl_layout_find(model, name))
            return FL_REJECT(error, "%s has %s, which the model lacks", weights->path.text, tensor->name);
    }
    return FL_OK;
}

static fl_status check_sources(fl_weights_file *weights, const fl_layout *model, spelling names,
                               fl_error *error) {
    for (size_t i = 0; i < model->count; i++) {
        const fl_tensor *wanted = &model->tensors[i];
        const fl_tensor *source = weights->sources[i];
        if (weights->backbone_only ? !fl_starts_with(wanted->name, backbone)
                                   : weights->other_classes && fl_starts_with(wanted->name, predictor))
            weights->sources[i] = NULL;
        else if (!source)
            return FL_REJECT(error, "%s has no tensor %s%s", weights->path.text, names.wrapper,
                             wanted->name + strlen(names.dropped));
        else if (!fl_same_shape(source, wanted))
            return fl_safetensors_reject_shape(weights->file, source, wanted, error);
    }
    return check_depth(weights, model, names, error);
}

fl_status fl_weights_file_match(fl_weights_file *weights, const fl_job *job, fl_error *error) {
    const fl_layout *model = &job->layout;
    spelling names = {"", ""};
    FL_TRY(choose_spelling(weights, model, &names, error));
    weights->sources = calloc(model->count + 1, sizeof(const fl_tensor *));
    if (!weights->sources)
        return FL_NO_MEMORY(error);
    for (size_t i = 0; i < model->count; i++)
        weights->sources[i] = find_source(weights->file, names, model->tensors[i].name);
    survey(weights, job);
    if (check_sources(weights, model, names, error) == FL_OK)
        return FL_OK;
    return FL_REJECT(error, "%s; is it %s %s?", error->message,
                     weights->backbone_only ? "the backbone of"
                                            : "a model of the same options and data as this",
                     job->recipe.model.name);
}
