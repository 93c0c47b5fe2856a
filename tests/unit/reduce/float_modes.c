/* The caller's floating-point mode changes no result, and a reduction changes neither it nor its flags. */
#include "known.h"

#include <fenv.h>
#if defined(__x86_64__)
#include <pmmintrin.h>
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
    {XYLEM_INT16, XYLEM_AVG, 3, 3, 2, {5, 6}},                              /* divides inexactly */
};

static uint64_t current_mode_and_flags(void)
{
#if defined(__x86_64__)
    return _mm_getcsr();
#else
    return (uint64_t)fegetround() << 32 | (unsigned)fetestexcept(FE_ALL_EXCEPT);
#endif
}

/* Returns to the default mode before it reports, since the test framework has arithmetic of its own. */
static void expect_current_mode_to_be_ignored_and_kept(void)
{
    uint64_t before = current_mode_and_flags();
    size_t wrong = 0, disturbed = 0;

    for (const struct instruction_set *const *set = instruction_sets; *set; set++) {
        for (size_t i = 0; i < LENGTH(sensitive) && (*set)->available(); i++) {
            wrong += !gives_known_result(*set, &sensitive[i]);
            disturbed += current_mode_and_flags() != before;
        }
    }
    fesetenv(FE_DFL_ENV);
    cr_expect_eq(wrong, 0);
    cr_expect_eq(disturbed, 0);
}

Test(float_modes, clear_flags_stay_clear)
{
    feclearexcept(FE_ALL_EXCEPT);
    expect_current_mode_to_be_ignored_and_kept();
}

Test(float_modes, raised_flags_stay_raised)
{
    feraiseexcept(FE_DIVBYZERO | FE_INVALID);
    expect_current_mode_to_be_ignored_and_kept();
}

Test(float_modes, rounding_mode_is_ignored_and_kept)
{
    const int modes[] = {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};

    for (size_t i = 0; i < LENGTH(modes); i++) {
        cr_assert_eq(fesetround(modes[i]), 0);
        expect_current_mode_to_be_ignored_and_kept();
    }
}

Test(float_modes, unmasked_exceptions_do_not_trap)
{
    if (feenableexcept(FE_ALL_EXCEPT) < 0)
        cr_skip_test("this CPU cannot trap floating-point exceptions");
    expect_current_mode_to_be_ignored_and_kept();
}

Test(float_modes, flushing_denormals_is_ignored_and_kept)
{
#if defined(__x86_64__)
    _mm_setcsr(_mm_getcsr() | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
    expect_current_mode_to_be_ignored_and_kept();
#else
    cr_skip_test("the test can turn flushing on only on x86-64");
#endif
}
