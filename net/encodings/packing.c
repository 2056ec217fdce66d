#include "net/encodings/packing.h"

#include <string.h>

enum { MORE = 0x80 };

bool fl_unpack_fail(fl_frame_reader *in, const char *flaw) {
    in->flaw = flaw;
    return false;
}

uint8_t *fl_pack_bytes(uint8_t *out, const void *bytes, size_t size) {
    memcpy(out, bytes, size);
    return out + size;
}

bool fl_unpack_bytes(fl_frame_reader *in, void *bytes, size_t size) {
    if (size > in->left)
        return fl_unpack_fail(in, "it ends too soon");
    memcpy(bytes, in->next, size);
    in->next += size;
    in->left -= size;
    return true;
}

uint8_t *fl_pack_count(uint8_t *out, size_t count) {
    if (count >= MORE) {
        *out++ = (uint8_t)(count | MORE);
        count /= MORE;
    }
    *out++ = (uint8_t)count;
    return out;
}

bool fl_unpack_count(fl_frame_reader *in, size_t most, size_t *count) {
    uint8_t low = 0;
    uint8_t high = 0;
    if (!fl_unpack_bytes(in, &low, 1) || (low >= MORE && !fl_unpack_bytes(in, &high, 1)))
        return false;
    if (low >= MORE && high == 0)
        return fl_unpack_fail(in, "a count is longer than it need be");
    *count = (size_t)high * MORE + low % MORE;
    return *count <= most || fl_unpack_fail(in, "a count passes the end of its block");
}

/* A stretch of zeros is left out only if it has this many bytes, twice what its two counts can take. */
static bool starts_gap(const uint8_t *bytes) {
    uint64_t word = 0;
    memcpy(&word, bytes, sizeof word);
    return word == 0;
}

/* The first place from `at` on where a gap starts, or `count`. */
static size_t find_gap(const uint8_t *codes, size_t width, size_t at, size_t count) {
    for (; at * width + sizeof(uint64_t) <= count * width; at++)
        if (starts_gap(codes + at * width))
            return at;
    return count;
}

/* The first place from `at` on whose code is not zero, or `count`. */
static size_t find_code(const uint8_t *codes, size_t width, size_t at, size_t count) {
    size_t byte = at * width;
    while (byte + sizeof(uint64_t) <= count * width && starts_gap(codes + byte))
        byte += sizeof(uint64_t);
    while (byte < count * width && codes[byte] == 0)
        byte++;
    return byte / width;
}

uint8_t *fl_pack_runs(uint8_t *out, const void *codes, size_t width, size_t count) {
    for (size_t at = 0; at < count;) {
        size_t begin = find_code(codes, width, at, count);
        out = fl_pack_count(out, begin - at);
        if (begin == count)
            break;
        at = find_gap(codes, width, begin, count);
        out = fl_pack_count(out, at - begin);
        out = fl_pack_bytes(out, (const uint8_t *)codes + begin * width, (at - begin) * width);
    }
    return out;
}

bool fl_unpack_runs(fl_frame_reader *in, void *codes, size_t width, size_t count) {
    for (size_t at = 0; at < count;) {
        size_t zeros = 0;
        size_t sent = 0;
        if (!fl_unpack_count(in, count - at, &zeros))
            return false;
        if (zeros == 0 && at > 0)
            return fl_unpack_fail(in, "a run is empty");
        memset((uint8_t *)codes + at * width, 0, zeros * width);
        at += zeros;
        if (at == count)
            break;
        if (!fl_unpack_count(in, count - at, &sent) ||
            !fl_unpack_bytes(in, (uint8_t *)codes + at * width, sent * width))
            return false;
        if (sent == 0)
            return fl_unpack_fail(in, "a run is empty");
        at += sent;
    }
    return true;
}
