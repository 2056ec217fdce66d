/* A step's divergence is that of Mironov, Talwar and Zhang (2019), and the conversion to epsilon is that of
 * Canonne, Kamath and Steinke (2020, proposition 12). Every order gives a true bound, so the search for the
 * best can only err upwards. */
#include "privacy/accountant.h"

#include <math.h>

#define LOWEST_ORDER 1.01
#define HIGHEST_ORDER 1024.0

static double log_add(double a, double b) {
    double high = fmax(a, b);
    return high == -INFINITY ? high : high + log1p(exp(fmin(a, b) - high));
}

/* The logarithm of (1 + x)^order - 1 - order * x, where x = rate * (e^u - 1). */
static double log_excess(double rate, double u, double order) {
    const double large = 600; /* e to this is finite */
    double x = rate * expm1(fmin(u, large));
    double log_ratio = u > large ? log_add(log1p(-rate), log(rate) + u) : log1p(x);
    double power = order * log_ratio;
    if (u > large || power > large)
        return power + log1p(-order * exp(log_ratio - power));
    if (fabs(order * x) < 1e-4)
        return log(order * (order - 1) / 2 * x * x * (1 + (order - 2) * x / 3 * (1 + (order - 3) * x / 4)));
    return log(expm1(power) - order * x);
}

/* The logarithm of the mean of (1 + x)^order, with u = (2z - 1) / (2 noise^2) and z normal. The mean of x is
 * 0, so only the excess is summed, which is never negative and loses no digits at small rates. It is analytic
 * within pi * noise^2 of the real line, so at this spacing the trapezoid rule errs by less than rounding. */
static double log_moment(double rate, double noise, double order) {
    const double variance = noise * noise;
    const double unsampled = order * (order - 1) / (2 * variance);
    if (rate >= 1)
        return unsampled;
    if (noise < 0.02) /* the points would be too many, and the bound from convexity is close */
        return log_add(log1p(-rate), log(rate) + unsampled);
    const double spacing = fmin(noise, variance) / 2;
    const double first = -12 * noise;
    const long points = lround((fmax(order, 2) - 2 * first) / spacing);
    double sum = -INFINITY;
    for (long i = 0; i <= points; i++) {
        double z = first + (double)i * spacing;
        sum = log_add(sum, log_excess(rate, (z - 0.5) / variance, order) - z * z / (2 * variance));
    }
    return log_add(0, sum + log(spacing / (noise * sqrt(2 * M_PI)))) * (1 + 1e-8);
}

static double divergence(const fl_spending *spent, size_t count, double order) {
    double sum = 0;
    for (const fl_spending *one = spent; one < spent + count; one++)
        if (one->steps > 0 && one->rate > 0)
            sum += one->steps * log_moment(one->rate, one->noise, order);
    return sum / (order - 1);
}

/* `place` is log(order - 1). */
static double epsilon_at(const fl_spending *spent, size_t count, double delta, double place) {
    double order = 1 + exp(place);
    return divergence(spent, count, order) + log1p(-1 / order) - log(delta * order) / (order - 1);
}

/* Epsilon is a convex function of the order over a linear one, so a golden-section search finds its least. */
double fl_epsilon(const fl_spending *spent, size_t count, double delta) {
    if (-expm1(-divergence(spent, count, LOWEST_ORDER)) < delta * delta) /* Bretagnolle and Huber */
        return 0;
    const double golden = (sqrt(5) - 1) / 2;
    double near = log(LOWEST_ORDER - 1);
    double far = log(HIGHEST_ORDER - 1);
    double best = far + golden * (near - far);
    double least = epsilon_at(spent, count, delta, best);
    for (int i = 0; i < 28; i++) {
        double probe = near + golden * (far - near);
        double found = epsilon_at(spent, count, delta, probe);
        if (found < least) {
            near = best;
            best = probe;
            least = found;
        } else {
            far = near;
            near = probe;
        }
    }
    return fmax(least, 0);
}

double fl_noise_for(double rate, double steps, double epsilon, double delta) {
    enum { LEAST_POWER = -2, MOST_POWER = 8 };
    int power = 0; /* the noise is above 10^power, and at most ten times that */
    while (power > LEAST_POWER &&
           fl_epsilon(&(fl_spending){rate, pow(10, power), steps}, 1, delta) <= epsilon)
        power--;
    while (fl_epsilon(&(fl_spending){rate, pow(10, power + 1), steps}, 1, delta) > epsilon)
        if (++power > MOST_POWER)
            return NAN;
    int short_of = 1000;
    int enough = 10000;
    double noise = pow(10, power + 1);
    while (enough - short_of > 1) {
        int digits = (short_of + enough) / 2;
        double tried = digits / pow(10, 3 - power);
        if (fl_epsilon(&(fl_spending){rate, tried, steps}, 1, delta) > epsilon) {
            short_of = digits;
        } else {
            enough = digits;
            noise = tried;
        }
    }
    return noise;
}
