#include "nn/cuda/kernels/pointwise.h"
#include "nn/cuda/kernels/tools.h"

/* The comparisons in these two are this way round so that NaN passes. */
FL_DEVICE float activation_at(fl_layer_kind kind, float slope, float x) {
    switch (kind) {
    case FL_LAYER_ELU:
        return x <= 0 ? slope * expm1f(x) : x;
    case FL_LAYER_SIGMOID:
        return fl_sigmoid(x);
    case FL_LAYER_TANH:
        return tanhf(x);
    case FL_LAYER_SCALE:
        return slope * x;
    default:
        return x <= 0 ? slope * x : x;
    }
}

FL_DEVICE float derivative_at(fl_layer_kind kind, float slope, float x) {
    switch (kind) {
    case FL_LAYER_ELU:
        return x <= 0 ? slope * expf(x) : 1;
    case FL_LAYER_SIGMOID:
        return fl_sigmoid(x) * fl_sigmoid(-x);
    case FL_LAYER_TANH:
        return 4 * fl_sigmoid(2 * x) * fl_sigmoid(-2 * x); /* 1 - tanh * tanh would cancel */
    case FL_LAYER_SCALE:
        return slope;
    default:
        return x <= 0 ? slope : 1;
    }
}

FL_DEVICE float slope_for(const fl_cuda_activate_arguments *a, uint32_t i) {
    return a->slopes ? a->slopes[i % a->slope_count] : a->slope;
}

FL_KERNEL(fl_cuda_activate, count) {
    FL_EACH_THREAD(t) {
        const uint32_t i = fl_thread_number(block, t);
        if (i < a->count)
            a->to[i] = activation_at(a->kind, slope_for(a, i), a->input[i]);
    }
}

FL_KERNEL(fl_cuda_activate_back, count) {
    FL_EACH_THREAD(t) {
        const uint32_t i = fl_thread_number(block, t);
        if (i >= a->count)
            continue;
        const float x = a->input[i], gradient = a->gradient[i];
        if (a->to)
            fl_put_or_add(a->to + i, gradient * derivative_at(a->kind, slope_for(a, i), x), a->adds);
        if (a->slopes)
            a->gradient[i] = x <= 0 ? gradient * x : 0;
    }
}

/* The first of equals wins, or a NaN. */
FL_DEVICE int largest_input(const fl_cuda_combine_arguments *a, uint32_t i) {
    int winner = 0;
    for (int k = 1; k < a->input_count; k++)
        if (a->inputs[k][i] > a->inputs[winner][i] || isnan(a->inputs[k][i]))
            winner = k;
    return winner;
}

FL_DEVICE float product_without(const fl_cuda_combine_arguments *a, uint32_t i, int left_out) {
    float product = 1;
    for (int k = 0; k < a->input_count; k++)
        if (k != left_out)
            product *= a->inputs[k][i];
    return product;
}

FL_KERNEL(fl_cuda_combine, count) {
    FL_EACH_THREAD(t) {
        const uint32_t i = fl_thread_number(block, t);
        if (i >= a->count)
            continue;
        float total = 0;
        if (a->how == FL_COMBINE_MAX)
            total = a->inputs[largest_input(a, i)][i];
        else if (a->how == FL_COMBINE_PRODUCT)
            total = product_without(a, i, -1);
        else
            for (int k = 0; k < a->input_count; k++)
                total += a->inputs[k][i];
        a->output[i] = total;
    }
}

FL_KERNEL(fl_cuda_combine_back, count) {
    FL_EACH_THREAD(t) {
        const uint32_t i = fl_thread_number(block, t);
        if (i >= a->count)
            continue;
        const float gradient = a->output[i];
        const int winner = a->how == FL_COMBINE_MAX ? largest_input(a, i) : -1;
        for (int k = 0; k < a->input_count; k++) {
            if (!a->gradients[k])
                continue;
            const float factor = a->how == FL_COMBINE_PRODUCT ? product_without(a, i, k) : 1;
            fl_put_or_add(a->gradients[k] + i, winner < 0 || winner == k ? gradient * factor : 0, a->adds[k]);
        }
    }
}
