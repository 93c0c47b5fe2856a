/* One rank's part in a short job that uses each kind of resource. */
#ifndef XYLEM_TESTS_JOB_H
#define XYLEM_TESTS_JOB_H

#include "injection.h"

#include <xylem.h>

enum {
    MOST_RANKS = 3
};

struct outcome {
    const char *step; /* the last that was begun; a literal, so it means the same in the parent */
    xylem_status status;
    bool created, wrong;
    char error[768];
    struct holdings gained; /* between the start and the end */
};

/* The settings come from the environment. `injection` is null on all ranks but the victim. */
void job_run(struct injection *injection, struct outcome *outcome);

#endif
