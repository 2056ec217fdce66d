/* The optimiser's step: one launch for all tensors, and two more to clip. */
#include "nn/cuda/planes.h"

#include <string.h>

fl_cuda_table *fl_cuda_planes_add_table(fl_cuda_planes *planes, size_t tensor, fl_cuda_memory *memory) {
    fl_cuda_table *table = fl_cuda_planes_table(planes, tensor);
    if (table)
        return table;
    const size_t rows = (size_t)planes->layout->tensors[tensor].shape[0];
    table = &planes->tables[planes->table_count++];
    table->tensor = tensor;
    table->rows = fl_cuda_memory_host(memory, rows, sizeof *table->rows);
    table->places = fl_cuda_memory_host(memory, rows, sizeof *table->places);
    if (table->places)
        memset(table->places, -1, rows * sizeof *table->places);
    return table;
}

fl_cuda_table *fl_cuda_planes_table(fl_cuda_planes *planes, size_t tensor) {
    for (int i = 0; i < planes->table_count; i++)
        if (planes->tables[i].tensor == tensor)
            return &planes->tables[i];
    return NULL;
}

int32_t fl_cuda_table_use(fl_cuda_table *table, int32_t row) {
    if (table->places[row] < 0) {
        table->places[row] = table->count;
        table->rows[table->count++] = row;
    }
    return table->places[row];
}

void fl_cuda_table_clear(fl_cuda_table *table) {
    while (table->count > 0)
        table->places[table->rows[--table->count]] = -1;
}

static bool is_parameter(const fl_cuda_planes *planes, size_t tensor) {
    return planes->layout->tensors[tensor].kind == FL_TENSOR_PARAMETER;
}

static fl_piece piece_of(const fl_cuda_planes *planes, const fl_engine_settings *settings, size_t tensor,
                         int64_t first, int64_t count) {
    const fl_penalty penalty = settings->penalties ? settings->penalties[tensor] : (fl_penalty){0};
    return (fl_piece){planes->placements[tensor].device_offset + first,
                      (int32_t)count,
                      settings->rate_multipliers ? (float)settings->rate_multipliers[tensor] : 1,
                      (float)penalty.l1,
                      (float)penalty.l2,
                      fl_transforms_tensor(settings, tensor)};
}

void fl_cuda_updates_plan(fl_cuda_planes *planes, const fl_engine_settings *settings, fl_cuda_memory *memory,
                          fl_cuda_post *post) {
    const fl_layout *layout = planes->layout;
    fl_sweep *sweep = &planes->sweep;
    planes->pieces =
        fl_cuda_memory_host(memory, (size_t)layout->size / FL_PIECE_SIZE + layout->count, sizeof(fl_piece));
    for (size_t i = 0; planes->pieces && i < layout->count; i++) {
        const int64_t size = layout->tensors[i].size;
        if (!is_parameter(planes, i) || fl_cuda_planes_table(planes, i))
            continue;
        for (int64_t first = 0; first < size; first += FL_PIECE_SIZE)
            planes->pieces[sweep->piece_count++] =
                piece_of(planes, settings, i, first, FL_MIN(FL_PIECE_SIZE, size - first));
    }
    int64_t blocks = sweep->piece_count;
    for (int i = 0; i < planes->table_count; i++) {
        const int64_t *shape = layout->tensors[planes->tables[i].tensor].shape;
        planes->tables[i].first_row = piece_of(planes, settings, planes->tables[i].tensor, 0, shape[1]);
        blocks += fl_divide_up(shape[0], FL_ROWS_IN_BLOCK);
        fl_cuda_post_expect(post, (size_t)shape[0] * sizeof(int32_t));
    }
    sweep->table_count = planes->table_count;
    fl_cuda_post_expect(post, (size_t)planes->table_count * sizeof(fl_row_list));
    fl_cuda_post_expect(post, sizeof(fl_update));
    fl_cuda_memory_ask(memory, &sweep->pieces, (size_t)sweep->piece_count * sizeof(fl_piece), FL_FOR_EVER);
    if (settings->fused)
        return;
    fl_cuda_memory_ask(memory, &planes->squares, (size_t)blocks * sizeof(double), FL_FOR_EVER);
    fl_cuda_memory_ask(memory, &planes->clip_scale, sizeof(float), FL_FOR_EVER);
}

static fl_row_list stage_rows(const fl_cuda_table *table, fl_cuda_post *post) {
    const int32_t count = FL_MAX(table->count, table->least);
    const fl_cuda_parcel parcel = fl_cuda_post_add(post, (size_t)count * sizeof *table->rows);
    for (int32_t i = 0; i < count; i++)
        ((int32_t *)parcel.host)[i] = i < table->count ? table->rows[i] : -1;
    return (fl_row_list){parcel.device, table->first_row, count, table->count};
}

/* The rows that the step uses, and then all the others. */
static fl_row_list stage_all_rows(const fl_cuda_table *table, int32_t count, fl_cuda_post *post) {
    const fl_cuda_parcel parcel = fl_cuda_post_add(post, (size_t)count * sizeof *table->rows);
    for (int32_t row = 0, next = table->count; row < count; row++)
        ((int32_t *)parcel.host)[table->places[row] >= 0 ? table->places[row] : next++] = row;
    return (fl_row_list){parcel.device, table->first_row, count, table->count};
}

void fl_cuda_update_stage(fl_cuda_planes *planes, fl_cuda_post *post, const fl_update *update) {
    const fl_cuda_parcel parcel = fl_cuda_post_add(post, (size_t)planes->table_count * sizeof(fl_row_list));
    fl_row_list *lists = parcel.host;
    planes->sweep.tables = planes->table_count ? parcel.device : NULL;
    planes->update = fl_cuda_post_copy(post, update, sizeof *update);
    planes->listed_rows = 0;
    for (int i = 0; i < planes->table_count; i++) {
        const fl_cuda_table *table = &planes->tables[i];
        if (!is_parameter(planes, table->tensor))
            lists[i] = (fl_row_list){0};
        else if (planes->values[FL_OFFSETS] && table->first_row.transformed)
            lists[i] = stage_all_rows(table, (int32_t)planes->layout->tensors[table->tensor].shape[0], post);
        else
            lists[i] = stage_rows(table, post);
        planes->listed_rows += lists[i].count;
    }
}

void fl_cuda_update_run(fl_cuda_planes *planes, fl_cuda_lane *lane, double max_norm) {
    const int64_t blocks = planes->sweep.piece_count + fl_divide_up(planes->listed_rows, FL_ROWS_IN_BLOCK);
    if (max_norm > 0) {
        fl_cuda_launch(lane, &fl_cuda_sum_squares, blocks,
                       &(fl_cuda_sum_squares_arguments){planes->gradient, planes->squares, planes->sweep});
        fl_cuda_launch(lane, &fl_cuda_find_clip, 1,
                       &(fl_cuda_find_clip_arguments){planes->squares, planes->clip_scale, blocks, max_norm});
    }
    const fl_cuda_update_arguments update = {.update = planes->update,
                                             .gradient = planes->gradient,
                                             .scale = max_norm > 0 ? planes->clip_scale : NULL,
                                             .anchor = planes->values[FL_ANCHOR],
                                             .offsets = planes->values[FL_OFFSETS],
                                             .weights = planes->values[FL_WEIGHTS],
                                             .first = planes->values[FL_FIRST_MOMENT],
                                             .second = planes->values[FL_SECOND_MOMENT],
                                             .sweep = planes->sweep};
    fl_cuda_launch(lane, &fl_cuda_update, blocks, &update);
}
