/* Plain text as words, in the manner of the Penn Treebank: white space divides them, and a line ends in
 * <eos>. */
#include "datasets/format.h"
#include "datasets/formats/scenes/finder.h"
#include "datasets/split_files.h"
#include "datasets/storage.h"
#include "datasets/text/lines.h"
#include "datasets/words.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

/* A longer line is several samples, so that a text of one line can be dealt out too. */
enum { BLOCK = 1 << 16, LONGEST_SAMPLE = 1000, WIDEST_SPACE = 3 };

#define USUAL_FILES "text such as ptb.train.txt and ptb.test.txt"

typedef struct {
    fl_vocabulary *ids;
    fl_text items, starts; /* int32_t; size_t, of each sample */
    size_t sample_words;
    int64_t line;
    bool line_begun, after_return, overlong;
    size_t length;
    char word[FL_MAX_ID_BYTES + WIDEST_SPACE + 1];
} reader;

static fl_status add_word(reader *self, const char *word, fl_error *error) {
    int32_t item = 0;
    size_t count = self->items.size / sizeof item;
    fl_status status = fl_vocabulary_add(self->ids, word, &item, error);
    if (status == FL_INVALID && strstr(error->message, "UTF-8"))
        return FL_REJECT(error, "the word '%s' is not UTF-8; save the file as UTF-8", word);
    FL_TRY(status);
    if (count == FL_MAX_CLICKS || self->starts.size / sizeof count == FL_MAX_SAMPLES)
        return FL_REJECT(error, "the split is past the limit of %d words or %d lines", FL_MAX_CLICKS,
                         FL_MAX_SAMPLES);
    if (self->sample_words++ % LONGEST_SAMPLE == 0)
        fl_text_add(&self->starts, &count, sizeof count);
    fl_text_add(&self->items, &item, sizeof item);
    return self->items.failed || self->starts.failed ? FL_NO_MEMORY(error) : FL_OK;
}

static fl_status end_word(reader *self, fl_error *error) {
    bool overlong = self->overlong || self->length > FL_MAX_ID_BYTES;
    self->word[self->length] = '\0';
    self->length = 0;
    self->overlong = false;
    return overlong || self->word[0] ? add_word(self, overlong ? FL_UNKNOWN_WORD : self->word, error) : FL_OK;
}

static fl_status end_line(reader *self, fl_error *error) {
    FL_TRY(end_word(self, error));
    FL_TRY(add_word(self, FL_END_OF_LINE, error));
    self->sample_words = 0;
    self->line_begun = false;
    self->line++;
    return FL_OK;
}

/* The bytes of a no-break or ideographic space, or of a stray byte-order mark, that the word ends in. */
static size_t wide_space_at_end(const reader *self) {
    static const char *const spaces[] = {"\xC2\xA0", "\xC2\x85", "\xE2\x80\xAF", "\xE3\x80\x80",
                                         "\xEF\xBB\xBF"};
    for (size_t i = 0; i < FL_COUNT(spaces); i++) {
        size_t size = strlen(spaces[i]);
        if (self->length >= size && memcmp(self->word + self->length - size, spaces[i], size) == 0)
            return size;
    }
    return 0;
}

static fl_status add_byte(reader *self, char byte, fl_error *error) {
    bool after_return = self->after_return;
    self->after_return = byte == '\r';
    if (byte == '\r' || byte == '\n')
        return byte == '\n' && after_return ? FL_OK : end_line(self, error);
    if (byte == '\0')
        return FL_REJECT(error, "there is a zero byte, so this is not plain text; save it as UTF-8 text");
    if ((unsigned char)byte <= ' ' || byte == '\x7F')
        return end_word(self, error);
    if (self->length == sizeof self->word - 1) {
        memmove(self->word, self->word + self->length - WIDEST_SPACE, WIDEST_SPACE);
        self->length = WIDEST_SPACE;
        self->overlong = true;
    }
    self->word[self->length++] = byte;
    self->line_begun = true;
    size_t space = (unsigned char)byte > 0x7F ? wide_space_at_end(self) : 0;
    self->length -= space;
    return space > 0 ? end_word(self, error) : FL_OK;
}

static fl_status add_block(reader *self, const fl_text *block, fl_error *error) {
    for (size_t i = 0; i < block->size; i++)
        FL_TRY(add_byte(self, block->data[i], error));
    return block->size < BLOCK && self->line_begun ? end_line(self, error) : FL_OK;
}

static fl_status add_file(reader *self, const char *path, fl_error *error) {
    fl_lines *lines = NULL;
    FL_TRY(fl_lines_open(path, &lines, error));
    self->line = 1;
    self->after_return = false;
    fl_text block = {0};
    fl_status status = FL_OK;
    do {
        block.size = 0;
        status = fl_lines_read(lines, BLOCK, &block, error);
        if (status == FL_OK && (status = add_block(self, &block, error)) != FL_OK)
            fl_error_prefix(error, "%s:%" PRId64, path, self->line);
    } while (status == FL_OK && block.size >= BLOCK);
    fl_text_free(&block);
    fl_lines_close(lines);
    return status;
}

static fl_status gather(reader *self, const fl_text *paths, fl_dataset **dataset, fl_error *error) {
    FL_TRY(fl_vocabulary_new(&self->ids, error));
    for (size_t at = 0; at < paths->size; at += strlen(paths->data + at) + 1)
        FL_TRY(add_file(self, paths->data + at, error));
    size_t size = self->starts.size / sizeof(size_t);
    size_t words = self->items.size / sizeof(int32_t);
    FL_TRY(fl_sessions_new(&(fl_data_shape){.kind = FL_SAMPLE_TEXT}, self->ids, size, words, dataset, error));
    if (size > 0) {
        memcpy((*dataset)->starts, self->starts.data, self->starts.size);
        memcpy((*dataset)->items, self->items.data, self->items.size);
    }
    (*dataset)->starts[size] = words;
    return FL_OK;
}

static fl_status read_split(const fl_text *paths, const fl_data_source *source, fl_dataset **dataset,
                            fl_error *error) {
    (void)source;
    reader self = {0};
    fl_status status = gather(&self, paths, dataset, error);
    fl_vocabulary_release(self.ids);
    fl_text_free(&self.items);
    fl_text_free(&self.starts);
    return status;
}

/* The Treebank's download has ptb.char.train.txt beside ptb.train.txt. */
static bool wants(const char *name) {
    static const char *const endings[] = {".txt", ".txt.gz", ".tokens", ".tokens.gz", ".raw"};
    static const char *const others[] = {"readme", "license", "licence", "vocab", "vocabulary", "char"};
    for (size_t i = 0; i < FL_COUNT(others); i++)
        if (fl_name_has_word(name, others[i]))
            return false;
    for (size_t i = 0; i < FL_COUNT(endings); i++)
        if (fl_has_ending(name, endings[i]))
            return name[0] != '.' && name[0] != '~';
    return false;
}

/* A click log may have words for items too, but not one in twenty of them the small words of a language. */
static bool is_prose(char *text) {
    static const char *const small[] = {"the", "of",  "and", "to",  "in",  "is",  "that",
                                        "it",  "was", "for", "der", "die", "und", "das",
                                        "les", "des", "est", "que", "los", "del"};
    size_t words = 0;
    size_t smalls = 0;
    unsigned seen = 0;
    char *rest = NULL;
    for (const char *word = strtok_r(text, " \r\n", &rest); word; word = strtok_r(NULL, " \r\n", &rest)) {
        words++;
        if (strcmp(word, FL_UNKNOWN_WORD) == 0)
            return true;
        for (size_t i = 0; i < FL_COUNT(small); i++) {
            bool same = strcasecmp(word, small[i]) == 0;
            smalls += same;
            seen |= (unsigned)same << i;
        }
    }
    return __builtin_popcount(seen) >= 3 && smalls * 20 >= words;
}

static bool looks_like_text(const char *path) {
    const char *name = fl_path_name(path);
    if (fl_starts_with(name, "ptb.") || fl_starts_with(name, "wiki."))
        return true;
    fl_error ignored;
    fl_text start = {0};
    bool alike = (wants(name) || !strchr(name, '.')) &&
                 fl_text_file_read(path, BLOCK, &start, &ignored) == FL_OK &&
                 !memchr(start.data, '\t', strcspn(start.data, "\r\n")) &&
                 !fl_starts_with(start.data, "# one session a line") && is_prose(start.data);
    fl_text_free(&start);
    return alike;
}

static const char *const inner_folders[] = {"data", NULL};
static const fl_file_custom custom = {USUAL_FILES, wants, inner_folders, read_split};

static bool detect(const char *path) {
    return fl_split_files_detect(path, &custom, looks_like_text);
}

static bool could_be(const char *path) {
    return fl_split_files_detect(path, &custom, fl_is_text_file);
}

static fl_status load(const char *path, const fl_data_source *source, fl_dataset **train, fl_dataset **test,
                      fl_error *error) {
    return fl_split_files_load(path, &custom, source, train, test, error);
}

static fl_status write_file(const char *folder, const char *name, const fl_dataset *dataset,
                            fl_error *error) {
    fl_path path;
    FL_TRY(fl_path_join(&path, folder, name, error));
    fl_text text = {0};
    fl_text_add(&text, "", 0);
    bool line_begun = false;
    for (size_t i = 0; i < dataset->starts[dataset->size]; i++) {
        const char *word = fl_sessions_item_id(dataset, i);
        bool ends_line = strcmp(word, FL_END_OF_LINE) == 0;
        fl_text_add(&text, ends_line ? "\n" : " ", ends_line || line_begun);
        fl_text_add(&text, word, ends_line ? 0 : strlen(word));
        line_begun = !ends_line;
    }
    fl_status status =
        text.failed ? FL_NO_MEMORY(error) : fl_file_write(path.text, text.data, text.size, error);
    fl_text_free(&text);
    return status;
}

static const char *const shard_files[] = {"train.txt", "test.txt", NULL};

static fl_status write_shard(const char *folder, const fl_dataset *train, const fl_dataset *test,
                             fl_error *error) {
    FL_TRY(write_file(folder, shard_files[0], train, error));
    return write_file(folder, shard_files[1], test, error);
}

static bool reads_name(const char *name) {
    return wants(name) && fl_split_role_of(name) != FL_ROLE_UNNAMED;
}

const fl_data_format fl_text_format = {.name = "text",
                                       .kind = FL_SAMPLE_TEXT,
                                       .usual_files = USUAL_FILES,
                                       .detect = detect,
                                       .could_be = could_be,
                                       .load = load,
                                       .write = write_shard,
                                       .shard_files = shard_files,
                                       .reads_name = reads_name};
