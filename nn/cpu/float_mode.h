/* The floating-point mode of all CPU arithmetic: round to nearest, no traps, and denormals flushed to zero,
 * because they slow a step many times over. Other architectures than these two keep the thread's mode. */
#ifndef FL_NN_CPU_FLOAT_MODE_H
#define FL_NN_CPU_FLOAT_MODE_H

#include <stdint.h>

typedef uint64_t fl_float_mode;

/* Sets the calling thread's mode, and returns the one it had. */
fl_float_mode fl_float_mode_enter(void);
void fl_float_mode_restore(fl_float_mode mode);

#endif
