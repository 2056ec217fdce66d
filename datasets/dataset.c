#include "datasets/storage.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

const fl_sample_type *fl_sample_type_of(fl_sample_kind kind) {
    static const fl_sample_type *const types[] = {[FL_SAMPLE_IMAGE] = &fl_image_type,
                                                  [FL_SAMPLE_SESSION] = &fl_session_type,
                                                  [FL_SAMPLE_SCENE] = &fl_scene_type,
                                                  [FL_SAMPLE_TEXT] = &fl_text_type,
                                                  [FL_SAMPLE_TABLE] = &fl_row_type};
    return types[kind];
}

const char *fl_sample_kind_name(fl_sample_kind kind) {
    return fl_sample_type_of(kind)->plural;
}

fl_status fl_data_shape_check(const fl_data_shape *shape, fl_error *error) {
    return fl_sample_type_of(shape->kind)->check_shape(shape, error);
}

fl_data_shape fl_data_shape_copy(const fl_data_shape *shape) {
    fl_vocabulary_retain(shape->vocabulary);
    fl_table_retain(shape->table);
    return *shape;
}

void fl_data_shape_free(fl_data_shape *shape) {
    fl_vocabulary_release(shape->vocabulary);
    fl_table_release(shape->table);
    shape->vocabulary = NULL;
    shape->table = NULL;
}

fl_status fl_dataset_new(const fl_data_shape *shape, size_t size, fl_dataset **dataset, fl_error *error) {
    *dataset = malloc(sizeof **dataset);
    if (!*dataset)
        return FL_NO_MEMORY(error);
    **dataset = (fl_dataset){
        .shape = fl_data_shape_copy(shape), .size = size, .labels = calloc(size + 1, sizeof(int32_t))};
    return (*dataset)->labels ? FL_OK : FL_NO_MEMORY(error);
}

void fl_dataset_free(fl_dataset *dataset) {
    if (!dataset)
        return;
    fl_data_shape_free(&dataset->shape);
    free(dataset->labels);
    fl_text_free(&dataset->origins);
    free(dataset->sites);
    fl_vocabulary_release(dataset->site_names);
    free(dataset->pixels);
    free(dataset->pictures);
    free(dataset->starts);
    free(dataset->items);
    fl_vocabulary_release(dataset->ids);
    json_decref(dataset->files);
    free(dataset->records);
    fl_bytes_release(dataset->row_texts);
    free(dataset->scenes);
    fl_bytes_release(dataset->paths);
    fl_bytes_release(dataset->objects);
    fl_bytes_release(dataset->category_ids);
    free(dataset);
}

fl_status fl_dataset_add_sites(fl_dataset *dataset, fl_vocabulary *names, fl_error *error) {
    dataset->site_names = fl_vocabulary_retain(names);
    dataset->sites = calloc(dataset->size + 1, sizeof *dataset->sites);
    return dataset->sites ? FL_OK : FL_NO_MEMORY(error);
}

const fl_vocabulary *fl_dataset_site_names(const fl_dataset *dataset) {
    return dataset->site_names;
}

static bool identify(const char *path, uint64_t identity[2]) {
    struct stat about;
    if (stat(path, &about) != 0)
        return false;
    identity[0] = about.st_dev;
    identity[1] = about.st_ino;
    return true;
}

fl_status fl_dataset_add_origin(fl_dataset *dataset, const char *path, fl_error *error) {
    uint64_t identity[2];
    if (identify(path, identity))
        fl_text_add(&dataset->origins, identity, sizeof identity);
    return dataset->origins.failed ? FL_NO_MEMORY(error) : FL_OK;
}

bool fl_dataset_came_from(const fl_dataset *dataset, const char *path) {
    uint64_t identity[2];
    if (!identify(path, identity))
        return false;
    for (size_t at = 0; at < dataset->origins.size; at += sizeof identity)
        if (memcmp(dataset->origins.data + at, identity, sizeof identity) == 0)
            return true;
    return false;
}

size_t fl_dataset_size(const fl_dataset *dataset) {
    return dataset->size;
}

fl_data_shape fl_dataset_shape(const fl_dataset *dataset) {
    return dataset->shape;
}

const int32_t *fl_dataset_labels(const fl_dataset *dataset) {
    return dataset->labels;
}

const uint8_t *fl_dataset_pixels(const fl_dataset *dataset) {
    return dataset->pixels;
}

const char *fl_dataset_format(const fl_dataset *dataset) {
    return dataset->format;
}

fl_status fl_dataset_select(const fl_dataset *dataset, const uint32_t *indices, size_t count,
                            fl_dataset **selection, fl_error *error) {
    *selection = NULL;
    for (size_t i = 0; i < count; i++) {
        if (indices[i] >= dataset->size)
            return FL_REJECT(error, "there is no sample %" PRIu32 " among %zu", indices[i], dataset->size);
    }
    fl_status status =
        fl_sample_type_of(dataset->shape.kind)->select(dataset, indices, count, selection, error);
    if (status == FL_OK && dataset->sites)
        status = fl_dataset_add_sites(*selection, dataset->site_names, error);
    if (status != FL_OK) {
        fl_dataset_free(*selection);
        *selection = NULL;
        return status;
    }
    (*selection)->format = dataset->format;
    for (size_t i = 0; i < count; i++)
        (*selection)->labels[i] = dataset->labels[indices[i]];
    for (size_t i = 0; dataset->sites && i < count; i++)
        (*selection)->sites[i] = dataset->sites[indices[i]];
    return FL_OK;
}
