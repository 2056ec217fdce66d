/* Elementary functions of vectors. Each is good to a few parts in ten million, and passes NaN on. */
#ifndef FL_NN_CPU_VECTOR_FUNCTIONS_H
#define FL_NN_CPU_VECTOR_FUNCTIONS_H

#include "nn/cpu/vector/vector.h"

/* e^x as power * (1 + excess), where `power` is a power of two. */
typedef struct {
    fl_vector power, excess;
} fl_exponential;

/* Treats an x above 88 as 88. Below about -87.7 the power is 0. */
FL_INLINE fl_exponential fl_exp_in_parts(fl_vector x) {
    typedef uint32_t bits __attribute__((vector_size(sizeof(fl_vector))));

    /* A sum with this is rounded to a whole number, and its low bits are that number as a float's exponent.
     */
    const fl_vector rounder = fl_splat(0x1.8p23F + 127);
    x = fl_min(fl_splat(88), fl_max(fl_splat(-88), x));
    const fl_vector rounded = fl_fma(x, fl_splat((float)M_LOG2E), rounder);
    const fl_vector rest = fl_fma(rounded - rounder, fl_splat((float)-M_LN2), x);

    /* A minimax fit of (e^rest - 1) / rest, for a rest within half of log 2. */
    fl_vector series = fl_fma(fl_splat(0.00831250805F), rest, fl_splat(0.0418902739F));
    series = fl_fma(series, rest, fl_splat(0.166671151F));
    series = fl_fma(series, rest, fl_splat(0.499992307F));
    series = fl_fma(series, rest, fl_splat(1));
    return (fl_exponential){(fl_vector)((bits)rounded << 23), series * rest};
}

FL_INLINE fl_vector fl_exp(fl_vector x) {
    const fl_exponential e = fl_exp_in_parts(x);
    return fl_fma(e.power, e.excess, e.power);
}

/* e^x - 1, which keeps its digits near zero. */
FL_INLINE fl_vector fl_exp_less_one(fl_vector x) {
    const fl_exponential e = fl_exp_in_parts(x);
    return fl_fma(e.power, e.excess, e.power - 1);
}

FL_INLINE fl_vector fl_sigmoid(fl_vector x) {
    return 1 / (1 + fl_exp(-x));
}

FL_INLINE fl_vector fl_tanh(fl_vector x) {
    const fl_vector less_one = fl_exp_less_one(x + x);
    return less_one / (less_one + 2);
}

#endif
