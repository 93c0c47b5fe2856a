/* Enters the default floating-point mode, and returns to the caller's with its exception flags untouched. */
#ifndef XYLEM_FLOAT_MODE_H
#define XYLEM_FLOAT_MODE_H

#if defined(__x86_64__)
#include <xmmintrin.h>

typedef unsigned float_mode;

enum {
    MXCSR_FLAGS = 0x3f,
    MXCSR_DEFAULT = 0x1f80 /* round to nearest, keep denormals, mask every exception */
};

static inline void float_mode_enter(float_mode *callers)
{
    *callers = _mm_getcsr();
    if ((*callers & ~(unsigned)MXCSR_FLAGS) != MXCSR_DEFAULT)
        _mm_setcsr(MXCSR_DEFAULT | (*callers & MXCSR_FLAGS));
}

/* Writing the register, usually with the value it has, is cheaper than reading it to compare. */
static inline void float_mode_leave(const float_mode *callers)
{
    _mm_setcsr(*callers);
}

#else
#include <fenv.h>

typedef fenv_t float_mode;

static inline void float_mode_enter(float_mode *callers)
{
    fegetenv(callers);
    fesetenv(FE_DFL_ENV);
}

static inline void float_mode_leave(const float_mode *callers)
{
    fesetenv(callers);
}

#endif
#endif
