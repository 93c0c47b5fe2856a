/* The steps by which a scripted rank hinders itself. */
#ifndef XYLEM_TESTS_HINDRANCES_H
#define XYLEM_TESTS_HINDRANCES_H

#include <stdio.h>
#include <stdlib.h>
#include <xylem.h>

static inline void require(bool holds, const char *what)
{
    if (holds)
        return;
    printf("broken: %s\n", what);
    abort();
}

/* Before its nth message from now, or at once. */
xylem_status die(size_t nth);

/* As a container's default profile does. */
xylem_status forbid_reading_other_processes(size_t unused);

xylem_status forbid_memory_files(size_t unused);

#endif
