/* The benchmark's own description of element types and operators, so that its check owes nothing to the
 * library. */
#ifndef PERF_ELEMENTS_H
#define PERF_ELEMENTS_H

#include <xylem.h>

enum {
    TYPE_COUNT = XYLEM_FLOAT64 + 1,
    OP_COUNT = XYLEM_BXOR + 1,
    MAX_NAMES = 4
};

/* The first name is nccl-tests', and is the one printed. */
typedef const char *const names[MAX_NAMES];
extern names type_names[TYPE_COUNT];
extern names op_names[OP_COUNT];

struct element_format {
    size_t bytes;
    bool is_signed;
    int digits; /* of a float's significand; 0 for an integer */
};
extern const struct element_format formats[TYPE_COUNT];

bool op_applies(xylem_op op, xylem_type type);

/* The bits of the nearest value of a floating-point type. It must be within the type's range. */
uint64_t encode_float(xylem_type type, double value);

void store_element(xylem_type type, void *to, uint64_t bits);

#endif
