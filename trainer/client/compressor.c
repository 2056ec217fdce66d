#include "trainer/client/compressor.h"

#include "job/fixed_point.h"

#include <stdlib.h>

fl_compressor fl_compressor_make(const fl_recipe *recipe, const fl_parts *parts, fl_slicing slicing) {
    const fl_encoding *encoding = fl_encoding_find(recipe->strategy.compression);
    size_t residual_size = encoding && encoding->withhold ? (size_t)parts->controls * sizeof(float) : 0;
    return (fl_compressor){recipe, encoding, slicing, residual_size, NULL};
}

void fl_compressor_free(fl_compressor *compressor) {
    free(compressor->sizes);
    compressor->sizes = NULL;
}

static void encode_chunks(fl_compressor *compressor, const fl_turn *turn, uint8_t *scratch) {
    const fl_slicing *slicing = &compressor->slicing;
    fl_random random = fl_random_stream((uint64_t)compressor->recipe->seed, "rounding", turn->trainer,
                                        (uint64_t)turn->round);
    for (uint32_t server = 0; server < slicing->servers; server++) {
        for (uint32_t index = 0; index < fl_slice_chunks(slicing, server); index++) {
            fl_range chunk = fl_slice_chunk(slicing, server, index);
            compressor->sizes[chunk.begin / FL_BLOCK_VALUES] =
                (uint32_t)fl_frame_encode(compressor->encoding, turn->delta + chunk.begin, (size_t)chunk.size,
                                          fl_range_before(chunk, turn->parts->controls), &random, scratch);
        }
    }
}

fl_status fl_compressor_run(fl_compressor *compressor, const fl_turn *turn, float *residual,
                            fl_error *error) {
    const fl_encoding *encoding = compressor->encoding;
    size_t count = (size_t)compressor->slicing.values;
    fl_compressor_free(compressor);
    if (!encoding || fl_fixed_find_unfit(turn->delta, count) < count)
        return FL_OK;
    if (encoding->withhold)
        encoding->withhold(turn->delta, residual, (size_t)turn->parts->controls,
                           compressor->recipe->strategy.topk_fraction);
    compressor->sizes = calloc(count / FL_BLOCK_VALUES + 1, sizeof *compressor->sizes);
    uint8_t *scratch = malloc(fl_frame_scratch_size(FL_MIN(count, (size_t)compressor->slicing.chunk_values)));
    fl_status status = compressor->sizes && scratch ? FL_OK : FL_NO_MEMORY(error);
    if (status == FL_OK)
        encode_chunks(compressor, turn, scratch);
    free(scratch);
    return status;
}
