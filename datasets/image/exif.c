#include "datasets/image/codec.h"

#include <stdbool.h>

enum { HEADER_BYTES = 8, ENTRY_BYTES = 12, ORIENTATION_TAG = 0x0112, SHORT_TYPE = 3 };

static size_t number_at(const uint8_t *bytes, size_t length, bool big_endian) {
    size_t value = 0;
    for (size_t i = 0; i < length; i++)
        value = value << 8 | bytes[big_endian ? i : length - 1 - i];
    return value;
}

int fl_exif_orientation(const uint8_t *tiff, size_t size) {
    if (size < HEADER_BYTES)
        return 1;
    bool big = tiff[0] == 'M';
    size_t directory = number_at(tiff + 4, 4, big);
    if (number_at(tiff + 2, 2, big) != 42 || directory > size - 2)
        return 1;
    size_t count = FL_MIN(number_at(tiff + directory, 2, big), (size - directory - 2) / ENTRY_BYTES);
    for (size_t i = 0; i < count; i++) {
        const uint8_t *entry = tiff + directory + 2 + i * ENTRY_BYTES; /* tag, type, count, value */
        size_t value = number_at(entry + 8, 2, big);
        if (number_at(entry, 2, big) == ORIENTATION_TAG && number_at(entry + 2, 2, big) == SHORT_TYPE)
            return value >= 1 && value <= 8 ? (int)value : 1;
    }
    return 1;
}

fl_image_turn fl_exif_turn(int orientation) {
    return (fl_image_turn){.mirror_across = orientation == 2 || orientation == 3 || orientation >= 7,
                           .mirror_down =
                               orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7,
                           .transpose = orientation >= 5};
}
