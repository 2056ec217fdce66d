/* LEAF's images, such as FEMNIST: JSON files that group the samples by their writers. */
#include "datasets/format.h"
#include "datasets/formats/leaf/leaf_json.h"
#include "datasets/formats/scenes/coco_files.h"
#include "datasets/formats/scenes/shard.h"
#include "datasets/split_files.h"
#include "datasets/storage.h"
#include "datasets/text/lines.h"

#include <stdlib.h>
#include <string.h>

enum { GLANCE = 1 << 20, FEMNIST_SIDE = 28, SHADES = 256, FLUSH_BYTES = 1 << 22 };

#define USUAL_FILES "LEAF's train/*.json and test/*.json"

static bool looks_like_leaf(const char *path) {
    fl_error ignored;
    fl_text start = {0};
    bool alike = fl_is_json_name(path) && fl_text_file_read(path, GLANCE, &start, &ignored) == FL_OK &&
                 (strstr(start.data, "\"user_data\"") || strstr(start.data, "\"users\"")) &&
                 !strstr(start.data, "\"file_name\"") && !strstr(start.data, "\"bbox\"");
    fl_text_free(&start);
    return alike;
}

/* The corners show the background. */
static fl_picture_style find_style(const fl_dataset *dataset) {
    size_t bytes = fl_sample_bytes(&dataset->shape);
    size_t light = 0;
    for (size_t i = 0; i < dataset->size; i++)
        light += dataset->pixels[i * bytes] + dataset->pixels[(i + 1) * bytes - 1] >= SHADES;
    return 2 * light >= dataset->size ? FL_DARK_ON_LIGHT : FL_LIGHT_ON_DARK;
}

static fl_status gather(const fl_text *paths, fl_leaf_samples *samples, fl_dataset **dataset,
                        fl_error *error) {
    FL_TRY(fl_vocabulary_new(&samples->writers, error));
    for (size_t at = 0; at < paths->size; at += strlen(paths->data + at) + 1)
        FL_TRY(fl_leaf_file_read(paths->data + at, samples, error));
    if (samples->shape.height == 0)
        samples->shape.height = samples->shape.width = FEMNIST_SIDE;
    FL_TRY(fl_images_adopt(samples->expected ? samples->expected : &samples->shape, &samples->pixels,
                           &samples->labels, dataset, error));
    FL_TRY(fl_dataset_add_sites(*dataset, samples->writers, error));
    if (samples->sites.size > 0) {
        memcpy((*dataset)->sites, samples->sites.data, samples->sites.size);
        (*dataset)->shape.style = find_style(*dataset);
    }
    return FL_OK;
}

static fl_status read_split(const fl_text *paths, const fl_data_source *source, fl_dataset **dataset,
                            fl_error *error) {
    fl_leaf_samples samples = {.expected = source->expected,
                               .shape = {.channels = 1, .classes = 1, .style = FL_DARK_ON_LIGHT}};
    fl_status status = gather(paths, &samples, dataset, error);
    fl_vocabulary_release(samples.writers);
    fl_text_free(&samples.pixels);
    fl_text_free(&samples.labels);
    fl_text_free(&samples.sites);
    return status;
}

static const char *const inner_folders[] = {"data", NULL};
static const fl_file_custom custom = {USUAL_FILES, fl_is_json_name, inner_folders, read_split};

static bool detect(const char *path) {
    return fl_split_files_detect(path, &custom, looks_like_leaf);
}

static fl_status load(const char *path, const fl_data_source *source, fl_dataset **train, fl_dataset **test,
                      fl_error *error) {
    return fl_split_files_load(path, &custom, source, train, test, error);
}

typedef struct {
    const fl_dataset *dataset;
    const char *folder;
    uint32_t *order; /* the samples, by writer */
    fl_text text;
    char shades[SHADES][32];
} writer;

static int32_t site_of(const fl_dataset *dataset, uint32_t sample) {
    return dataset->sites ? dataset->sites[sample] : 0;
}

static int by_site(const void *first, const void *second, void *dataset) {
    uint32_t a = *(const uint32_t *)first;
    uint32_t b = *(const uint32_t *)second;
    int32_t sites[] = {site_of(dataset, a), site_of(dataset, b)};
    return sites[0] != sites[1] ? (sites[0] < sites[1] ? -1 : 1) : (a > b) - (a < b);
}

/* Where the writer of the sample at `first` in the order ends. */
static size_t end_of_writer(const writer *self, size_t first) {
    size_t end = first;
    while (end < self->dataset->size &&
           site_of(self->dataset, self->order[end]) == site_of(self->dataset, self->order[first]))
        end++;
    return end;
}

static void add_name(writer *self, size_t first) {
    const fl_dataset *dataset = self->dataset;
    json_t *name = json_string(
        dataset->sites ? fl_vocabulary_id(dataset->site_names, (size_t)dataset->sites[self->order[first]])
                       : "all");
    fl_text_printf(&self->text, "%s", first > 0 ? ", " : "");
    self->text.failed |= !name;
    if (name)
        fl_json_format(&self->text, name);
    json_decref(name);
}

static fl_status add_samples(writer *self, size_t first, size_t end, fl_error *error) {
    size_t bytes = fl_sample_bytes(&self->dataset->shape);
    fl_text_printf(&self->text, ": {\"x\": [");
    for (size_t i = first; i < end; i++) {
        const uint8_t *pixels = self->dataset->pixels + self->order[i] * bytes;
        fl_text_printf(&self->text, "%s[", i > first ? "," : "");
        for (size_t k = 0; k < bytes; k++) {
            fl_text_add(&self->text, self->shades[pixels[k]], strlen(self->shades[pixels[k]]));
            fl_text_add(&self->text, k + 1 < bytes ? "," : "]", 1);
        }
        if (self->text.size > FLUSH_BYTES)
            FL_TRY(fl_shard_write(self->folder, "data.json", &self->text, error));
    }
    fl_text_printf(&self->text, "], \"y\": [");
    for (size_t i = first; i < end; i++)
        fl_text_printf(&self->text, "%s%d", i > first ? ", " : "", self->dataset->labels[self->order[i]]);
    fl_text_printf(&self->text, "]}");
    return FL_OK;
}

static fl_status write_json(writer *self, fl_error *error) {
    size_t size = self->dataset->size;
    for (size_t i = 0; i < size; i++)
        self->order[i] = (uint32_t)i;
    qsort_r(self->order, size, sizeof *self->order, by_site, (void *)self->dataset);
    for (int shade = 0; shade < SHADES; shade++)
        fl_format_number(self->shades[shade], shade / 255.0);
    fl_format(self->shades[SHADES - 1], sizeof self->shades[0], "1.0");
    fl_text_printf(&self->text, "{\"users\": [");
    for (size_t first = 0; first < size; first = end_of_writer(self, first))
        add_name(self, first);
    fl_text_printf(&self->text, "], \"num_samples\": [");
    for (size_t first = 0; first < size; first = end_of_writer(self, first))
        fl_text_printf(&self->text, "%s%zu", first > 0 ? ", " : "", end_of_writer(self, first) - first);
    fl_text_printf(&self->text, "], \"user_data\": {");
    for (size_t first = 0; first < size; first = end_of_writer(self, first)) {
        add_name(self, first);
        FL_TRY(add_samples(self, first, end_of_writer(self, first), error));
    }
    fl_text_printf(&self->text, "}}\n");
    return fl_shard_write(self->folder, "data.json", &self->text, error);
}

static fl_status write_split(const char *shard, const char *name, const fl_dataset *dataset,
                             fl_error *error) {
    fl_path folder;
    FL_TRY(fl_path_join(&folder, shard, name, error));
    FL_TRY(fl_folder_make(folder.text, error));
    writer self = {dataset, folder.text, calloc(dataset->size + 1, sizeof *self.order), {0}, {""}};
    fl_status status = self.order ? write_json(&self, error) : FL_NO_MEMORY(error);
    free(self.order);
    fl_text_free(&self.text);
    return status;
}

static const char *const shard_files[] = {"train", "test", NULL};

static fl_status write_shard(const char *folder, const fl_dataset *train, const fl_dataset *test,
                             fl_error *error) {
    FL_TRY(write_split(folder, shard_files[0], train, error));
    return write_split(folder, shard_files[1], test, error);
}

static bool reads_name(const char *name) {
    return name[0] != '.' && fl_split_role_of(name) != FL_ROLE_UNNAMED;
}

const fl_data_format fl_leaf_format = {.name = "leaf",
                                       .kind = FL_SAMPLE_IMAGE,
                                       .usual_files = USUAL_FILES,
                                       .detect = detect,
                                       .load = load,
                                       .write = write_shard,
                                       .shard_files = shard_files,
                                       .nested = true,
                                       .reads_name = reads_name};
