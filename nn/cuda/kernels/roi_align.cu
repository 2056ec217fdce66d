#include "nn/cuda/kernels/roi_align.h"
#include "nn/cuda/kernels/tools.h"

/* A region along one axis of a level with `size` cells. */
typedef struct {
    float start, bin;
    int size;
} roi_axis;

/* The two cells that a sample reads. Both shares are zero if it lies outside. */
typedef struct {
    int low, high;
    float low_share, high_share;
} roi_sample;

FL_DEVICE roi_axis axis_of(float start, float end, int side, int size) {
    const roi_axis axis = {start, fmaxf(end - start, 1) / (float)side, size};
    return axis;
}

FL_DEVICE roi_sample sample_of(roi_axis axis, int index) {
    const int bin = index / FL_ROI_SAMPLES, within = index % FL_ROI_SAMPLES;
    const float at = axis.start + (float)bin * axis.bin + ((float)within + 0.5F) * axis.bin / FL_ROI_SAMPLES;
    roi_sample sample = {0, 0, 0, 0};
    if (!(at >= -1 && at <= (float)axis.size))
        return sample;
    const float inside = fminf(fmaxf(at, 0), (float)(axis.size - 1));
    sample.low = (int)inside;
    sample.high = fl_least(sample.low + 1, axis.size - 1);
    sample.high_share = inside - (float)sample.low;
    sample.low_share = 1 - sample.high_share;
    return sample;
}

FL_DEVICE void add_share(fl_pack *sum, const float *from, float share, int width) {
    const fl_pack pack = fl_load(from, width);
    FL_EACH_OF_PACK(k) sum->at[k] += share / (FL_ROI_SAMPLES * FL_ROI_SAMPLES) * pack.at[k];
}

FL_DEVICE void align_bin(const fl_cuda_align_arguments *a, int i, int width) {
    const int channels = a->channels, bin = i * width / channels;
    const fl_region *region = &a->regions[bin / (a->side * a->side)];
    const roi_axis down = axis_of(region->box.top, region->box.bottom, a->side, a->heights[region->level]);
    const roi_axis across = axis_of(region->box.left, region->box.right, a->side, a->widths[region->level]);
    const float *cells = a->levels[region->level] + region->picture * down.size * across.size * channels +
                         i * width % channels;
    fl_pack sum = fl_pack_of(0);
    FL_UNROLL
    for (int point = 0; point < FL_ROI_SAMPLES * FL_ROI_SAMPLES; point++) {
        const roi_sample y =
            sample_of(down, bin / a->side % a->side * FL_ROI_SAMPLES + point / FL_ROI_SAMPLES);
        const roi_sample x = sample_of(across, bin % a->side * FL_ROI_SAMPLES + point % FL_ROI_SAMPLES);
        const float *upper = cells + y.low * across.size * channels;
        const float *lower = cells + y.high * across.size * channels;
        add_share(&sum, upper + x.low * channels, y.low_share * x.low_share, width);
        add_share(&sum, upper + x.high * channels, y.low_share * x.high_share, width);
        add_share(&sum, lower + x.low * channels, y.high_share * x.low_share, width);
        add_share(&sum, lower + x.high * channels, y.high_share * x.high_share, width);
    }
    fl_store(a->to + i * width, sum, width);
}

FL_KERNEL(fl_cuda_align, count) {
    FL_EACH_THREAD(t) {
        const uint32_t i = fl_thread_number(block, t);
        if (i >= a->count)
            continue;
        if (a->pack == 1)
            align_bin(a, (int)i, 1);
        else
            align_bin(a, (int)i, FL_WIDE);
    }
}

/* How much a bin's samples read of a cell. */
FL_DEVICE float share_of_cell(roi_axis axis, int bin, int cell) {
    float share = 0;
    FL_UNROLL
    for (int i = 0; i < FL_ROI_SAMPLES; i++) {
        const roi_sample sample = sample_of(axis, bin * FL_ROI_SAMPLES + i);
        share += (sample.low == cell ? sample.low_share : 0) + (sample.high == cell ? sample.high_share : 0);
    }
    return share;
}

/* The bin at a place, or the nearest. A cell is read only from within 1 of it. */
FL_DEVICE int bin_at(roi_axis axis, int place, int side) {
    return (int)fminf(fmaxf(((float)place - axis.start) / axis.bin, 0), (float)(side - 1));
}

FL_DEVICE bool reaches_patch(float start, float end, int first) {
    return start <= (float)(first + FL_PATCH_SIDE) && fmaxf(end, start + 1) >= (float)(first - 1);
}

FL_DEVICE void gather_region(const fl_cuda_unalign_arguments *a, int index, int y, int x, int channel,
                             fl_pack *sum, int width) {
    const fl_box box = a->regions[index].box;
    const roi_axis down = axis_of(box.top, box.bottom, a->side, a->height);
    const roi_axis across = axis_of(box.left, box.right, a->side, a->width);
    const int left = bin_at(across, x - 1, a->side), right = bin_at(across, x + 1, a->side);
    const int bottom = bin_at(down, y + 1, a->side);
    for (int row = bin_at(down, y - 1, a->side); row <= bottom; row++) {
        const float row_share = share_of_cell(down, row, y);
        const float *bins = a->from + (index * a->side + row) * a->side * a->channels + channel;
        for (int column = left; row_share > 0 && column <= right; column++) {
            const float share = row_share * share_of_cell(across, column, x);
            if (share > 0)
                add_share(sum, bins + column * a->channels, share, width);
        }
    }
}

/* Regions are sifted in rounds. Each of LISTS threads lists those of its stretch that reach the patch. */
enum { LISTS = 16, STRETCH = 32, ROUND = LISTS * STRETCH };

typedef struct {
    bool reaches[ROUND];
    uint8_t lists[LISTS][STRETCH], counts[LISTS];
} roi_room;

typedef struct {
    int picture, top, left;
} roi_patch;

FL_DEVICE void sift_regions(const fl_cuda_unalign_arguments *a, fl_block block, roi_patch patch, int first,
                            int end, roi_room *room) {
    FL_EACH_THREAD(t) {
        for (int i = t; i < ROUND; i += FL_THREADS) {
            const fl_region *region = &a->regions[first + i < end ? first + i : 0];
            room->reaches[i] = first + i < end && region->level == a->level &&
                               reaches_patch(region->box.top, region->box.bottom, patch.top) &&
                               reaches_patch(region->box.left, region->box.right, patch.left);
        }
    }
    FL_EACH_THREAD(t) {
        if (t >= LISTS)
            continue;
        uint8_t count = 0;
        for (int i = 0; i < STRETCH; i++)
            if (room->reaches[t * STRETCH + i])
                room->lists[t][count++] = (uint8_t)i;
        room->counts[t] = count;
    }
}

FL_DEVICE void gather_patch(const fl_cuda_unalign_arguments *a, int thread, roi_patch patch, int first,
                            bool adds, const roi_room *room, int width) {
    const int packs = a->channels / width;
    for (int i = thread; i < FL_PATCH_SIDE * FL_PATCH_SIDE * packs; i += FL_THREADS) {
        const int y = patch.top + i / packs / FL_PATCH_SIDE, x = patch.left + i / packs % FL_PATCH_SIDE;
        const int channel = i % packs * width;
        if (y >= a->height || x >= a->width)
            continue;
        fl_pack sum = fl_pack_of(0);
        bool is_reached = false;
        for (int list = 0; list < LISTS; list++) {
            for (int j = 0; j < room->counts[list]; j++) {
                gather_region(a, first + list * STRETCH + room->lists[list][j], y, x, channel, &sum, width);
                is_reached = true;
            }
        }
        if (is_reached || !adds)
            fl_store_or_add(a->to + ((patch.picture * a->height + y) * a->width + x) * a->channels + channel,
                            sum, adds, width);
    }
}

FL_KERNEL(fl_cuda_unalign, level) {
    FL_SHARED roi_room room;
    const int across = (a->width + FL_PATCH_SIDE - 1) / FL_PATCH_SIDE;
    const int down = (a->height + FL_PATCH_SIDE - 1) / FL_PATCH_SIDE, index = (int)block.index;
    const roi_patch patch = {index / across / down, index / across % down * FL_PATCH_SIDE,
                             index % across * FL_PATCH_SIDE};
    const int start = a->starts[patch.picture], end = a->starts[patch.picture + 1];
    for (int first = start; first == start || first < end; first += ROUND) {
        const bool adds = a->adds || first > start;
        sift_regions(a, block, patch, first, end, &room);
        FL_EACH_THREAD(t) {
            if (a->pack == 1)
                gather_patch(a, t, patch, first, adds, &room, 1);
            else
                gather_patch(a, t, patch, first, adds, &room, FL_WIDE);
        }
    }
}
