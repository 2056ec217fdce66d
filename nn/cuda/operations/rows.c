/* Gathering rows, and preparing to scatter them. */
#include "nn/cuda/operations/operations.h"

void fl_cuda_gather_rows(fl_cuda_lane *lane, const float *from, const int32_t *rows, int64_t count,
                         int64_t width, fl_cuda_sink to) {
    const fl_cuda_gather_arguments gather = {.from = from,
                                             .rows = rows,
                                             .to = to.values,
                                             .count = (uint32_t)(count * width),
                                             .width = (uint32_t)width,
                                             .adds = to.adds};
    if (to.values)
        fl_cuda_launch(lane, &fl_cuda_gather, fl_blocks_for(gather.count), &gather);
}

void fl_cuda_link_rows(const int32_t *rows, int32_t count, int32_t *firsts, fl_link *links) {
    for (int32_t i = count; i-- > 0;) {
        links[i] = (fl_link){.next = rows[i] < 0 ? -1 : firsts[rows[i]], .adds = true};
        if (rows[i] >= 0)
            firsts[rows[i]] = i;
    }
    for (int32_t i = 0; i < count; i++) {
        links[i].is_first = rows[i] >= 0 && firsts[rows[i]] == i;
        if (links[i].is_first)
            firsts[rows[i]] = -1;
    }
}
