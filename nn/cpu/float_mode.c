#include "nn/cpu/float_mode.h"

#if defined(__x86_64__)
#include <pmmintrin.h>

fl_float_mode fl_float_mode_enter(void) {
    const fl_float_mode before = _mm_getcsr();
    _mm_setcsr(_MM_MASK_MASK | _MM_ROUND_NEAREST | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
    return before;
}

void fl_float_mode_restore(fl_float_mode mode) {
    _mm_setcsr((unsigned)mode);
}

#elif defined(__aarch64__)

fl_float_mode fl_float_mode_enter(void) {
    const fl_float_mode flush_to_zero = 1 << 24;
    fl_float_mode before;
    __asm__ volatile("mrs %0, fpcr" : "=r"(before));
    fl_float_mode_restore(flush_to_zero);
    return before;
}

void fl_float_mode_restore(fl_float_mode mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}

#else

fl_float_mode fl_float_mode_enter(void) {
    return 0;
}

void fl_float_mode_restore(fl_float_mode mode) {
    (void)mode;
}

#endif
