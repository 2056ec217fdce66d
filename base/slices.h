/* How the flat vector of weights is cut: into blocks, a slice of whole blocks for each server, and chunks of
 * a slice that travel as one frame each. */
#ifndef FL_BASE_SLICES_H
#define FL_BASE_SLICES_H

#include <stddef.h>
#include <stdint.h>

enum { FL_BLOCK_VALUES = 4096, FL_CHUNK_VALUES = 64 * FL_BLOCK_VALUES };

/* Chunks that one transfer may have in flight to each server. */
enum { FL_WINDOW_CHUNKS = 3 };

typedef struct {
    int64_t values;
    uint32_t servers;
    int64_t chunk_values; /* a multiple of FL_BLOCK_VALUES, but in a masked slicing */
} fl_slicing;

typedef struct {
    int64_t begin, size;
} fl_range;

/* How many of the range's values lie before `place`. */
size_t fl_range_before(fl_range range, int64_t place);

/* Slices differ by at most one block. With more servers than blocks, some are empty. */
fl_range fl_slice(const fl_slicing *slicing, uint32_t server);
uint32_t fl_slice_chunks(const fl_slicing *slicing, uint32_t server);
fl_range fl_slice_chunk(const fl_slicing *slicing, uint32_t server, uint32_t chunk);

/* For a masked update, whose values are twice as wide: the same slices, in frames of the same size. */
fl_slicing fl_masked_slicing(fl_slicing plain);

#endif
