/* A metric travels as a sum and a count, so that sites' figures pool exactly. Most are the mean. One that is
 * a function of the mean says so before its name: "root:rmse" sums squares, and "exp:perplexity" logarithms.
 */
#ifndef FL_BASE_FIGURE_H
#define FL_BASE_FIGURE_H

/* The name that users see, which is the end of `name`. */
const char *fl_figure_name(const char *name);

double fl_figure_value(const char *name, double sum, double count);

#endif
