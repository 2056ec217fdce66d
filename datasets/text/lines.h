/* Reads a text file line by line, however it was saved: gzipped or not, in UTF-8 or UTF-16, with or without a
 * byte-order mark, and with LF, CRLF or CR at the ends of lines. */
#ifndef FL_DATASETS_TEXT_LINES_H
#define FL_DATASETS_TEXT_LINES_H

#include "base/text.h"
#include "datasets/stream.h"

enum { FL_MAX_LINE_BYTES = 16 << 20 };

typedef struct fl_lines fl_lines;

typedef struct {
    char *text; /* without its line break, and the caller's to change until the next call; NULL at the end */
    size_t size;
    int64_t number; /* from 1 */
} fl_line;

/* `path` must outlive the reader. */
fl_status fl_lines_open(const char *path, fl_lines **lines, fl_error *error);
void fl_lines_close(fl_lines *lines);

/* Refuses a zero byte, and a line past the limit. */
fl_status fl_lines_next(fl_lines *lines, fl_line *line, fl_error *error);

/* In place of lines: adds the next `size` bytes or a few more to `text`, as UTF-8. Fewer mean the end. */
fl_status fl_lines_read(fl_lines *lines, size_t size, fl_text *text, fl_error *error);

/* The same for the start of a file. The caller frees the text whatever the result. */
fl_status fl_text_file_read(const char *path, size_t size, fl_text *text, fl_error *error);

/* Whether the file starts as text does. One that cannot be read counts too, so that reading it says why. */
bool fl_is_text_file(const char *path);

#endif
