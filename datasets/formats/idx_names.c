#include "datasets/formats/idx_names.h"

#include "datasets/stream.h"

#include <ctype.h>
#include <string.h>

typedef enum { NO_CONTENT, IMAGES, LABELS } content_kind;
typedef enum { NO_SPLIT, TRAIN, TEST } split_kind;

/* What a name says, whatever its case and punctuation. */
typedef struct {
    content_kind content;
    split_kind split;
    bool packed;             /* it ends in .gz */
    bool usual;              /* it has no foreign ending, such as .md5 or .bak */
    char rest[NAME_MAX + 2]; /* the other words, which tell datasets apart: "emnist digits " */
} idx_name;

static const struct {
    const char *word;
    content_kind content;
    split_kind split;
} known_words[] = {
    {"images", IMAGES, NO_SPLIT},    {"image", IMAGES, NO_SPLIT},    {"labels", LABELS, NO_SPLIT},
    {"label", LABELS, NO_SPLIT},     {"train", NO_CONTENT, TRAIN},   {"training", NO_CONTENT, TRAIN},
    {"t10k", NO_CONTENT, TEST},      {"test", NO_CONTENT, TEST},     {"testing", NO_CONTENT, TEST},
    {"idx", NO_CONTENT, NO_SPLIT},   {"idx1", NO_CONTENT, NO_SPLIT}, {"idx3", NO_CONTENT, NO_SPLIT},
    {"ubyte", NO_CONTENT, NO_SPLIT},
};

static void take_word(idx_name *name, const char *word) {
    name->packed = strcmp(word, "gz") == 0;
    if (name->packed)
        return;
    for (size_t i = 0; i < FL_COUNT(known_words); i++) {
        if (strcmp(word, known_words[i].word) == 0) {
            name->content = known_words[i].content ? known_words[i].content : name->content;
            name->split = known_words[i].split ? known_words[i].split : name->split;
            name->usual = name->content != NO_CONTENT;
            return;
        }
    }
    name->usual = false;
    fl_append(name->rest, sizeof name->rest, "%s ", word);
}

static idx_name read_name(const char *text) {
    idx_name name = {0};
    char lower[NAME_MAX + 1];
    fl_format(lower, sizeof lower, "%s", text);
    for (char *letter = lower; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    char *position = NULL;
    for (char *word = strtok_r(lower, "-_. ", &position); word; word = strtok_r(NULL, "-_. ", &position))
        take_word(&name, word);
    name.usual = name.usual && text[0] != '.';
    return name;
}

bool fl_idx_is_usual_name(const char *name) {
    return read_name(name).usual;
}

typedef struct {
    fl_path path; /* empty until one is found */
    idx_name name;
} candidate;

typedef struct {
    const idx_name *named; /* only this file's partner is sought; or NULL */
    candidate found[2][2]; /* [is test][is labels] */
    const candidate *first;
    fl_path home; /* the folder of the first find */
} search;

typedef struct {
    search *search;
    const char *home;   /* the dataset's folder */
    const char *folder; /* home, or a folder in it that wraps one file */
} place;

enum { COMPARED_BYTES = 4096 };

static bool read_start(const char *path, uint8_t start[COMPARED_BYTES]) {
    fl_error ignored;
    fl_stream *stream = NULL;
    size_t got = 0;
    bool read = fl_stream_open(path, &stream, &ignored) == FL_OK &&
                fl_stream_read(stream, start, COMPARED_BYTES, &got, &ignored) == FL_OK;
    fl_stream_close(stream);
    return read;
}

/* Two spellings of one name should be copies. Their starts show it without unpacking a whole file. */
static bool start_differently(const char *first, const char *second) {
    uint8_t starts[2][COMPARED_BYTES] = {{0}};
    return read_start(first, starts[0]) && read_start(second, starts[1]) &&
           memcmp(starts[0], starts[1], COMPARED_BYTES) != 0;
}

static fl_status offer(const place *where, const fl_path *path, const idx_name *name, fl_error *error) {
    search *state = where->search;
    candidate *slot = &state->found[!state->named && name->split == TEST][name->content == LABELS];
    if (!state->first) {
        state->first = slot;
        FL_TRY(fl_path_format(&state->home, error, "%s", where->home));
    } else if (strcmp(state->first->name.rest, name->rest) != 0 ||
               strcmp(state->home.text, where->home) != 0) {
        return FL_REJECT(error,
                         "%s and %s belong to different datasets; name the images file that you mean, or "
                         "give each dataset its own folder",
                         state->first->path.text, path->text);
    }
    bool taken = slot->path.text[0] != '\0';
    if (taken && start_differently(slot->path.text, path->text))
        return FL_REJECT(error, "%s and %s are named as copies of one file, but differ; move one away",
                         slot->path.text, path->text);
    if (!taken || (slot->name.packed && !name->packed))
        *slot = (candidate){*path, *name};
    return FL_OK;
}

static bool is_sought(const search *state, const idx_name *name) {
    const idx_name *named = state->named;
    if (!named)
        return name->usual;
    return name->content != NO_CONTENT && name->content != named->content && name->split == named->split &&
           strcmp(name->rest, named->rest) == 0;
}

static fl_status visit_entry(void *context, const char *entry, fl_error *error) {
    const place *where = context;
    idx_name name = read_name(entry);
    if (entry[0] == '.' || !is_sought(where->search, &name))
        return FL_OK;
    fl_path path;
    FL_TRY(fl_path_join(&path, where->folder, entry, error));
    if (!fl_is_folder(path.text))
        return offer(where, &path, &name, error);
    /* Kaggle's copy wraps each file in a folder of the same name. */
    place inside = {where->search, where->home, path.text};
    return where->folder == where->home ? fl_folder_each(path.text, visit_entry, &inside, error) : FL_OK;
}

static fl_status search_folder(search *state, const char *folder, fl_error *error) {
    return fl_folder_each(folder, visit_entry, &(place){state, folder, folder}, error);
}

/* torchvision keeps its downloads in <root>/MNIST/raw. */
static fl_status visit_torchvision(void *context, const char *entry, fl_error *error) {
    const place *where = context;
    fl_path raw;
    FL_TRY(fl_path_join(&raw, where->folder, entry, error));
    if (strcmp(entry, "raw") != 0)
        FL_TRY(fl_path_join(&raw, raw.text, "raw", error));
    return fl_is_folder(raw.text) ? search_folder(where->search, raw.text, error) : FL_OK;
}

static fl_status search_for_partner(search *state, const char *path, fl_error *error) {
    const idx_name *named = state->named;
    if (named->content == NO_CONTENT)
        return FL_REJECT(error,
                         "cannot tell which file goes with %s; give the two the same name, but for "
                         "'images' in one and 'labels' in the other",
                         path);
    fl_path folder;
    fl_path_parent(&folder, path);
    FL_TRY(search_folder(state, folder.text, error));
    if (!state->first && fl_idx_is_usual_name(fl_path_name(folder.text))) {
        fl_path_parent(&folder, folder.text);
        FL_TRY(search_folder(state, folder.text, error));
    }
    return fl_path_format(&state->found[0][named->content == LABELS].path, error, "%s", path);
}

static fl_status take_pair(const candidate found[2], fl_idx_pair *pair, fl_error *error) {
    *pair = (fl_idx_pair){found[0].path, found[1].path};
    bool has_images = pair->images.text[0] != '\0';
    bool has_labels = pair->labels.text[0] != '\0';
    if (has_images == has_labels)
        return FL_OK;
    const char *missing = has_images ? "labels" : "images";
    return FL_REJECT(error, "%s has no %s file; put one beside it, named alike but with '%s'",
                     found[has_labels].path.text, missing, missing);
}

fl_status fl_idx_find(const char *path, fl_idx_pair *train, fl_idx_pair *test, fl_error *error) {
    search state = {0};
    idx_name named = read_name(fl_path_name(path));
    if (fl_is_folder(path)) {
        FL_TRY(search_folder(&state, path, error));
        if (!state.first)
            FL_TRY(fl_folder_each(path, visit_torchvision, &(place){&state, path, path}, error));
    } else {
        state.named = &named;
        FL_TRY(search_for_partner(&state, path, error));
    }
    FL_TRY(take_pair(state.found[0], train, error));
    return take_pair(state.found[1], test, error);
}
