/* Tests NEON and aarch64's floating-point modes, and prints TAP: a cross compiler comes without Criterion. */
#if defined(__AARCH64EL__) /* so that tools on other hosts can read the file */
#include "comparison.h"
#include "float_modes.h"

#include <stdio.h>

static int tests, failures;

static void report(const char *behaviour, const char *fault)
{
    printf("%s %d - %s\n", fault ? "not ok" : "ok", ++tests, behaviour);
    if (fault) {
        printf("# %s\n", fault);
        failures++;
    }
    fflush(stdout);
}

static const char *fault_in_mode(uint64_t control, int flags)
{
    feclearexcept(FE_ALL_EXCEPT);
    feraiseexcept(flags);
    write_fpcr(control);
    bool entered = read_float_mode().control == control;
    struct mode_faults faults = reduce_in_current_mode();
    write_fpcr(FPCR_DEFAULT);

    if (!entered)
        return "the CPU lacks this mode";
    if (faults.wrong > 0)
        return "the mode changed a result";
    return faults.disturbed > 0 ? "a reduction changed the mode or its flags" : NULL;
}

#define REPORT_COMPARISON(set, behaviour, compare) report(#set "::" #behaviour, compare(&set##_instructions));

int main(void)
{
    static const struct {
        const char *behaviour;
        uint64_t control;
        int flags;
    } modes[] = {
        {"clear_flags_stay_clear", FPCR_DEFAULT, 0},
        {"raised_flags_stay_raised", FPCR_DEFAULT, FE_DIVBYZERO | FE_INVALID},
        {"rounding_upward_is_ignored_and_kept", FPCR_UPWARD, 0},
        {"rounding_downward_is_ignored_and_kept", FPCR_DOWNWARD, 0},
        {"rounding_toward_zero_is_ignored_and_kept", FPCR_TOWARD_ZERO, 0},
        {"flushing_denormals_is_ignored_and_kept", FPCR_FLUSH_TO_ZERO | FPCR_FLUSH_FLOAT16_TO_ZERO, 0},
        {"default_nan_mode_is_ignored_and_kept", FPCR_DEFAULT_NAN, 0},
        {"alternative_float16_format_is_ignored_and_kept", FPCR_ALTERNATIVE_FLOAT16, 0},
    };
    const char *chosen = reduce_instruction_set();

    report("neon::is_chosen", strcmp(chosen, "neon") == 0 ? NULL : chosen);
    EACH_COMPARISON(REPORT_COMPARISON, neon)
    for (size_t i = 0; i < LENGTH(modes); i++)
        report(modes[i].behaviour, fault_in_mode(modes[i].control, modes[i].flags));
    printf("1..%d\n", tests);
    return failures > 0;
}
#endif
