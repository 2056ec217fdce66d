#include "datasets/manifest.h"

#include "base/file.h"
#include "datasets/text/lines.h"

#include <sys/stat.h>

typedef struct {
    const char *shard, *folder;
    fl_shard_visitor visit;
    void *context;
} walk;

static fl_status walk_entry(void *context, const char *name, fl_error *error) {
    const walk *self = context;
    fl_path inner;
    FL_TRY(fl_path_join(&inner, self->folder, name, error));
    return name[0] == '.' ? FL_OK : fl_shard_walk(self->shard, inner.text, self->visit, self->context, error);
}

fl_status fl_shard_walk(const char *shard, const char *name, fl_shard_visitor visit, void *context,
                        fl_error *error) {
    fl_path path;
    struct stat about;
    FL_TRY(visit(context, name, error));
    FL_TRY(fl_path_join(&path, shard, name, error));
    if (lstat(path.text, &about) != 0 || !S_ISDIR(about.st_mode))
        return FL_OK;
    return fl_folder_each(path.text, walk_entry, &(walk){shard, name, visit, context}, error);
}

static fl_status add_line(void *context, const char *name, fl_error *error) {
    fl_text *lines = context;
    fl_text_printf(lines, "%s\n", name);
    return lines->failed ? FL_NO_MEMORY(error) : FL_OK;
}

fl_status fl_manifest_write(const char *shard, const char *const *names, fl_error *error) {
    fl_path path;
    fl_text lines = {0};
    fl_status status = fl_path_join(&path, shard, FL_MANIFEST_FILE, error);
    for (; status == FL_OK && *names; names++)
        status = fl_shard_walk(shard, *names, add_line, &lines, error);
    if (status == FL_OK)
        status = fl_file_write(path.text, lines.data, lines.size, error);
    fl_text_free(&lines);
    return status;
}

fl_status fl_manifest_read(const char *shard, fl_vocabulary **names, fl_error *error) {
    fl_path path;
    fl_lines *lines = NULL;
    FL_TRY(fl_vocabulary_new(names, error));
    FL_TRY(fl_path_join(&path, shard, FL_MANIFEST_FILE, error));
    if (!fl_exists(path.text))
        return FL_OK;
    FL_TRY(fl_lines_open(path.text, &lines, error));
    fl_status status = FL_OK;
    int32_t index = 0;
    for (fl_line line;
         status == FL_OK && (status = fl_lines_next(lines, &line, error)) == FL_OK && line.text;)
        if ((status = fl_vocabulary_add(*names, line.text, &index, error)) != FL_OK)
            fl_error_prefix(error, "%s", path.text);
    fl_lines_close(lines);
    return status;
}
