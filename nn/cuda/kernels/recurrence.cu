#include "nn/cuda/kernels/recurrence.h"
#include "nn/cuda/kernels/tools.h"
#include "nn/layers/gru.h"

/* A vector times a matrix, whose rows are dealt out to `parts` teams of threads. */
typedef struct {
    const float *matrix;
    int rows, columns, width, parts;
} dealt_product;

typedef struct {
    fl_pack parts[FL_THREADS];
    float vector[FL_GATES * FL_MAX_SMALL_STATE];
    float carried[FL_MAX_SMALL_STATE];
} recurrence_room;

FL_DEVICE dealt_product deal(const float *matrix, int rows, int columns) {
    const int width = columns % FL_WIDE ? 1 : FL_WIDE, teams = FL_THREADS / (columns / width);
    const dealt_product product = {matrix, rows, columns, width, teams > 1 ? teams : 1};
    return product;
}

FL_DEVICE void multiply_share(dealt_product product, recurrence_room *room, int thread, int width) {
    const int packs = product.columns / width;
    for (int i = thread; i < product.parts * packs; i += FL_THREADS) {
        const float *column = product.matrix + i % packs * width;
        fl_pack sum = fl_pack_of(0);
        FL_UNROLL_BY_8
        for (int row = i / packs; row < product.rows; row += product.parts) {
            const fl_pack weights = fl_load(column + row * product.columns, width);
            FL_EACH_OF_PACK(k) sum.at[k] += room->vector[row] * weights.at[k];
        }
        fl_store((float *)room->parts + i * width, sum, width);
    }
}

FL_DEVICE void multiply_vector(fl_block block, dealt_product product, recurrence_room *room) {
    FL_EACH_THREAD(t) {
        if (product.width == 1)
            multiply_share(product, room, t, 1);
        else
            multiply_share(product, room, t, FL_WIDE);
    }
}

FL_DEVICE float product_at(dealt_product product, const recurrence_room *room, int column) {
    float sum = 0;
    for (int part = 0; part < product.parts; part++)
        sum += ((const float *)room->parts)[part * product.columns + column];
    return sum;
}

FL_KERNEL(fl_cuda_recur, size) {
    FL_SHARED recurrence_room room;
    const int size = a->size, length = a->rows.lengths[block.index];
    const dealt_product product = deal(a->weights, size, FL_GATES * size);
    for (int step = 0; step < length; step++) {
        const int64_t row = a->rows.starts[step] + block.index;
        if (step > 0)
            multiply_vector(block, product, &room);
        FL_EACH_THREAD(t) {
            if (t >= size)
                continue;
            float *gates = a->rows.gates + row * FL_GATES * size + t;
            float from_input[FL_GATES], from_state[FL_GATES];
            FL_UNROLL
            for (int gate = 0; gate < FL_GATES; gate++) {
                const int column = gate * size + t;
                from_input[gate] = gates[gate * size] + a->input_bias[column];
                from_state[gate] =
                    (step > 0 ? product_at(product, &room, column) : 0) + a->state_bias[column];
            }
            const float before = step > 0 ? room.vector[t] : 0;
            const float reset = fl_sigmoid(from_input[FL_GATE_RESET] + from_state[FL_GATE_RESET]);
            const float update = fl_sigmoid(from_input[FL_GATE_UPDATE] + from_state[FL_GATE_UPDATE]);
            const float fresh = tanhf(from_input[FL_GATE_NEW] + reset * from_state[FL_GATE_NEW]);
            gates[FL_GATE_RESET * size] = reset;
            gates[FL_GATE_UPDATE * size] = update;
            gates[FL_GATE_NEW * size] = fresh;
            a->rows.before[row * size + t] = before;
            a->rows.reset_factor[row * size + t] = from_state[FL_GATE_NEW];
            a->output[row * size + t] = room.vector[t] = fresh + update * (before - fresh);
        }
    }
}

FL_KERNEL(fl_cuda_recur_back, size) {
    FL_SHARED recurrence_room room;
    const int size = a->size, last = a->rows.lengths[block.index] - 1;
    const dealt_product product = deal(a->weights, FL_GATES * size, size);
    for (int step = last; step >= 0; step--) {
        const int64_t row = a->rows.starts[step] + block.index;
        if (step < last)
            multiply_vector(block, product, &room);
        FL_EACH_THREAD(t) {
            if (t >= size)
                continue;
            float *gates = a->rows.gates + row * FL_GATES * size + t;
            const float reset = gates[FL_GATE_RESET * size], update = gates[FL_GATE_UPDATE * size];
            const float fresh = gates[FL_GATE_NEW * size];
            const float from_later = step < last ? room.carried[t] + product_at(product, &room, t) : 0;
            const float state = a->output_gradient[row * size + t] + from_later;
            float to[FL_GATES];
            to[FL_GATE_NEW] = state * (1 - update) * (1 - fresh * fresh);
            to[FL_GATE_UPDATE] = state * (a->rows.before[row * size + t] - fresh) * update * (1 - update);
            to[FL_GATE_RESET] = to[FL_GATE_NEW] * a->rows.reset_factor[row * size + t] * reset * (1 - reset);
            room.carried[t] = state * update;
            FL_UNROLL
            for (int gate = 0; gate < FL_GATES; gate++) {
                gates[gate * size] = to[gate];
                a->state_gradients[(row * FL_GATES + gate) * size + t] = room.vector[gate * size + t] =
                    gate == FL_GATE_NEW ? to[gate] * reset : to[gate];
            }
        }
    }
}
