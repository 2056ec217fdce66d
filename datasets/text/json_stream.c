#include "datasets/text/json_stream.h"

#include "datasets/text/lines.h"

#include <inttypes.h>
#include <string.h>

/* YAJL scans an unfinished string again with each block, so both are large and the string is limited. */
enum { BLOCK = 1 << 20, MAX_TOKEN_BYTES = 32 << 20 };

static int64_t count_lines(const char *text, size_t size) {
    int64_t count = 0;
    for (size_t i = 0; i < size; i++)
        count += text[i] == '\n';
    return count;
}

static fl_status explain(fl_json_stream *self, yajl_handle parser, const char *path, int64_t line) {
    if (self->status == FL_OK) {
        unsigned char *cause = yajl_get_error(parser, false, NULL, 0);
        const char *text = cause ? (const char *)cause : "";
        fl_json_stream_settle(self,
                              FL_REJECT(self->error, "damaged JSON (%.*s); correct it, or export it again",
                                        (int)strcspn(text, ".\n"), text));
        yajl_free_error(parser, cause);
    }
    fl_error_prefix(self->error, "%s:%" PRId64, path, line);
    return self->status;
}

static fl_status parse(fl_json_stream *self, yajl_handle parser, fl_lines *lines, const char *path,
                       fl_text *block) {
    int64_t line = 1;
    size_t token_bytes = 0;
    do {
        block->size = 0;
        self->stirred = false;
        FL_TRY(fl_lines_read(lines, BLOCK, block, self->error));
        if (yajl_parse(parser, (const unsigned char *)block->data, block->size) != yajl_status_ok)
            return explain(
                self, parser, path,
                line + count_lines(block->data, FL_MIN(yajl_get_bytes_consumed(parser), block->size)));
        line += count_lines(block->data, block->size);
        token_bytes = self->stirred ? 0 : token_bytes + block->size;
        if (token_bytes > MAX_TOKEN_BYTES)
            return FL_REJECT(self->error, "%s:%" PRId64 ": a value is longer than the limit of %d MiB", path,
                             line, MAX_TOKEN_BYTES >> 20);
    } while (block->size >= BLOCK);
    return yajl_complete_parse(parser) == yajl_status_ok ? FL_OK : explain(self, parser, path, line);
}

fl_status fl_json_stream_read(const char *path, const yajl_callbacks *callbacks, fl_json_stream *stream) {
    fl_lines *lines = NULL;
    FL_TRY(fl_lines_open(path, &lines, stream->error));
    yajl_handle parser = yajl_alloc(callbacks, NULL, stream);
    fl_text block = {0};
    fl_status status = parser ? parse(stream, parser, lines, path, &block) : FL_NO_MEMORY(stream->error);
    if (parser)
        yajl_free(parser);
    fl_text_free(&block);
    fl_lines_close(lines);
    return status;
}
