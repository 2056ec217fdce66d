/* The file that model.weights names, and which of its tensors go where in a built-in model. */
#ifndef FL_TOOLS_JOBGEN_WEIGHTS_FILE_H
#define FL_TOOLS_JOBGEN_WEIGHTS_FILE_H

#include "base/safetensors.h"
#include "job/job.h"

/* Valid when zeroed, as no file. */
typedef struct {
    fl_path path;
    fl_safetensors *file;
    const fl_tensor **sources; /* for each tensor of the model: the file's, or NULL if it starts fresh */
    bool backbone_only;        /* the file gives a detector its backbone, and no more */
    bool other_classes;        /* the file's detector knows other classes, so its predictor is left out */
} fl_weights_file;

/* `given` is the file, or a folder that holds it. Close it whatever the result. */
fl_status fl_weights_file_open(fl_weights_file *weights, const char *given, fl_error *error);
void fl_weights_file_close(fl_weights_file *weights);

/* Sets the last three fields. Refuses a file of another model, naming the first tensor that differs. */
fl_status fl_weights_file_match(fl_weights_file *weights, const fl_job *job, fl_error *error);

#endif
