/* The settings of all types of entry. Each has one form and range, whichever type takes it. */
#ifndef FL_NN_DESCRIPTION_SETTINGS_H
#define FL_NN_DESCRIPTION_SETTINGS_H

#include "nn/description/names.h"
#include "nn/description/value.h"

typedef enum {
    FL_SET_KIND,
    FL_SET_SHAPE,
    FL_SET_DIVIDE_BY,
    FL_SET_EMBEDDING,
    FL_SET_OUTPUTS,
    FL_SET_IN_SIZE,
    FL_SET_ITEMS,
    FL_SET_BIAS,
    FL_SET_ACTIVATION,
    FL_SET_KERNEL,
    FL_SET_STRIDE,
    FL_SET_PADDING,
    FL_SET_GROUPS,
    FL_SET_CEIL,
    FL_SET_OUTPUT_SIZE,
    FL_SET_RATE,
    FL_SET_SLOPE,
    FL_SET_SHARED,
    FL_SET_FACTOR,
    FL_SET_EPSILON,
    FL_SET_MOMENTUM,
    FL_SET_SIZE,
    FL_SET_ALPHA,
    FL_SET_BETA,
    FL_SET_K,
    FL_SET_WITHIN_CHANNEL,
    FL_SET_LAYERS,
    FL_SET_DROPOUT,
    FL_SET_SEQUENCE,
    FL_SET_SINGLE_BIAS,
    FL_SET_FORGET_BIAS,
    FL_SET_AXIS,
    FL_SET_START,
    FL_SET_END,
    FL_SET_OPERATION,
    FL_SET_TIED,
    FL_SET_NEGATIVES,
    FL_SET_FUNCTION,
    FL_SET_TOP_K,
    FL_SET_SUM_STEPS,
    FL_SET_INIT,
    FL_SET_BIAS_INIT,
    FL_SET_L2,
    FL_SET_BIAS_L2,
    FL_SET_L1,
    FL_SET_BIAS_L1,
    FL_SET_VALUE,
    FL_SET_MIN,
    FL_SET_MAX,
    FL_SET_MEAN,
    FL_SET_STD,
    FL_SET_MODE,
    FL_SETTING_COUNT
} fl_setting_id;

/* The choices of these settings, in order. */
enum {
    FL_ACTIVATION_NONE,
    FL_ACTIVATION_RELU,
    FL_ACTIVATION_SIGMOID,
    FL_ACTIVATION_TANH,
    FL_ACTIVATION_SOFTMAX
};
enum { FL_PADDING_SAME = -1 };

typedef enum {
    FL_FORM_WHOLE,
    FL_FORM_NUMBER,
    FL_FORM_FLAG,
    FL_FORM_CHOICE,
    FL_FORM_PAIR, /* one whole number or two; or a choice, which is minus its index */
    FL_FORM_LIST, /* one to three whole numbers */
    FL_FORM_TREE
} fl_setting_form;

typedef struct {
    const char *names; /* as in names.h, as are the choices */
    fl_setting_form form;
    double min, max;
    const char *choices;
} fl_setting;

extern const fl_setting fl_settings[FL_SETTING_COUNT];

typedef struct {
    bool given;
    double number;  /* a flag is 0 or 1, and a choice its index; the first of a pair or list */
    double list[3]; /* a pair always has two */
    size_t count;
    const fl_value *tree;
} fl_setting_value;

fl_status fl_setting_read(fl_setting_id id, const fl_value *value, fl_setting_value *result, fl_error *error);

/* Writes "a whole number from 1 to 16". */
void fl_setting_describe(const fl_setting *setting, char *text, size_t size);

/* Says "<what> must be <wanted>, not <value>". */
fl_status fl_value_reject(const char *what, const char *wanted, const fl_value *value, fl_error *error);

#endif
