/* This calls inflate and not gzread, which passes over junk after the compressed data in silence. */
#include "datasets/stream.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

/* Deflate's best is a 258-byte match in two bits. */
enum { BEST_DEFLATE_RATIO = 1032, GZIP_ONLY = 16 };

struct fl_stream {
    const char *path;
    int descriptor;
    struct stat about;
    int64_t offset;
    bool gzipped;
    bool between_members; /* a gzip file may be several joined together */
    z_stream inflater;
    uint8_t packed[1 << 16];
};

static fl_status start(fl_stream *stream, fl_error *error) {
    if (stream->descriptor < 0 || fstat(stream->descriptor, &stream->about) != 0)
        return FL_REJECT(error, "cannot read %s: %s", stream->path, strerror(errno));
    if (!S_ISREG(stream->about.st_mode))
        return FL_REJECT(error, "%s is not a regular file; save its content to one", stream->path);
    uint8_t magic[2] = {0};
    if (stream->about.st_size >= 2)
        FL_TRY(fl_file_read_at(stream->descriptor, stream->path, 0, magic, sizeof magic, error));
    if (magic[0] != 0x1F || magic[1] != 0x8B)
        return FL_OK;
    stream->gzipped = inflateInit2(&stream->inflater, GZIP_ONLY + MAX_WBITS) == Z_OK;
    return stream->gzipped ? FL_OK : FL_NO_MEMORY(error);
}

fl_status fl_stream_open(const char *path, fl_stream **stream, fl_error *error) {
    *stream = calloc(1, sizeof **stream);
    if (!*stream)
        return FL_NO_MEMORY(error);
    (*stream)->path = path;
    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    (*stream)->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    fl_status status = start(*stream, error);
    if (status != FL_OK) {
        fl_stream_close(*stream);
        *stream = NULL;
    }
    return status;
}

void fl_stream_close(fl_stream *stream) {
    if (!stream)
        return;
    if (stream->gzipped)
        inflateEnd(&stream->inflater);
    if (stream->descriptor >= 0)
        close(stream->descriptor);
    free(stream);
}

static fl_status read_stored(fl_stream *stream, void *bytes, size_t size, size_t *got, fl_error *error) {
    *got = FL_MIN(size, (size_t)(stream->about.st_size - stream->offset));
    FL_TRY(fl_file_read_at(stream->descriptor, stream->path, stream->offset, bytes, *got, error));
    stream->offset += (int64_t)*got;
    return FL_OK;
}

static fl_status read_gzipped(fl_stream *stream, uint8_t *bytes, size_t size, size_t *got, fl_error *error) {
    z_stream *inflater = &stream->inflater;
    for (*got = 0; *got < size;) {
        if (inflater->avail_in == 0) {
            size_t fresh = 0;
            FL_TRY(read_stored(stream, stream->packed, sizeof stream->packed, &fresh, error));
            inflater->next_in = stream->packed;
            inflater->avail_in = (uInt)fresh;
        }
        if (stream->between_members && inflater->avail_in == 0)
            return FL_OK;
        if (stream->between_members && inflater->next_in[0] != 0x1F)
            return FL_REJECT(error, "%s has junk after its gzip data; copy or download it again",
                             stream->path);
        inflater->next_out = bytes + *got;
        inflater->avail_out = (uInt)FL_MIN(size - *got, (size_t)1 << 30);
        int result = inflate(inflater, Z_NO_FLUSH);
        *got = (size_t)(inflater->next_out - bytes);
        stream->between_members = result == Z_STREAM_END;
        if (result == Z_STREAM_END)
            inflateReset(inflater);
        else if (result == Z_MEM_ERROR)
            return FL_NO_MEMORY(error);
        else if (result == Z_BUF_ERROR)
            return FL_REJECT(error, "%s is truncated: its gzip data ends early; copy or download it again",
                             stream->path);
        else if (result != Z_OK)
            return FL_REJECT(error, "%s has damaged gzip data (%s); copy or download it again", stream->path,
                             inflater->msg ? inflater->msg : "unreadable");
    }
    return FL_OK;
}

fl_status fl_stream_read(fl_stream *stream, void *bytes, size_t size, size_t *got, fl_error *error) {
    return stream->gzipped ? read_gzipped(stream, bytes, size, got, error)
                           : read_stored(stream, bytes, size, got, error);
}

int64_t fl_stream_most_bytes(const fl_stream *stream) {
    int64_t stored = stream->about.st_size;
    return stream->gzipped ? FL_MIN(stored, INT64_MAX / BEST_DEFLATE_RATIO) * BEST_DEFLATE_RATIO : stored;
}
