/* What Gaussian noise on Poisson samples buys, by Renyi differential privacy. Neighbouring data differ by one
 * member, added or removed. */
#ifndef FL_PRIVACY_ACCOUNTANT_H
#define FL_PRIVACY_ACCOUNTANT_H

#include <stddef.h>

/* So many sums, each over members taken with probability `rate`, and each with noise whose deviation is
 * `noise` times the most that one member adds. */
typedef struct {
    double rate, noise, steps;
} fl_spending;

/* An upper bound on the epsilon of them all together. */
double fl_epsilon(const fl_spending *spent, size_t count, double delta);

/* The least noise, in four digits, that keeps the steps within `epsilon`; NaN if none does. */
double fl_noise_for(double rate, double steps, double epsilon, double delta);

#endif
