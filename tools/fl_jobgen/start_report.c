#include "tools/fl_jobgen/start_report.h"

#include "base/log.h"
#include "tools/fl_jobgen/patterns.h"

#include <inttypes.h>
#include <stdlib.h>

/* Some of a layout's tensors. */
typedef struct {
    const fl_layout *layout;
    bool *chosen; /* NULL if out of memory */
    size_t count;
    int64_t values;
} selection;

typedef enum { MATCHED, FRESH, UNUSED, FROZEN, PRIVATE, FROZEN_AND_FRESH } question;

static bool answers(const fl_job *job, const fl_weights_file *weights, size_t tensor, question asked) {
    fl_tensor_kind kind = job->layout.tensors[tensor].kind;
    bool fresh = weights->sources ? !weights->sources[tensor] : !weights->file;
    return asked == MATCHED   ? !fresh
           : asked == FRESH   ? fresh
           : asked == PRIVATE ? kind == FL_TENSOR_PRIVATE
                              : kind == FL_TENSOR_FROZEN && (asked == FROZEN || fresh);
}

/* Those that are UNUSED are the file's; the others are the model's. */
static selection select_tensors(const fl_job *job, const fl_weights_file *weights, question asked) {
    selection found = {.layout = asked == UNUSED ? fl_safetensors_layout(weights->file) : &job->layout};
    found.chosen = calloc(found.layout->count + 1, sizeof *found.chosen);
    if (!found.chosen)
        return found;
    for (size_t i = 0; i < found.layout->count; i++)
        found.chosen[i] = asked == UNUSED ? weights->sources != NULL : answers(job, weights, i, asked);
    for (size_t i = 0; asked == UNUSED && weights->sources && i < job->layout.count; i++)
        if (weights->sources[i])
            found.chosen[weights->sources[i] - found.layout->tensors] = false;
    for (size_t i = 0; i < found.layout->count; i++) {
        found.count += found.chosen[i];
        found.values += found.chosen[i] ? found.layout->tensors[i].size : 0;
    }
    return found;
}

/* Logs "<title>: N tensors of M values (<names>)<remark>", unless there are none. */
static fl_status tell(const char *title, selection tensors, const char *remark, fl_error *error) {
    fl_text names = {.failed = !tensors.chosen};
    if (tensors.count > 0 && tensors.count == tensors.layout->count)
        fl_text_printf(&names, "all");
    else if (tensors.count > 0)
        fl_tensors_summarise(&names, tensors.layout, tensors.chosen);
    fl_status status = names.failed ? FL_NO_MEMORY(error) : FL_OK;
    if (status == FL_OK && tensors.count > 0)
        fl_log("%s: %zu tensor%s, %" PRId64 " values (%s)%s", title, tensors.count,
               tensors.count == 1 ? "" : "s", tensors.values, names.data, remark);
    fl_text_free(&names);
    free(tensors.chosen);
    return status;
}

fl_status fl_start_announce(const fl_job *job, const fl_start *start, fl_error *error) {
    const fl_weights_file *weights = &start->weights;
    if (start->from_scratch)
        fl_log("%s trains from scratch; model.weights takes an ImageNet backbone, which learns much sooner",
               job->recipe.model.name);
    if (weights->file) {
        fl_log("starting from %s", weights->path.text);
        FL_TRY(tell("  matched", select_tensors(job, weights, MATCHED), "", error));
        FL_TRY(tell("  fresh", select_tensors(job, weights, FRESH),
                    weights->other_classes ? ", since the file does not predict this job's classes" : "",
                    error));
        FL_TRY(tell("  unused", select_tensors(job, weights, UNUSED), "", error));
    }
    FL_TRY(tell("frozen", select_tensors(job, weights, FROZEN), "", error));
    FL_TRY(tell("private", select_tensors(job, weights, PRIVATE), "", error));
    return tell("warning: frozen, but never trained", select_tensors(job, weights, FROZEN_AND_FRESH),
                "; they keep their random starting values unless model.weights supplies them", error);
}

static json_t *list_names(selection tensors) {
    json_t *names = tensors.chosen ? json_array() : NULL;
    for (size_t i = 0; names && i < tensors.layout->count; i++) {
        if (tensors.chosen[i] &&
            json_array_append_new(names, json_string(tensors.layout->tensors[i].name)) != 0) {
            json_decref(names);
            names = NULL;
        }
    }
    free(tensors.chosen);
    return names;
}

json_t *fl_start_to_json(const fl_job *job, const fl_start *start) {
    const fl_weights_file *weights = &start->weights;
    if (!weights->file)
        return json_null();
    return json_pack("{s:o, s:o, s:o, s:o}", "file", fl_json_text(weights->path.text), "matched",
                     list_names(select_tensors(job, weights, MATCHED)), "fresh",
                     list_names(select_tensors(job, weights, FRESH)), "unused",
                     list_names(select_tensors(job, weights, UNUSED)));
}
