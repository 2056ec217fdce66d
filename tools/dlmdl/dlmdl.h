/* IDLE's model files (docs/dlmdl.md), read as a description of layers and the settings of its training. */
#ifndef FL_TOOLS_DLMDL_DLMDL_H
#define FL_TOOLS_DLMDL_DLMDL_H

#include "base/json.h"

enum { FL_DLMDL_MAX_BYTES = 4 << 20, FL_DLMDL_MAX_LAYERS = 4096, FL_DLMDL_WORDS = 10000 };

/* One sample's sizes: [channels, height, width], [steps, features] or [features]. */
typedef struct {
    int rank;
    int64_t size[3];
} fl_dlmdl_shape;

typedef enum { FL_DLMDL_MNIST, FL_DLMDL_CIFAR10, FL_DLMDL_JPEG, FL_DLMDL_PTB } fl_dlmdl_source;

typedef struct {
    const char *name;
    fl_dlmdl_source source;
    fl_dlmdl_shape shape;
    int64_t classes, steps, hidden_size; /* the last two are 0 unless the model is recurrent */
    double divide_by;
} fl_dlmdl_input;

/* Settings that the type does not have are 0. */
typedef struct {
    const char *name, *type; /* NULL in a file that has no optimiser */
    double lr, momentum, beta1, beta2, epsilon, decay, accumulator, clip;
    const char *schedule; /* fix, step or inv */
    double factor, power;
    int64_t step;
} fl_dlmdl_optimizer;

/* What the file leaves out is NULL or 0. */
typedef struct {
    const char *data_path, *label_path, *test_data_path, *test_label_path, *file_format, *checkpoint_path;
    int64_t batch_size, iteration, train_display, checkpoint_interval;
    int64_t test_batch_size, test_iteration, test_interval;
    bool retrain, model_parallel;
    int64_t workers, servers;
} fl_dlmdl_options;

typedef struct {
    const char *path;
    json_t *document; /* which owns the strings */
    json_t *layers;   /* as model.layers. Each entry has all its settings, a name and a list of inputs */
    json_t *shapes;   /* an entry's name -> the sizes of its output */
    json_t *unused;   /* the names of what the file holds and nothing here reads, as keys */
    fl_dlmdl_input input;
    fl_dlmdl_optimizer optimizer;
    fl_dlmdl_options options;
} fl_dlmdl;

/* `path` must outlive the file, which the caller frees whatever the result. */
fl_status fl_dlmdl_read(fl_dlmdl *file, const char *path, fl_error *error);
fl_status fl_dlmdl_parse(fl_dlmdl *file, const char *text, size_t size, const char *path, fl_error *error);
void fl_dlmdl_free(fl_dlmdl *file);

/* The output of the entry of that name. */
fl_dlmdl_shape fl_dlmdl_shape_of(const fl_dlmdl *file, const char *name);

/* Logs one line that lists `unused` and `more`, if they hold anything, and one about model parallelism. */
void fl_dlmdl_report(const fl_dlmdl *file, const char *more);

#endif
