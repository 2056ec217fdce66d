/* oneDNN's convolution, as passes over one sample in PyTorch's layouts. Each runs on the calling thread
 * alone, so the engine's team decides how work is shared and in what order it is summed. */
#ifndef FL_NN_CPU_ONEDNN_ONEDNN_H
#define FL_NN_CPU_ONEDNN_ONEDNN_H

#include "nn/cpu/engine.h"

typedef enum { FL_PASS_FORWARD, FL_PASS_TO_WEIGHTS, FL_PASS_TO_INPUT, FL_PASS_COUNT } fl_pass_kind;

/* A backward pass reads the gradient of the output, and overwrites those that it is named for. */
typedef enum {
    FL_PASS_INPUT,
    FL_PASS_WEIGHT,
    FL_PASS_BIAS,
    FL_PASS_OUTPUT,
    FL_PASS_OPERANDS
} fl_pass_operand;

typedef struct fl_pass fl_pass;

/* Its buffers come from the operation's engine. Free `pass` whatever the result. */
fl_status fl_pass_new(const fl_operation *operation, fl_pass_kind kind, fl_pass **pass, fl_error *error);
void fl_pass_free(fl_pass *pass);

/* `same_weights` says that the weights are as in its last run, which saves repacking them. */
bool fl_pass_run(fl_pass *pass, float *const operands[FL_PASS_OPERANDS], bool same_weights);

/* Any convolution. */
extern const fl_operation_type fl_onednn_convolution;

#endif
