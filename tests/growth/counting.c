/* Marks what is counted, and runs the subject that the command line names. */
#include "counting.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void fail_at(const char *text, const char *file, int line)
{
    fprintf(stderr, "%s:%d: %s failed; last error: %s\n", file, line, text, xylem_last_error());
    _Exit(EXIT_FAILURE);
}

__attribute__((noinline)) void begin_count(void)
{
    __asm__ volatile("");
}

__attribute__((noinline)) void end_count(int items)
{
    if (getenv("COUNTED"))
        printf("%d\n", items);
}

void run_subject(const struct test_subject *subjects, int argc, char **argv)
{
    require(argc > 2);
    while (subjects->name && strcmp(subjects->name, argv[1]) != 0)
        subjects++;
    require(subjects->name);
    for (int i = 2; i < argc; i++)
        subjects->run((int)strtol(argv[i], NULL, 10));
}

void *zeroed(int count, size_t bytes)
{
    void *memory = calloc((size_t)count, bytes);
    require(memory);
    return memory;
}
