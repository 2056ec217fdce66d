#include "base/slices.h"

#include "base/error.h"

size_t fl_range_before(fl_range range, int64_t place) {
    return (size_t)FL_MAX(0, FL_MIN(place - range.begin, range.size));
}

static int64_t slice_start(const fl_slicing *slicing, uint32_t server) {
    int64_t blocks = (slicing->values + FL_BLOCK_VALUES - 1) / FL_BLOCK_VALUES;
    return FL_MIN(blocks * server / slicing->servers * FL_BLOCK_VALUES, slicing->values);
}

fl_range fl_slice(const fl_slicing *slicing, uint32_t server) {
    int64_t begin = slice_start(slicing, server);
    return (fl_range){begin, slice_start(slicing, server + 1) - begin};
}

uint32_t fl_slice_chunks(const fl_slicing *slicing, uint32_t server) {
    return (uint32_t)((fl_slice(slicing, server).size + slicing->chunk_values - 1) / slicing->chunk_values);
}

fl_range fl_slice_chunk(const fl_slicing *slicing, uint32_t server, uint32_t chunk) {
    fl_range slice = fl_slice(slicing, server);
    int64_t offset = chunk * slicing->chunk_values;
    return (fl_range){slice.begin + offset, FL_MIN(slicing->chunk_values, slice.size - offset)};
}

fl_slicing fl_masked_slicing(fl_slicing plain) {
    plain.chunk_values /= 2;
    return plain;
}
