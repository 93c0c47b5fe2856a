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

#elif defined(__aarch64__)
#include <stdint.h>

/* Not <fenv.h>, whose default environment keeps the bits it does not know, such as the one that gives float16
 * another format. */
typedef struct {
    uint64_t control, status;
} float_mode;

enum {
    FPCR_DEFAULT = 0 /* round to nearest, keep denormals, IEEE float16, no traps */
};

static inline float_mode read_float_mode(void)
{
    float_mode mode;
    __asm__ volatile("mrs %0, fpcr\n\tmrs %1, fpsr" : "=r"(mode.control), "=r"(mode.status) : : "memory");
    return mode;
}

static inline void write_fpcr(uint64_t control)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(control) : "memory");
}

/* Writing the control register may drain the pipeline, so it is left alone when it can be. */
static inline void float_mode_enter(float_mode *callers)
{
    *callers = read_float_mode();
    if (callers->control != FPCR_DEFAULT)
        write_fpcr(FPCR_DEFAULT);
}

static inline void float_mode_leave(const float_mode *callers)
{
    if (callers->control != FPCR_DEFAULT)
        write_fpcr(callers->control);
    __asm__ volatile("msr fpsr, %0" : : "r"(callers->status) : "memory");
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
