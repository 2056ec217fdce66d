/* The one matrix product, on which the double's cuBLAS, convolutions and GRU are built. */
#ifndef FL_TESTS_CUDA_DOUBLE_PRODUCT_H
#define FL_TESTS_CUDA_DOUBLE_PRODUCT_H

#include <stdbool.h>
#include <stdint.h>

/* The value in row i and column j is at[i * down + j * across]. */
typedef struct {
    float *at;
    int64_t rows, columns, down, across;
} fl_double_matrix;

static inline fl_double_matrix fl_double_by_rows(const float *at, int64_t rows, int64_t columns) {
    return (fl_double_matrix){(float *)at, rows, columns, columns, 1};
}

static inline fl_double_matrix fl_double_transposed(fl_double_matrix matrix) {
    return (fl_double_matrix){matrix.at, matrix.columns, matrix.rows, matrix.across, matrix.down};
}

/* NVIDIA's libraries do not read a result's earlier value when beta is 0. */
static inline void fl_double_blend(float *result, float alpha, float value, float beta) {
    *result = beta == 0 ? alpha * value : alpha * value + beta * *result;
}

/* c = alpha a b + beta c. With `tf32`, the values of a and b keep only 10 bits after the point. */
void fl_double_multiply(float alpha, fl_double_matrix a, fl_double_matrix b, float beta, fl_double_matrix c,
                        bool tf32);

#endif
