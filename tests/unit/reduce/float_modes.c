/* The caller's floating-point mode changes no result, and a reduction changes neither it nor its flags. */
#include "float_modes.h"

#include <criterion/criterion.h>
#if defined(__x86_64__)
#include <pmmintrin.h>
#endif

/* Returns to the default mode before it reports, since the test framework has arithmetic of its own. */
static void expect_current_mode_to_be_ignored_and_kept(void)
{
    struct mode_faults faults = reduce_in_current_mode();

    fesetenv(FE_DFL_ENV);
    cr_expect_eq(faults.wrong, 0);
    cr_expect_eq(faults.disturbed, 0);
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
#elif defined(__aarch64__)
    write_fpcr(FPCR_FLUSH_TO_ZERO);
    expect_current_mode_to_be_ignored_and_kept();
#else
    cr_skip_test("the test can turn flushing on only on x86-64 and aarch64");
#endif
}
