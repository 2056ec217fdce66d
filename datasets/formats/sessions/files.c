#include "datasets/formats/sessions/files.h"

#include "datasets/schema.h"

#include <ctype.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_DEPTH = 8 };

typedef enum { UNNAMED, TRAIN, TEST, OTHER } purpose;

static bool is_among(const char *word, const char *list) {
    char spaced[NAME_MAX + 3];
    fl_format(spaced, sizeof spaced, " %s ", word);
    return strstr(list, spaced) != NULL;
}

/* A name's words are its runs of letters, which a capital after a small letter divides too. */
static const char *next_word(const char *at, char word[NAME_MAX + 1]) {
    while (*at && !isalpha((unsigned char)*at))
        at++;
    size_t size = 0;
    for (; isalpha((unsigned char)*at) && size < NAME_MAX; at++) {
        if (size > 0 && isupper((unsigned char)*at) && islower((unsigned char)at[-1]))
            break;
        word[size++] = (char)tolower((unsigned char)*at);
    }
    word[size] = '\0';
    return at;
}

/* Of train and test, the later word counts. The _tr and _valid files of the session-rec benchmarks repeat
 * the clicks of their _full file, and RecSys 2015's buys are not clicks. */
static purpose read_name(const char *name) {
    if (strchr("._~", name[0]) || fl_ends_with(name, "~"))
        return OTHER;
    const char *ending = strrchr(name, '.');
    purpose found = UNNAMED;
    char word[NAME_MAX + 1];
    for (const char *at = next_word(name, word); word[0]; at = next_word(at, word)) {
        if (is_among(word,
                     " readme license licence vocab vocabulary catalog catalogue buys valid validation ") ||
            (found == TRAIN && strcmp(word, "tr") == 0))
            return OTHER;
        if (ending && at > ending &&
            is_among(word, " md rst pdf html yaml yml json ini db py sh ipynb bak orig tmp sha crc png jpg "
                           "safetensors "))
            return OTHER;
        if (at == name + strlen(word) && (*at == '.' || !*at) &&
            is_among(word, " items products val dev notes "))
            return OTHER;
        if (is_among(word, " train training "))
            found = TRAIN;
        if (is_among(word, " test testing "))
            found = TEST;
    }
    return found;
}

bool fl_is_log_name(const char *name) {
    return read_name(name) != OTHER;
}

typedef struct {
    fl_log_files *files;
    const char *folder;
    purpose inherited; /* from a folder such as test/ */
    int depth;
    bool numbered; /* read the folders 0/, 1/ and so on, and nothing else */
} walk;

/* A packed file beside its unpacked copy holds the same clicks. */
static bool is_packed_copy(const fl_path *path) {
    fl_path unpacked = *path;
    if (!fl_ends_with(unpacked.text, ".gz"))
        return false;
    unpacked.text[strlen(unpacked.text) - strlen(".gz")] = '\0';
    return fl_exists(unpacked.text);
}

static fl_status visit(void *context, const char *name, fl_error *error) {
    const walk *here = context;
    purpose named = read_name(name);
    if (named == OTHER || (here->numbered && name[strspn(name, "0123456789")] != '\0'))
        return FL_OK;
    purpose split = here->inherited == UNNAMED ? named : here->inherited;
    fl_path path;
    FL_TRY(fl_path_join(&path, here->folder, name, error));
    if (fl_is_folder(path.text)) {
        if (here->depth == MAX_DEPTH)
            return FL_REJECT(error, "%s is more than %d folders deep; is there a loop of links?", path.text,
                             MAX_DEPTH);
        walk below = {here->files, path.text, split, here->depth + 1, false};
        return split != UNNAMED || here->numbered ? fl_folder_each(path.text, visit, &below, error) : FL_OK;
    }
    fl_text *list = split == TEST ? &here->files->test : &here->files->train;
    if (!is_packed_copy(&path))
        fl_text_add(list, path.text, strlen(path.text) + 1);
    return list->failed ? FL_NO_MEMORY(error) : FL_OK;
}

fl_status fl_log_files_find(const char *path, fl_log_files *files, fl_error *error) {
    *files = (fl_log_files){0};
    if (!fl_is_folder(path)) {
        fl_text_add(&files->train, path, strlen(path) + 1);
        return files->train.failed ? FL_NO_MEMORY(error) : FL_OK;
    }
    walk top = {.files = files, .folder = path};
    FL_TRY(fl_folder_each(path, visit, &top, error));
    fl_path schema;
    FL_TRY(fl_path_join(&schema, path, FL_SCHEMA_FILE, error));
    struct stat about; /* `inspect --schema > schema.yaml` starts with an empty one */
    top.numbered = files->train.size == 0 && (stat(schema.text, &about) != 0 || about.st_size == 0);
    return top.numbered ? fl_folder_each(path, visit, &top, error) : FL_OK;
}

void fl_log_files_free(fl_log_files *files) {
    fl_text_free(&files->train);
    fl_text_free(&files->test);
}
