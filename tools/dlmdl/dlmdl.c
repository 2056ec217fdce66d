#include "base/log.h"
#include "datasets/text/lines.h"
#include "tools/dlmdl/translate.h"

#include <string.h>

fl_status fl_dlmdl_parse(fl_dlmdl *file, const char *text, size_t size, const char *path, fl_error *error) {
    *file =
        (fl_dlmdl){.path = path, .layers = json_array(), .shapes = json_object(), .unused = json_object()};
    if (!file->layers || !file->shapes || !file->unused)
        return FL_NO_MEMORY(error);
    json_error_t problem;
    file->document = json_loadb(text, size, JSON_REJECT_DUPLICATES, &problem);
    if (json_error_code(&problem) == json_error_invalid_utf8 && !file->document)
        return FL_REJECT(error, "%s:%d:%d: not UTF-8 text; save the file as UTF-8", path, problem.line,
                         problem.column);
    if (!file->document)
        return FL_REJECT(error, "%s:%d:%d: not valid JSON: %s", path, problem.line, problem.column,
                         problem.text);

    fl_reading reading = {file, FL_OK, error};
    fl_fields top = fl_fields_open(&reading, file->document, "");
    fl_dlmdl_net net;
    fl_dlmdl_net_open(&net, &top);
    if (reading.status == FL_OK)
        fl_dlmdl_net_translate(&net, &top);
    fl_dlmdl_net_close(&net);
    fl_dlmdl_read_options(&top, &file->options);
    for (const char *const *stamp = FL_CHOICES("id", "createAt", "createdAt", "updateAt", "updatedAt");
         *stamp; stamp++)
        fl_field(&top, *stamp);
    fl_fields_close(&top);
    return reading.status;
}

fl_status fl_dlmdl_read(fl_dlmdl *file, const char *path, fl_error *error) {
    *file = (fl_dlmdl){0};
    fl_text content = {0};
    fl_status status = fl_text_file_read(path, FL_DLMDL_MAX_BYTES + 1, &content, error);
    if (status == FL_OK && content.size > FL_DLMDL_MAX_BYTES)
        status = FL_REJECT(error, "%s is larger than the limit of %d MiB", path, FL_DLMDL_MAX_BYTES >> 20);
    if (status == FL_OK && content.size == 0)
        status = FL_REJECT(error, "%s is empty", path);
    if (status == FL_OK)
        status = fl_dlmdl_parse(file, content.data, content.size, path, error);
    fl_text_free(&content);
    return status;
}

void fl_dlmdl_free(fl_dlmdl *file) {
    json_decref(file->document);
    json_decref(file->layers);
    json_decref(file->shapes);
    json_decref(file->unused);
    *file = (fl_dlmdl){0};
}

void fl_dlmdl_report(const fl_dlmdl *file, const char *more) {
    char list[640] = "";
    const char *name = NULL;
    json_t *nothing = NULL;
    json_object_foreach(file->unused, name, nothing) {
        fl_append(list, sizeof list, "%s%s", list[0] ? ", " : "", name);
    }
    if (list[0] || more[0])
        fl_log("%s: not used: %s%s%s", file->path, list, list[0] && more[0] ? ", " : "", more);
    if (file->options.model_parallel)
        fl_log("%s asks for model parallelism (MP); it trains data-parallel instead, with the whole model on "
               "each worker",
               file->path);
}
