/* Each vector kernel gives the scalar kernel's bits, and touches nothing outside its arrays. */
#include "comparison.h"

#include <criterion/criterion.h>

#define COMPARISON_TEST(set, behaviour, compare)                                                             \
    Test(set, behaviour)                                                                                     \
    {                                                                                                        \
        if (!set##_instructions.available())                                                                 \
            cr_skip_test("this CPU lacks " #set);                                                            \
        const char *fault = compare(&set##_instructions);                                                    \
        cr_assert_null(fault, "%s", fault);                                                                  \
    }

#if defined(__x86_64__)
EACH_COMPARISON(COMPARISON_TEST, avx2)
EACH_COMPARISON(COMPARISON_TEST, avx512)
#elif defined(__AARCH64EL__)
EACH_COMPARISON(COMPARISON_TEST, neon)
#endif

Test(vector_kernels, the_first_available_instruction_set_is_used)
{
    const struct instruction_set *const *set = instruction_sets;
    float a[] = {1, 2}, b[] = {10, 20};

    while (!(*set)->available())
        set++;
    cr_assert_str_eq(reduce_instruction_set(), (*set)->name);
    reduce(&(struct reduction){a, (const void *[]){a, b}, 2, 2, XYLEM_FLOAT32, XYLEM_SUM, 1, false});
    cr_assert(a[0] == 11 && a[1] == 22);
}
