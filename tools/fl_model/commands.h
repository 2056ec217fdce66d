/* The verbs of fl_model, and the saved model that each opens. */
#ifndef FL_TOOLS_FL_MODEL_COMMANDS_H
#define FL_TOOLS_FL_MODEL_COMMANDS_H

#include "base/cli.h"
#include "base/safetensors.h"
#include "datasets/clicks.h"
#include "nn/network.h"

typedef struct {
    const char *device, *data, *split, *columns, *layout, *draw, *detections;
    int64_t threads, top;
    double min_score;
    bool json, as_is;
    const char *onnx;
    bool encoded, every_step, external_data;
    fl_words set;
} fl_model_settings;

#define FL_JSON_OPTION                                                                                       \
    { "json", NULL, FL_OPTION_FLAG, offsetof(fl_model_settings, json), "Print the result as JSON", 0, 0 }
#define FL_DEVICE_OPTION                                                                                     \
    {                                                                                                        \
        "device", "D", FL_OPTION_TEXT, offsetof(fl_model_settings, device),                                  \
            "auto (the default), cpu or cuda[:N]", 0, 0                                                      \
    }
#define FL_THREADS_OPTION                                                                                    \
    {                                                                                                        \
        "threads", "N", FL_OPTION_INTEGER, offsetof(fl_model_settings, threads), "CPU threads (default 1)",  \
            1, 1024                                                                                          \
    }

typedef struct {
    const char *path;
    fl_safetensors *file;
    json_t *card; /* NULL, as is the graph, in a file that Flurry did not save */
    fl_graph *graph;
    fl_data_shape shape;
    fl_network *network; /* NULL until started */
} fl_saved_model;

/* Close the model whatever the result. */
fl_status fl_saved_model_open(fl_saved_model *model, const char *path, fl_error *error);
void fl_saved_model_close(fl_saved_model *model);

/* A recipe's model, which has no file. `layout` receives the tensors; free it whatever the result. */
bool fl_names_recipe(const char *path);
fl_status fl_saved_model_plan(fl_saved_model *model, const char *recipe, fl_words assignments,
                              fl_layout *layout, fl_error *error);

/* The file's weights, in the order of the graph's layout. The caller frees them whatever the result. */
fl_status fl_saved_model_read(const fl_saved_model *model, float **weights, fl_error *error);

/* Makes the network and gives it the file's weights. */
fl_status fl_saved_model_start(fl_saved_model *model, const fl_model_settings *settings, int64_t max_batch,
                               fl_error *error);

/* Refuses an option that only a detector takes, if it was given for another model. */
fl_status fl_check_box_option(const fl_saved_model *model, const char *name, bool given, fl_error *error);

/* Refuses a table's model whose columns' statistics were never pooled. */
fl_status fl_check_scaling(const fl_saved_model *model, fl_error *error);

/* What the verbs do differently for each kind of sample. */
typedef struct {
    void (*print_input)(const fl_saved_model *model);
    int64_t batch; /* in evaluation */
    bool finds_boxes;

    /* Prints the scores of a started model. Of the two splits, one that is not wanted is NULL. */
    fl_status (*evaluate)(const fl_saved_model *model, const fl_model_settings *settings,
                          const fl_dataset *splits[2], fl_error *error);

    /* These two serve fl_eval_by_totals. The second logs what reading the data met with, and gives it as more
     * keys for the JSON; it may be NULL. */
    void (*print_scores)(const fl_totals *totals);
    json_t *(*describe_data)(const fl_click_counts *counts);

    fl_status (*predict)(fl_saved_model *model, const fl_model_settings *settings, fl_words inputs,
                         fl_error *error);
} fl_presenter;

extern const fl_presenter fl_classifier, fl_recommender, fl_detector, fl_language_model, fl_tabulator;

/* The likeliest class of one input, and each one's probability. NULL if out of memory. */
json_t *fl_describe_class(const fl_saved_model *model, const char *path, const float *logits);

enum { FL_EVAL_BATCH = 64 };
fl_status fl_eval_by_totals(const fl_saved_model *model, const fl_model_settings *settings,
                            const fl_dataset *splits[2], fl_error *error);
fl_status fl_eval_detector(const fl_saved_model *model, const fl_model_settings *settings,
                           const fl_dataset *splits[2], fl_error *error);

const fl_presenter *fl_presenter_of(const fl_saved_model *model);

extern const fl_command fl_info_command, fl_eval_command, fl_predict_command, fl_export_command;

fl_status fl_info_run(int argc, char **argv, fl_error *error);

/* `inputs` are the operands after the model. */
fl_status fl_export_run(fl_saved_model *model, const fl_model_settings *settings, fl_words inputs,
                        fl_error *error);
fl_status fl_eval_run(fl_saved_model *model, const fl_model_settings *settings, fl_words inputs,
                      fl_error *error);
fl_status fl_predict_run(fl_saved_model *model, const fl_model_settings *settings, fl_words inputs,
                         fl_error *error);

#endif
