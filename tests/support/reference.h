/* Test data for any type and operator, and its reduction computed the plain way, with no library code. */
#ifndef XYLEM_TESTS_REFERENCE_H
#define XYLEM_TESTS_REFERENCE_H

#include <xylem.h>

/* An endless input for each rank, which any rank can compute. Integers span their type and so wrap. Floats
 * are chosen so that every partial result is exact: the right answer is the same bits in any order of
 * reduction. */
struct dataset {
    xylem_type type;
    xylem_op op;
    int ranks; /* at most 256 */
    uint64_t seed;
};

/* Both write elements [first, first + count) to `out`, which need not be aligned. */
void reference_input(const struct dataset *data, int rank, size_t first, size_t count, void *out);
void reference_reduction(const struct dataset *data, size_t first, size_t count, void *out);

size_t reference_bytes(xylem_type type);
bool reference_is_float(xylem_type type);
bool reference_is_defined(xylem_type type, xylem_op op);
const char *reference_type_name(xylem_type type);
const char *reference_op_name(xylem_op op);

/* The bits of the value of a floating-point type that is nearest to `value`, ties to even. */
uint64_t reference_float_bits(xylem_type type, double value);

uint64_t reference_load(xylem_type type, const void *array, size_t index);
void reference_store(xylem_type type, void *array, size_t index, uint64_t bits);

/* Well-mixed bits that depend on all three arguments. */
uint64_t reference_random(uint64_t seed, int rank, size_t index);

#endif
