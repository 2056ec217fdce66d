#include "tests/cuda/double/gru.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { RESET, UPDATE, NEW };
enum { FORWARD_DONE = 0x600d0001, DATA_DONE };

/* The reserve. A row has 3 x hidden values for the input's side, and as many for the recurrent one. Forward
 * leaves r, z and n in the first, and R h + b_R in the second. Backward replaces them by the gradients of W x
 * and R h. */
typedef struct {
    int64_t stage, rows;
    float values[];
} notes;

int64_t fl_double_gru_matrix(const fl_double_gru *gru, int linear_layer) {
    int64_t recurrent = linear_layer > FL_DOUBLE_GATES ? linear_layer - FL_DOUBLE_GATES : 0;
    return gru->hidden * ((linear_layer - recurrent) * gru->inputs + recurrent * gru->hidden);
}

int64_t fl_double_gru_bias(const fl_double_gru *gru, int linear_layer) {
    return fl_double_gru_matrix(gru, 2 * FL_DOUBLE_GATES) + linear_layer * gru->hidden;
}

size_t fl_double_gru_reserve_bytes(const fl_double_gru *gru) {
    return sizeof(notes) + (size_t)(gru->rows * 2 * FL_DOUBLE_GATES * gru->hidden) * sizeof(float);
}

static fl_double_matrix weights(const fl_double_gru *gru, bool recurrent) {
    return fl_double_by_rows(gru->weights + fl_double_gru_matrix(gru, recurrent * FL_DOUBLE_GATES),
                             FL_DOUBLE_GATES * gru->hidden, recurrent ? gru->hidden : gru->inputs);
}

static fl_double_matrix side(const fl_double_gru *gru, notes *kept, bool recurrent, int64_t first,
                             int64_t rows) {
    int64_t width = FL_DOUBLE_GATES * gru->hidden;
    return (fl_double_matrix){kept->values + (2 * first + recurrent) * width, rows, width, 2 * width, 1};
}

/* How many sequences have a row at a step. */
static int64_t running(const fl_double_gru *gru, int64_t step) {
    int64_t count = 0;
    while (step >= 0 && count < gru->sequences && gru->lengths[count] > step)
        count++;
    return count;
}

static void begin(const fl_double_gru *gru) {
    FL_DOUBLE_NEED(!gru->device_lengths ||
                       memcmp(gru->device_lengths, gru->lengths, (size_t)gru->sequences * sizeof(int)) == 0,
                   "the lengths on the device are not the descriptor's");
    fl_double_spoil(gru->workspace, gru->workspace_bytes);
}

static notes *resume(const fl_double_gru *gru, int64_t stage, const char *earlier_call) {
    begin(gru);
    notes *kept = gru->reserve;
    FL_DOUBLE_NEED(kept->stage == stage && kept->rows == gru->rows, "the reserve is not as %s left it",
                   earlier_call);
    return kept;
}

static float sigmoid(float x) {
    return 1 / (1 + expf(-x));
}

/* `gates` and `recurrent` hold the products. `before` is NULL at the first step. */
static void forward_row(const fl_double_gru *gru, float *gates, float *recurrent, const float *before,
                        float *after) {
    int64_t hidden = gru->hidden;
    for (int64_t j = 0; j < FL_DOUBLE_GATES * hidden; j++) {
        gates[j] += gru->weights[fl_double_gru_bias(gru, 0) + j];
        recurrent[j] =
            (before ? recurrent[j] : 0) + gru->weights[fl_double_gru_bias(gru, FL_DOUBLE_GATES) + j];
    }
    for (int64_t j = 0; j < hidden; j++) {
        int64_t r = RESET * hidden + j, z = UPDATE * hidden + j, n = NEW * hidden + j;
        gates[r] = sigmoid(gates[r] + recurrent[r]);
        gates[z] = sigmoid(gates[z] + recurrent[z]);
        gates[n] = tanhf(gates[n] + gates[r] * recurrent[n]);
        after[j] = (1 - gates[z]) * gates[n] + gates[z] * (before ? before[j] : 0);
    }
}

void fl_double_gru_forward(const void *arguments) {
    const fl_double_gru *gru = arguments;
    begin(gru);
    notes *kept = gru->reserve ? gru->reserve : fl_double_host_memory(fl_double_gru_reserve_bytes(gru));
    kept->stage = FORWARD_DONE;
    kept->rows = gru->rows;
    fl_double_multiply(1, fl_double_by_rows(gru->x, gru->rows, gru->inputs),
                       fl_double_transposed(weights(gru, false)), 0, side(gru, kept, false, 0, gru->rows),
                       gru->tf32);
    for (int64_t step = 0, first = 0; first < gru->rows; first += running(gru, step++)) {
        int64_t count = running(gru, step);
        const float *before = gru->y + (first - running(gru, step - 1)) * gru->hidden;
        if (step)
            fl_double_multiply(1, fl_double_by_rows(before, count, gru->hidden),
                               fl_double_transposed(weights(gru, true)), 0,
                               side(gru, kept, true, first, count), gru->tf32);
        for (int64_t i = 0; i < count; i++)
            forward_row(gru, side(gru, kept, false, first + i, 1).at, side(gru, kept, true, first + i, 1).at,
                        step ? before + i * gru->hidden : NULL, gru->y + (first + i) * gru->hidden);
    }
    if (!gru->reserve)
        free(kept);
}

/* `carried` is the gradient that later steps give this row's output, and becomes the part that z passes back.
 */
static void backward_row(int64_t hidden, float *gates, float *recurrent, const float *before, const float *dy,
                         float *carried) {
    for (int64_t j = 0; j < hidden; j++) {
        int64_t r = RESET * hidden + j, z = UPDATE * hidden + j, n = NEW * hidden + j;
        float reset = gates[r], update = gates[z], fresh = gates[n], gradient = dy[j] + carried[j];
        gates[n] = gradient * (1 - update) * (1 - fresh * fresh);
        gates[z] = recurrent[z] = gradient * ((before ? before[j] : 0) - fresh) * update * (1 - update);
        gates[r] = recurrent[r] = gates[n] * recurrent[n] * reset * (1 - reset);
        recurrent[n] = gates[n] * reset;
        carried[j] = gradient * update;
    }
}

void fl_double_gru_backward_data(const void *arguments) {
    const fl_double_gru *gru = arguments;
    notes *kept = resume(gru, FORWARD_DONE, "cudnnRNNForward");
    kept->stage = DATA_DONE;
    float *carried = fl_double_host_memory((size_t)(gru->sequences * gru->hidden) * sizeof *carried);
    for (int64_t step = gru->lengths[0] - 1, first = gru->rows; step >= 0; step--) {
        int64_t count = running(gru, step);
        first -= count;
        const float *before = gru->y + (first - running(gru, step - 1)) * gru->hidden;
        for (int64_t i = 0; i < count; i++)
            backward_row(gru->hidden, side(gru, kept, false, first + i, 1).at,
                         side(gru, kept, true, first + i, 1).at, step ? before + i * gru->hidden : NULL,
                         gru->dy + (first + i) * gru->hidden, carried + i * gru->hidden);
        fl_double_multiply(1, side(gru, kept, true, first, count), weights(gru, true), 1,
                           fl_double_by_rows(carried, count, gru->hidden), gru->tf32);
    }
    free(carried);
    fl_double_multiply(1, side(gru, kept, false, 0, gru->rows), weights(gru, false), 0,
                       fl_double_by_rows(gru->dx, gru->rows, gru->inputs), gru->tf32);
}

void fl_double_gru_backward_weights(const void *arguments) {
    const fl_double_gru *gru = arguments;
    notes *kept = resume(gru, DATA_DONE, "cudnnRNNBackwardData_v8");
    fl_double_multiply(1, fl_double_transposed(side(gru, kept, false, 0, gru->rows)),
                       fl_double_by_rows(gru->x, gru->rows, gru->inputs), 1, weights(gru, false), gru->tf32);
    for (int64_t step = 1, first = running(gru, 0); first < gru->rows; first += running(gru, step++)) {
        int64_t count = running(gru, step);
        const float *before = gru->y + (first - running(gru, step - 1)) * gru->hidden;
        fl_double_multiply(1, fl_double_transposed(side(gru, kept, true, first, count)),
                           fl_double_by_rows(before, count, gru->hidden), 1, weights(gru, true), gru->tf32);
    }
    int64_t biases = 2 * gru->hidden * FL_DOUBLE_GATES;
    for (int64_t i = 0; i < gru->rows; i++)
        for (int64_t j = 0; j < biases; j++)
            gru->weights[fl_double_gru_bias(gru, 0) + j] += kept->values[i * biases + j];
}
