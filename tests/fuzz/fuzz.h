/* What the fuzz targets share: their entry point, their checks, and an input read as a script. */
#ifndef XYLEM_TESTS_FUZZ_H
#define XYLEM_TESTS_FUZZ_H

#include "util/numbers.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes); /* NOLINT(readability-identifier-naming) */

#define require(condition) require_at(condition, #condition, __FILE__, __LINE__)

static inline void require_at(bool holds, const char *condition, const char *file, int line)
{
    if (holds)
        return;
    (void)fprintf(stderr, "%s:%d: %s does not hold\n", file, line, condition);
    abort();
}

/* Past its end, a script gives zeros. */
struct script {
    const uint8_t *next;
    size_t left;
};

static inline void script_read(struct script *script, void *out, size_t bytes)
{
    size_t taken = smaller(bytes, script->left);
    memset(out, 0, bytes);
    if (!taken)
        return;
    memcpy(out, script->next, taken);
    script->next += taken;
    script->left -= taken;
}

static inline unsigned script_below(struct script *script, unsigned limit)
{
    uint8_t byte;
    script_read(script, &byte, 1);
    return byte % limit;
}

/* Mostly small, so that tags and lengths meet by chance, but able to be anything. */
static inline uint64_t script_number(struct script *script)
{
    static const uint64_t edges[] = {255,  256,  257,  511,     512,           513,        1024,      4095,
                                     4096, 4097, 8192, 1 << 24, (1 << 24) + 1, UINT32_MAX, UINT64_MAX};
    enum {
        FIRST_EDGE = 128,
        SPELLED_OUT = 240
    };
    uint64_t number = script_below(script, UINT8_MAX + 1);
    if (number >= SPELLED_OUT)
        script_read(script, &number, sizeof number);
    else if (number >= FIRST_EDGE)
        number = edges[number % LENGTH_OF(edges)];
    else
        number %= 4;
    return number;
}

/* Reads from end to end, for a sanitizer to see. */
static inline void touch(const void *memory, size_t bytes)
{
    const volatile uint8_t *byte = memory;
    for (size_t i = 0; i < bytes; i += CACHE_LINE)
        (void)byte[i];
    if (bytes)
        (void)byte[bytes - 1];
}

#endif
