/* What the tests of jobs with several groups share. */
#ifndef XYLEM_TESTS_GROUPS_H
#define XYLEM_TESTS_GROUPS_H

#include "expect.h"

#define TIMEOUT "2s"

/* The limit that docs/failures.md promises for a child that fails on some ranks. */
static const double news_seconds = 2;

static inline xylem_comm *subgroup(xylem_comm *parent, const char *name, int count, const int *ranks)
{
    xylem_comm *child;
    must(xylem_comm_subgroup(parent, ranks, count, name, &child));
    return child;
}

static inline xylem_comm *split(xylem_comm *parent, int color)
{
    xylem_comm *child;
    must(xylem_comm_split(parent, color, 0, &child));
    return child;
}

#endif
