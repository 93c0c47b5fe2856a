/* Facts about element types and operators. */
#ifndef XYLEM_TYPES_H
#define XYLEM_TYPES_H

#include <xylem.h>

enum {
    TYPE_COUNT = XYLEM_FLOAT64 + 1,
    OP_COUNT = XYLEM_BXOR + 1
};

static inline size_t type_bytes(xylem_type type)
{
    static const uint8_t bytes[TYPE_COUNT] = {1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8};
    return bytes[type];
}

static inline bool type_is_float(xylem_type type)
{
    return type >= XYLEM_FLOAT16;
}

static inline bool op_is_bitwise(xylem_op op)
{
    return op >= XYLEM_BAND;
}

static inline const char *type_name(xylem_type type)
{
    static const char *const names[TYPE_COUNT] = {"int8",    "uint8",    "int16",   "uint16",
                                                  "int32",   "uint32",   "int64",   "uint64",
                                                  "float16", "bfloat16", "float32", "float64"};
    return (unsigned)type < TYPE_COUNT ? names[type] : "unknown";
}

static inline const char *op_name(xylem_op op)
{
    static const char *const names[OP_COUNT] = {"sum", "prod", "min", "max", "avg", "band", "bor", "bxor"};
    return (unsigned)op < OP_COUNT ? names[op] : "unknown";
}

#endif
