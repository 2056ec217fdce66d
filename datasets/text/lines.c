#include "datasets/text/lines.h"

#include <errno.h>
#include <iconv.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK = 1 << 15, GLANCE = 256 };

struct fl_lines {
    const char *path;
    fl_stream *stream;
    bool started, ended;
    bool wide; /* UTF-16, which `converter` turns into UTF-8 */
    iconv_t converter;
    bool after_return; /* so a line feed that comes next ends no further line */
    int64_t number;
    fl_text line;
    size_t at, size; /* in `block` */
    size_t waiting;  /* bytes of half a character, at the start of `raw` */
    char raw[BLOCK];
    char block[2 * BLOCK + 1];
};

/* The name of the encoding if it is UTF-16. Without a mark, zeroes beside the first two letters show it. */
static const char *wide_encoding(const char *start, size_t size) {
    if (size >= 2 && (memcmp(start, "\xFF\xFE", 2) == 0 || memcmp(start, "\xFE\xFF", 2) == 0))
        return start[0] == '\xFF' ? "UTF-16LE" : "UTF-16BE";
    if (size >= 4 && start[0] && !start[1] && start[2] && !start[3])
        return "UTF-16LE";
    return size >= 4 && !start[0] && start[1] && !start[2] && start[3] ? "UTF-16BE" : NULL;
}

fl_status fl_lines_open(const char *path, fl_lines **lines, fl_error *error) {
    *lines = calloc(1, sizeof **lines);
    if (!*lines)
        return FL_NO_MEMORY(error);
    (*lines)->path = path;
    fl_status status = fl_stream_open(path, &(*lines)->stream, error);
    if (status != FL_OK) {
        fl_lines_close(*lines);
        *lines = NULL;
    }
    return status;
}

void fl_lines_close(fl_lines *lines) {
    if (!lines)
        return;
    if (lines->wide)
        iconv_close(lines->converter);
    fl_stream_close(lines->stream);
    fl_text_free(&lines->line);
    free(lines);
}

static fl_status convert(fl_lines *lines, size_t size, fl_error *error) {
    char *from = lines->raw;
    char *to = lines->block;
    size_t room = sizeof lines->block - 1;
    bool whole = iconv(lines->converter, &from, &size, &to, &room) != (size_t)-1;
    if (!whole && (errno != EINVAL || lines->ended))
        return FL_REJECT(error, "%s has broken UTF-16 after line %" PRId64 "; save it again as UTF-8",
                         lines->path, lines->number);
    memmove(lines->raw, from, size);
    lines->waiting = size;
    lines->size = (size_t)(to - lines->block);
    return FL_OK;
}

static fl_status refill(fl_lines *lines, fl_error *error) {
    size_t got = 0;
    FL_TRY(fl_stream_read(lines->stream, lines->raw + lines->waiting, BLOCK - lines->waiting, &got, error));
    lines->ended = got < BLOCK - lines->waiting;
    const char *encoding = lines->started ? NULL : wide_encoding(lines->raw, got);
    lines->started = true;
    if (encoding) {
        lines->converter = iconv_open("UTF-8", encoding);
        lines->wide = (intptr_t)lines->converter != -1;
        if (!lines->wide)
            return FL_REJECT(error, "%s is UTF-16, which this system cannot read; save it as UTF-8",
                             lines->path);
    }
    lines->at = 0;
    lines->size = got;
    if (lines->wide)
        FL_TRY(convert(lines, lines->waiting + got, error));
    else
        memcpy(lines->block, lines->raw, got);
    lines->block[lines->size] = '\0';
    return FL_OK;
}

/* Adds to the line what the block has of it. */
static fl_status take(fl_lines *lines, bool *complete, fl_error *error) {
    lines->at += lines->after_return && lines->block[lines->at] == '\n';
    lines->after_return = false;
    size_t length = strcspn(lines->block + lines->at, "\r\n");
    fl_text_add(&lines->line, lines->block + lines->at, length);
    lines->at += length;
    if (lines->line.failed)
        return FL_NO_MEMORY(error);
    if (lines->line.size > FL_MAX_LINE_BYTES)
        return FL_REJECT(error, "%s:%" PRId64 ": the line is longer than the limit of %d MiB", lines->path,
                         lines->number + 1, FL_MAX_LINE_BYTES >> 20);
    *complete = lines->at < lines->size;
    if (*complete && lines->block[lines->at] == '\0')
        return FL_REJECT(error, "%s:%" PRId64 ": a zero byte; the file is damaged, or is not text",
                         lines->path, lines->number + 1);
    if (*complete)
        lines->after_return = lines->block[lines->at++] == '\r';
    return FL_OK;
}

fl_status fl_lines_next(fl_lines *lines, fl_line *line, fl_error *error) {
    *line = (fl_line){0};
    lines->line.size = 0;
    bool complete = false;
    while (!complete && (lines->at < lines->size || !lines->ended))
        FL_TRY(lines->at < lines->size ? take(lines, &complete, error) : refill(lines, error));
    if (!complete && lines->line.size == 0)
        return FL_OK;
    /* Files that were joined end to end have a mark on later lines too. DOS may end one with Ctrl-Z. */
    size_t mark = fl_starts_with(lines->line.data, "\xEF\xBB\xBF") ? 3 : 0;
    *line = (fl_line){lines->line.data + mark, lines->line.size - mark, ++lines->number};
    if (!complete && line->size > 0 && line->text[line->size - 1] == '\x1A')
        line->text[--line->size] = '\0';
    return FL_OK;
}

fl_status fl_lines_read(fl_lines *lines, size_t size, fl_text *text, fl_error *error) {
    fl_text_add(text, "", 0);
    for (size_t before = text->size; text->size - before < size && !lines->ended && !text->failed;) {
        bool first = !lines->started;
        FL_TRY(refill(lines, error));
        size_t mark = first && fl_starts_with(lines->block, "\xEF\xBB\xBF") ? 3 : 0;
        fl_text_add(text, lines->block + mark, lines->size - mark);
    }
    return text->failed ? FL_NO_MEMORY(error) : FL_OK;
}

fl_status fl_text_file_read(const char *path, size_t size, fl_text *text, fl_error *error) {
    fl_lines *lines = NULL;
    FL_TRY(fl_lines_open(path, &lines, error));
    fl_status status = fl_lines_read(lines, size, text, error);
    fl_lines_close(lines);
    return status;
}

bool fl_is_text_file(const char *path) {
    fl_error ignored;
    fl_stream *stream = NULL;
    char start[GLANCE];
    size_t got = 0;
    bool read = fl_stream_open(path, &stream, &ignored) == FL_OK &&
                fl_stream_read(stream, start, sizeof start, &got, &ignored) == FL_OK;
    fl_stream_close(stream);
    if (!read || wide_encoding(start, got))
        return true;
    /* A stray byte further down is a malformed row, so only the first line decides. */
    for (size_t i = 0; i < got && (i < 8 || start[i] != '\n'); i++)
        if ((unsigned char)start[i] < '\t')
            return false;
    return true;
}
