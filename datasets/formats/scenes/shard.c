#include "datasets/formats/scenes/shard.h"

#include "datasets/formats/scenes/finder.h"
#include "datasets/image/image.h"

#include <ctype.h>
#include <float.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_STEM_BYTES = 200 };

bool fl_shard_has_name(const char *const *files, const char *name) {
    while (*files && strcasecmp(*files, name) != 0)
        files++;
    return *files != NULL;
}

static void make_safe(char *stem) {
    fl_make_printable(stem);
    for (char *at = stem; *at; at++) {
        bool edge = at == stem || !at[1];
        if (strchr("?\\", *at) || (edge && strchr(" .", *at)) || strncasecmp(at, ".xml", 4) == 0)
            *at = '_';
        /* To a reader of lists, these start a byte-order mark; and XML cannot hold them. */
        if (fl_starts_with(at, "\xEF\xBB\xBF") || fl_starts_with(at, "\xEF\xBF\xBE") ||
            fl_starts_with(at, "\xEF\xBF\xBF"))
            memset(at, '_', 3);
    }
}

/* Case is ignored, as the file system of some site will. */
static fl_status claim(fl_vocabulary *taken, const fl_picture_name *name, bool *claimed, fl_error *error) {
    fl_picture_name folded = *name;
    for (char *at = folded.stem; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    size_t before = fl_vocabulary_size(taken);
    int32_t index = 0;
    FL_TRY(fl_vocabulary_add(taken, folded.stem, &index, error));
    *claimed = (size_t)index == before;
    return FL_OK;
}

fl_status fl_shard_copy_picture(const char *path, const char *folder, fl_vocabulary *taken,
                                fl_picture_name *name, fl_error *error) {
    const char *own = fl_path_name(path);
    size_t length = strlen(own) - fl_picture_ending(own);
    char stem[MAX_STEM_BYTES + 1];
    fl_format(stem, sizeof stem, "%.*s", length ? (int)length : 1, own);
    make_safe(stem);
    fl_format(name->stem, sizeof name->stem, "%s", stem);
    bool claimed = false;
    FL_TRY(claim(taken, name, &claimed, error));
    for (size_t number = fl_vocabulary_size(taken); !claimed; number++) {
        fl_format(name->stem, sizeof name->stem, "%s-%zu", stem, number);
        FL_TRY(claim(taken, name, &claimed, error));
    }
    fl_format(name->file, sizeof name->file, "%s%s", name->stem, own[length] ? own + length : ".jpg");
    fl_text content = {0};
    FL_TRY(fl_file_read(path, FL_IMAGE_MAX_FILE, &content, error));
    return fl_shard_write(folder, name->file, &content, error);
}

/* The split waits for the disk once, for all its files. */
fl_status fl_shard_write(const char *folder, const char *name, fl_text *text, fl_error *error) {
    fl_path path;
    fl_status status = text->failed ? FL_NO_MEMORY(error) : fl_path_join(&path, folder, name, error);
    if (status == FL_OK)
        status = fl_file_append(path.text, text->data, text->size, error);
    fl_text_free(text);
    return status;
}

double fl_shortest_coordinate(float value) {
    for (int digits = FLT_DIG;; digits++) {
        char text[32];
        fl_format(text, sizeof text, "%.*g", digits, value);
        double number = strtod(text, NULL);
        if ((float)number == value || digits == FLT_DECIMAL_DIG)
            return number;
    }
}
