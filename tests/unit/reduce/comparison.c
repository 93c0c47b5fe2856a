/* Compares vector kernels with the scalar ones, on seeded data full of edge cases. */
#include "comparison.h"
#include "known.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MAX_INPUTS = 17,
    SHORT_COUNT = 130,
    ALIGNMENTS = 64,
    LONG_BYTES = 4600, /* enough for a kernel to align its stores and stream them */
    GUARD_BYTES = 64,
    ARRAY_BYTES = LONG_BYTES + ALIGNMENTS + 2 * GUARD_BYTES,
    OUT_OF_PLACE = -1
};

static _Alignas(ALIGNMENTS) unsigned char pool[MAX_INPUTS][2 * ARRAY_BYTES];
static const unsigned fraction_bits[TYPE_COUNT] = {
    [XYLEM_FLOAT16] = 10, [XYLEM_BFLOAT16] = 7, [XYLEM_FLOAT32] = 23, [XYLEM_FLOAT64] = 52};
static uint64_t random_state = 1;
static char first_fault[200];

#define NOTE_FAULT(...) (first_fault[0] ? 0 : snprintf(first_fault, sizeof first_fault, __VA_ARGS__))

static uint64_t next_random(void)
{
    random_state ^= random_state << 13;
    random_state ^= random_state >> 7;
    random_state ^= random_state << 17;
    return random_state;
}

/* Mostly values of like size, whose sums round. Around the edges lie the integers' limits and the floats'
 * zeros, denormals, largest values, infinities and NaNs. */
static uint64_t random_element(xylem_type type)
{
    uint64_t sign = UINT64_C(1) << (8 * type_bytes(type) - 1);
    uint64_t least_normal = UINT64_C(1) << fraction_bits[type];
    const uint64_t edges[] = {0, 0, least_normal, sign - least_normal};
    uint64_t kind = next_random() % 16;

    if (kind < 2)
        return (edges[next_random() % LENGTH(edges)] + next_random() % 3 - 1) ^ (next_random() & sign);
    if (kind < 4 || !type_is_float(type))
        return next_random();
    return (sign / 2 - 4 * least_normal + next_random() % (8 * least_normal)) | (next_random() & sign);
}

/* A NaN sends its whole block down another path, so half of each array has finite values only. */
static uint64_t random_finite_element(xylem_type type)
{
    uint64_t sign = UINT64_C(1) << (8 * type_bytes(type) - 1);
    uint64_t infinity = sign - (UINT64_C(1) << fraction_bits[type]);
    uint64_t bits = random_element(type);

    return type_is_float(type) && (bits & infinity) == infinity ? bits ^ sign / 2 : bits;
}

static void fill_pool(xylem_type type)
{
    for (size_t input = 0; input < MAX_INPUTS; input++) {
        for (size_t i = 0; i < sizeof pool[0] / type_bytes(type); i++) {
            bool finite = i * type_bytes(type) < sizeof pool[0] / 2;
            put_bits(pool[input], i, type, finite ? random_finite_element(type) : random_element(type));
        }
    }
}

static uint32_t random_divisor(xylem_op op)
{
    static const uint32_t divisors[] = {1,   2,    3,     7,        8,        127,       128,
                                        255, 1000, 65536, 16777217, 1U << 31, UINT32_MAX};
    return op == XYLEM_AVG ? divisors[next_random() % LENGTH(divisors)] : 1;
}

struct shape {
    size_t inputs, count;
    size_t alignment; /* of the output, in bytes past a cache line; each input has its own */
    int in_place;     /* the input that is also the output */
    bool streaming;
};

static void compare(const struct instruction_set *set, xylem_type type, xylem_op op, struct shape shape)
{
    static _Alignas(ALIGNMENTS) unsigned char expected[ARRAY_BYTES], actual[ARRAY_BYTES],
        arrays[MAX_INPUTS][ARRAY_BYTES];
    size_t bytes = shape.count * type_bytes(type), start = GUARD_BYTES + shape.alignment;
    size_t guarded = start + bytes + GUARD_BYTES;
    const void *in[MAX_INPUTS];

    memset(expected, 0xa5, guarded);
    memset(actual, 0xa5, guarded);
    for (size_t i = 0; i < shape.inputs; i++) {
        unsigned char *array =
            (int)i == shape.in_place ? actual + start : arrays[i] + next_random() % ALIGNMENTS;
        in[i] = memcpy(array, pool[i] + next_random() % (ARRAY_BYTES / 8) * 8, bytes);
    }
    struct reduction job = {expected + start, in, shape.inputs, shape.count, type, op, random_divisor(op),
                            shape.streaming};
    reduce_with(&scalar_instructions, &job);
    job.out = actual + start;
    reduce_with(set, &job);
    if (memcmp(expected, actual, guarded) != 0)
        NOTE_FAULT("%s %s %s: %zu inputs of %zu, alignment %zu, in place %d, divisor %u", set->name,
                   type_name(type), op_name(op), shape.inputs, shape.count, shape.alignment, shape.in_place,
                   job.divisor);
}

typedef void kernel_check(const struct instruction_set *set, xylem_type type, xylem_op op);

static const char *check_each_kernel(const struct instruction_set *set, kernel_check *check)
{
    first_fault[0] = '\0';
    for (xylem_type type = 0; (int)type < TYPE_COUNT; type++) {
        fill_pool(type);
        for (xylem_op op = 0; (int)op < OP_COUNT && !(type_is_float(type) && op_is_bitwise(op)); op++)
            check(set, type, op);
    }
    return first_fault[0] ? first_fault : NULL;
}

static void short_lengths(const struct instruction_set *set, xylem_type type, xylem_op op)
{
    for (size_t count = 0; count <= SHORT_COUNT; count++) {
        for (size_t alignment = 0; alignment < ALIGNMENTS; alignment++)
            compare(set, type, op,
                    (struct shape){2, count, alignment, (int)(next_random() % 3) - 1, count % 2});
    }
}

static void many_inputs(const struct instruction_set *set, xylem_type type, xylem_op op)
{
    for (size_t inputs = 1; inputs <= MAX_INPUTS; inputs++) {
        for (int in_place = OUT_OF_PLACE; in_place < (int)inputs; in_place++)
            compare(set, type, op,
                    (struct shape){inputs, next_random() % (LONG_BYTES / sizeof(uint64_t)),
                                   next_random() % ALIGNMENTS, in_place, false});
    }
}

static void long_arrays(const struct instruction_set *set, xylem_type type, xylem_op op)
{
    for (size_t alignment = 0; alignment < ALIGNMENTS; alignment++) {
        for (int streaming = 0; streaming <= 1; streaming++) {
            size_t count = (LONG_BYTES - next_random() % 512) / type_bytes(type);
            compare(set, type, op,
                    (struct shape){1 + next_random() % 3, count, alignment, (int)(next_random() % 2) - 1,
                                   streaming});
        }
    }
}

static void at_page_edges(const struct instruction_set *set, xylem_type type, xylem_op op)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    unsigned char *pages = mmap(NULL, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint64_t expected[SHORT_COUNT], actual[SHORT_COUNT];

    if (pages == MAP_FAILED || mprotect(pages + page, page, PROT_READ | PROT_WRITE) != 0) {
        NOTE_FAULT("cannot map a page between two guards");
        return;
    }
    memcpy(pages + page, pool[0], sizeof actual);
    memcpy(pages + 2 * page - sizeof actual, pool[1], sizeof actual);
    if (mprotect(pages + page, page, PROT_READ) != 0)
        NOTE_FAULT("cannot make the inputs read-only");
    for (size_t count = 0; count <= SHORT_COUNT; count++) {
        size_t bytes = count * type_bytes(type);
        const void *in[] = {pages + page, pages + 2 * page - bytes};
        reduce_with(&scalar_instructions, &(struct reduction){expected, in, 2, count, type, op, 1, false});
        reduce_with(set, &(struct reduction){actual, in, 2, count, type, op, 1, false});
        if (memcmp(expected, actual, bytes) != 0)
            NOTE_FAULT("%s %s %s: %zu elements", set->name, type_name(type), op_name(op), count);
    }
    munmap(pages, 3 * page);
}

/* The first input has each of the format's values, so narrowing meets denormals, ties and overflow. */
static void every_half(const struct instruction_set *set, xylem_type type, xylem_op op)
{
    enum {
        VALUES = UINT16_MAX + 1
    };
    static uint16_t every[VALUES], nearby[VALUES], expected[VALUES], actual[VALUES];
    const void *in[] = {every, nearby};

    if (type != XYLEM_FLOAT16 && type != XYLEM_BFLOAT16)
        return;
    for (size_t i = 0; i < VALUES; i++) {
        every[i] = (uint16_t)i;
        nearby[i] = (uint16_t)(i ^ (next_random() & 0x81ff));
    }
    struct reduction job = {expected, in, 2, VALUES, type, op, op == XYLEM_AVG ? 3 : 1, false};
    reduce_with(&scalar_instructions, &job);
    job.out = actual;
    reduce_with(set, &job);
    if (memcmp(expected, actual, sizeof actual) != 0)
        NOTE_FAULT("%s %s %s", set->name, type_name(type), op_name(op));
}

const char *compare_short_lengths(const struct instruction_set *set)
{
    return check_each_kernel(set, short_lengths);
}

const char *compare_many_inputs(const struct instruction_set *set)
{
    return check_each_kernel(set, many_inputs);
}

const char *compare_long_arrays(const struct instruction_set *set)
{
    return check_each_kernel(set, long_arrays);
}

const char *compare_at_page_edges(const struct instruction_set *set)
{
    return check_each_kernel(set, at_page_edges);
}

const char *compare_every_half(const struct instruction_set *set)
{
    return check_each_kernel(set, every_half);
}

const char *compare_copies(const struct instruction_set *set)
{
    static unsigned char expected[ARRAY_BYTES], actual[ARRAY_BYTES];

    fill_pool(XYLEM_UINT8);
    for (size_t turn = 0; turn / 2 <= LONG_BYTES; turn++) {
        size_t bytes = turn / 2;
        const unsigned char *from = pool[0] + next_random() % ARRAY_BYTES;
        size_t start = GUARD_BYTES + next_random() % ALIGNMENTS;
        memcpy(expected + start, from, bytes);
        set->copy(actual + start, from, bytes, turn % 2);
        if (memcmp(expected, actual, sizeof actual) != 0) {
            snprintf(first_fault, sizeof first_fault, "%zu bytes at offset %zu", bytes, start);
            return first_fault;
        }
    }
    return NULL;
}

const char *compare_wide_sums(const struct instruction_set *set)
{
    static const uint32_t divisors[] = {0, 1, 3, 4};
    float floats[2][SHORT_COUNT];
    uint16_t halves[SHORT_COUNT];
    for (size_t round = 0; round < 16 * (size_t)SHORT_COUNT; round++) {
        for (size_t i = 0; i < SHORT_COUNT; i++) {
            put_bits(halves, i, XYLEM_FLOAT16, random_element(XYLEM_FLOAT16));
            put_bits(floats[0], i, XYLEM_FLOAT32, random_element(XYLEM_FLOAT32));
            put_bits(floats[1], i, XYLEM_FLOAT32, random_finite_element(XYLEM_FLOAT32));
        }
        struct wide_sum job = {.in = (const void *[]){floats[0], halves, floats[1]},
                               .inputs = 1 + next_random() % 3,
                               .narrow_input = 1,
                               .count = round % SHORT_COUNT,
                               .divisor = divisors[next_random() % LENGTH(divisors)]};
        /* A sum's NaN may have any payload, so it is made canonical first. */
        unsigned char results[2][sizeof floats[0]] = {0}, sums[sizeof floats[0]];
        for (size_t side = 0; side < 2; side++) {
            job.out = job.divisor ? results[side] : sums;
            (side ? set : &scalar_instructions)->sum_widely(&job, 0);
            if (!job.divisor)
                reduce_with(&scalar_instructions,
                            &(struct reduction){results[side], (const void *[]){sums}, 1, job.count,
                                                XYLEM_FLOAT32, XYLEM_SUM, 1, false});
        }
        if (memcmp(results[0], results[1], sizeof results[0]) != 0)
            return "a wide sum differs";
    }
    return NULL;
}
