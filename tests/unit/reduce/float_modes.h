/* Runs reductions that would show the caller's floating-point mode, or disturb it. */
#ifndef XYLEM_TEST_FLOAT_MODES_H
#define XYLEM_TEST_FLOAT_MODES_H

#include "known.h"
#include "reduce/float_mode.h"

#include <fenv.h>

#if defined(__aarch64__)
enum {
    FPCR_FLUSH_FLOAT16_TO_ZERO = 1 << 19,
    FPCR_UPWARD = 1 << 22,
    FPCR_DOWNWARD = 2 << 22,
    FPCR_TOWARD_ZERO = 3 << 22,
    FPCR_FLUSH_TO_ZERO = 1 << 24,
    FPCR_DEFAULT_NAN = 1 << 25,
    FPCR_ALTERNATIVE_FLOAT16 = 1 << 26
};
#endif

/* Between them these raise every flag that a reduction can, and show each other mode. */
static const struct known sensitive[] = {
    {XYLEM_FLOAT32, XYLEM_SUM, 1, 0x4b800000, 2, {0x4b800000, 0x3f800000}}, /* rounds down */
    {XYLEM_FLOAT32, XYLEM_SUM, 1, 0x4b800002, 2, {0x4b800001, 0x3f800000}}, /* rounds up */
    {XYLEM_FLOAT32, XYLEM_SUM, 1, 0x7f800000, 2, {0x7f7fffff, 0x7f7fffff}}, /* overflows */
    {XYLEM_FLOAT32, XYLEM_PROD, 1, 0x7fc00000, 2, {0x7f800000, 0}},         /* is invalid */
    {XYLEM_FLOAT64, XYLEM_AVG, 2, 2, 2, {1, 2}},                            /* underflows */
    {XYLEM_BFLOAT16, XYLEM_MIN, 1, 1, 2, {2, 1}},                           /* compares denormals */
    {XYLEM_FLOAT16, XYLEM_AVG, 3, 1, 1, {2}},                               /* narrows to a denormal */
    {XYLEM_FLOAT16, XYLEM_SUM, 1, 0x7c00, 2, {0x7bff, 0x7bff}},             /* narrows to infinity */
    {XYLEM_INT16, XYLEM_AVG, 3, 3, 2, {5, 6}},                              /* divides inexactly */
};

static inline uint64_t current_mode_and_flags(void)
{
#if defined(__x86_64__)
    return _mm_getcsr();
#elif defined(__aarch64__)
    float_mode mode = read_float_mode();
    return mode.control << 32 | mode.status;
#else
    return (uint64_t)fegetround() << 32 | (unsigned)fetestexcept(FE_ALL_EXCEPT);
#endif
}

struct mode_faults {
    size_t wrong, disturbed;
};

static inline struct mode_faults reduce_in_current_mode(void)
{
    uint64_t before = current_mode_and_flags();
    struct mode_faults faults = {0};

    for (const struct instruction_set *const *set = instruction_sets; *set; set++) {
        for (size_t i = 0; i < LENGTH(sensitive) && (*set)->available(); i++) {
            faults.wrong += !gives_known_result(*set, &sensitive[i]);
            faults.disturbed += current_mode_and_flags() != before;
        }
    }
    return faults;
}

#endif
