/* The comparisons of an instruction set with the scalar one, free of any test framework. */
#ifndef XYLEM_TEST_COMPARISON_H
#define XYLEM_TEST_COMPARISON_H

#include "reduce/kernels.h"

/* Returns null if all agrees, or describes the first difference, in text that lasts until the next call. */
typedef const char *comparison(const struct instruction_set *set);

/* clang-format off */
#define EACH_COMPARISON(X, set)                                                                \
    X(set, matches_scalar_at_every_short_length_and_alignment, compare_short_lengths)          \
    X(set, matches_scalar_with_any_number_of_inputs_and_any_one_in_place, compare_many_inputs) \
    X(set, matches_scalar_on_long_arrays_streaming_or_not, compare_long_arrays)                \
    X(set, matches_scalar_on_every_float16_and_bfloat16, compare_every_half)                   \
    X(set, neither_writes_its_inputs_nor_reads_beyond_them, compare_at_page_edges)             \
    X(set, matches_scalar_in_wide_sums, compare_wide_sums)                                     \
    X(set, copies_equal_memcpy_streaming_or_not, compare_copies)
/* clang-format on */

#define DECLARE_COMPARISON(set, behaviour, compare) comparison compare;
EACH_COMPARISON(DECLARE_COMPARISON, any)

#endif
