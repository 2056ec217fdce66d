/* What a role looks like at one moment. It is taken on the machine's thread, and read on any other. */
#ifndef FL_NET_SIGHT_H
#define FL_NET_SIGHT_H

#include "net/machine.h"

/* For Prometheus. The strings are literals. A name that ends in _total is a counter's. */
typedef struct {
    const char *name, *help;
    double value;
} fl_figure;

typedef struct {
    const char *state; /* a literal */
    int64_t round;
    fl_figure figures[8]; /* up to the first without a name */
    fl_bytes *more;       /* whatever else this kind of role shows, or NULL; owned */
} fl_sight;

/* Takes little time, however large the job. */
typedef fl_sight (*fl_look)(const fl_machine *machine, double now);

#endif
