#include "nn/cuda/planes.h"

/* How many channels the input of a node's first tensor has, or 1 if their order is nothing to it. */
static int64_t channels_read(const fl_graph *graph, const fl_node *node) {
    const fl_layer_kind kind = node->layer.kind;
    if (kind == FL_LAYER_CONVOLUTION)
        return graph->layout.tensors[node->first_tensor].shape[1];
    if (kind == FL_LAYER_LINEAR || fl_is_recurrent(kind) || (kind == FL_LAYER_SCORES && !node->layer.tied))
        return graph->nodes[node->inputs[0]].shape.channels;
    return 1;
}

static void place_tensors(fl_cuda_planes *planes, const fl_graph *graph, const fl_node *node) {
    const fl_layer_kind kind = node->layer.kind;
    for (size_t i = node->first_tensor; i < node->first_tensor + node->tensor_count; i++) {
        const fl_tensor *tensor = &graph->layout.tensors[i];
        const bool is_first = i == node->first_tensor;
        if (is_first || kind != FL_LAYER_GRU) /* cuDNN takes a GRU's tensors as one block */
            planes->size = fl_cuda_aligned(planes->size);
        const int64_t channels = is_first ? channels_read(graph, node) : 1;
        const int64_t area = channels > 1 ? tensor->size / tensor->shape[0] / channels : 1;
        planes->placements[i] =
            (fl_placement){tensor->offset, planes->size, (int32_t)channels, (int32_t)area};
        planes->size += tensor->size;
        if (tensor->rank == 2 && (kind == FL_LAYER_EMBEDDING || kind == FL_LAYER_SCORES))
            planes->size += (FL_WIDE - 1) * tensor->shape[1];
    }
}

void fl_cuda_planes_plan(fl_cuda_planes *planes, const fl_graph *graph, const fl_engine_settings *settings,
                         fl_cuda_memory *memory) {
    planes->layout = &graph->layout;
    planes->placements = fl_cuda_memory_host(memory, graph->layout.count, sizeof(fl_placement));
    planes->tables = fl_cuda_memory_host(memory, graph->layout.count, sizeof *planes->tables);
    if (!planes->placements)
        return;
    for (size_t i = 0; i < graph->count; i++)
        if (!graph->nodes[i].layer.borrows)
            place_tensors(planes, graph, &graph->nodes[i]);
    planes->size = fl_cuda_aligned(planes->size);
    fl_cuda_memory_ask(memory, &planes->device_placements, graph->layout.count * sizeof(fl_placement),
                       FL_FOR_EVER);
    for (fl_plane plane = FL_WEIGHTS; plane < FL_PLANE_COUNT; plane++)
        if (fl_has_plane(settings, plane))
            fl_cuda_memory_ask(memory, &planes->values[plane], fl_cuda_floats(planes->size), FL_FOR_EVER);
    if (settings->trains)
        fl_cuda_memory_ask(memory, &planes->gradient, fl_cuda_floats(planes->size), FL_FOR_EVER);
}

void fl_cuda_planes_start(fl_cuda_planes *planes, fl_cuda_post *post) {
    fl_cuda_post_deliver(post, planes->device_placements, planes->placements,
                         planes->layout->count * sizeof(fl_placement));
    fl_cuda_post_deliver(post, (void *)planes->sweep.pieces, planes->pieces,
                         (size_t)planes->sweep.piece_count * sizeof(fl_piece));
    for (fl_plane plane = FL_WEIGHTS; plane < FL_PLANE_COUNT; plane++)
        if (planes->values[plane])
            fl_cuda_planes_write(planes, post, plane, NULL);
    if (planes->gradient)
        fl_cuda_zero(post->lane, planes->gradient, fl_cuda_floats(planes->size));
}

/* As many values from `first` on as the inbox holds. */
static fl_cuda_arrange_arguments stretch_at(const fl_cuda_planes *planes, const fl_cuda_post *post,
                                            fl_plane plane, int64_t first) {
    const int64_t room = (int64_t)(FL_MIN(post->capacity, INT32_MAX) / sizeof(float));
    return (fl_cuda_arrange_arguments){.placements = planes->device_placements,
                                       .flat = (float *)post->inbox,
                                       .plane = planes->values[plane],
                                       .first = first,
                                       .count = (uint32_t)FL_MIN(room, planes->layout->size - first),
                                       .tensors = (uint32_t)planes->layout->count};
}

void fl_cuda_planes_write(fl_cuda_planes *planes, fl_cuda_post *post, fl_plane plane, const void *values) {
    if (!values)
        fl_cuda_zero(post->lane, planes->values[plane], fl_cuda_floats(planes->size));
    for (int64_t first = 0; values && first < planes->layout->size;) {
        fl_cuda_arrange_arguments stretch = stretch_at(planes, post, plane, first);
        stretch.to_plane = true;
        fl_cuda_post_deliver(post, stretch.flat, (const char *)values + fl_cuda_floats(first),
                             fl_cuda_floats(stretch.count));
        fl_cuda_launch(post->lane, &fl_cuda_arrange, fl_blocks_for(stretch.count), &stretch);
        first += stretch.count;
    }
}

void fl_cuda_planes_read(fl_cuda_planes *planes, fl_cuda_post *post, fl_plane plane, void *values) {
    for (int64_t first = 0; first < planes->layout->size;) {
        const fl_cuda_arrange_arguments stretch = stretch_at(planes, post, plane, first);
        fl_cuda_launch(post->lane, &fl_cuda_arrange, fl_blocks_for(stretch.count), &stretch);
        fl_cuda_post_fetch(post, (char *)values + fl_cuda_floats(first), stretch.flat,
                           fl_cuda_floats(stretch.count));
        first += stretch.count;
    }
}
